import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from toy_jets import SMALL_SETTINGS, make_toy_sample, write_toy_file

from coffea_jetsym import Features, JetsymError
from coffea_jetsym.cli.main import main
from coffea_jetsym.studies import images, images_report, jrm_report, study_images, study_jrm
from coffea_jetsym.studies.formatting import render_markdown
from coffea_jetsym.studies.papers import IMAGE_ROWS, JRM_ROWS, JRM_SELECTED_FEATURES
from coffea_jetsym.studies.results import TrialResult, read_results
from coffea_jetsym.training.devices import configure_threads

pytestmark = pytest.mark.usefixtures("working_directory")

DOCS = Path(__file__).parents[2] / "docs"
COMMON_OPTIONS = {"label": "label", "radius": 0.8, "device": "cpu", "precision": "32"}
FLAGS = [argument for name, value in COMMON_OPTIONS.items() for argument in (f"--{name}", str(value))]
QUICK_OPTIONS = {
    **COMMON_OPTIONS,
    "output": "study",
    "sizes": [200],
    "epochs": 2,
    "dense.widths": (16,),
    "rows": "dense",
}
UNIT_COUNTS = dict.fromkeys(["jets", "seconds", "epochs", "best_epoch", "parameters", "test_jets"], 1)
PLACEHOLDER_RESULT = TrialResult(study="test", name="jrm", settings={}, hardware="none", scores={}, **UNIT_COUNTS)


def get_small_settings(*models):
    return {f"{model}.{name}": value for model in models for name, value in SMALL_SETTINGS[model].items()}


@pytest.fixture(scope="module")
def toy_file(tmp_path_factory):
    return write_toy_file(tmp_path_factory.mktemp("toys") / "toys.root", jet_count=600)


@pytest.fixture
def disable_plots(monkeypatch):
    monkeypatch.setattr(images_report, "_create_plot_sections", lambda results_by_size: [])


def test_jrm_study_runs_every_row_and_writes_reports(tmp_path, capsys):
    path = write_toy_file(tmp_path / "three.root", jet_count=300, class_count=3)
    small_settings = get_small_settings("dense", "pfn", "transformer") | {"lasso.widths": (16,), "lasso.count": 5}
    text_settings = {name: ",".join(map(str, np.atleast_1d(value))) for name, value in small_settings.items()}
    flags = [argument for name, value in text_settings.items() for argument in ("--set", f"{name}={value}")]
    with pytest.raises(SystemExit, match="0"):
        main(["study", "jrm", str(path), "-o", "jrm", "--folds", "2", "--epochs", "2", *FLAGS, *flags])

    stderr = capsys.readouterr().err
    assert stderr.index("24 trainings to do") < stderr.index("in all, if they run") < stderr.index("1/24")
    rows = {(row.name, row.fold): row for row in read_results(Path("jrm"))}
    assert set(rows) == {(name, fold) for name in JRM_ROWS for fold in (0, 1)}
    assert [rows[name, 0].inputs for name in JRM_ROWS] == [15, 30, 297, 312, 327, 5, 30, 30, 30, 60, 0, 0]
    assert rows["all", 0].test_jets + rows["all", 1].test_jets == 300
    assert rows["all", 0].scores["auc"][0] > 0.65
    accuracies = [100 * rows["all", fold].scores["accuracy"][0] for fold in (0, 1)]
    line = f"| 327 | {np.mean(accuracies):.2f} ± {np.std(accuracies, ddof=1):.2f} | 91.52 ± 0.26 | 2 of 2 | 300 | 2 |"
    assert line in Path("jrm/table.md").read_text(encoding="utf-8")
    assert Path("jrm/report.html").read_text(encoding="utf-8").count("<img") == 5


def test_image_study_runs_every_row_and_writes_reports(toy_file):
    settings = get_small_settings("cnn", "sparse-image", "fusion", "dense", "swin-custom", "vit-tiny")
    settings = {name: value for name, value in settings.items() if not name.endswith(("pixels", "image_width"))}
    settings["vit-tiny.arguments"] = {"patch_size": 12, "embed_dim": 12, "depth": 4}
    swin = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 1), "window_size": 2}
    settings |= {"swin-tiny.size": 16, "swin-tiny.arguments": swin, "pretrained": False, "pixels": 12, "moco.epochs": 1}
    results = study_images(toy_file, output="images", sizes=[200], epochs=1, **COMMON_OPTIONS, **settings)

    rows = {row.name: row for row in results}
    assert set(rows) == set(IMAGE_ROWS)
    assert {(row.jets, row.test_jets, row.bootstrap, len(row.scores["auc"])) for row in results} == {
        (200, 40, False, 10)
    }
    assert [rows[f"swin-{block_count}"].settings["unfrozen"] for block_count in (0, 2, 4)] == [0, 2, 4]
    assert [rows[name].settings["learning_rate"] for name in ("cnn", "vit-0", "vit-2")] == [1e-3, 1e-4, 1e-5]
    assert set(rows["swin-moco"].probe) == {"pretrained", "random"}
    assert rows["swin-moco"].scores != rows["swin-custom"].scores
    assert np.mean(rows["fusion"].scores["auc"]) > 0.7
    assert "| CNN | 20,000 | not run | 0.8606 ± 0.0053 |" in Path("images/table.md").read_text(encoding="utf-8")
    assert Path("images/report.html").read_text(encoding="utf-8").count("<img") == 8


@pytest.mark.usefixtures("disable_plots")
class TestScheduling:
    def test_stored_and_imported_results_are_not_recomputed(self, toy_file, tmp_path, monkeypatch):
        (first,) = study_images(toy_file, **QUICK_OPTIONS)
        Path("study/rows.jsonl").write_text(first.model_copy(update={"hardware": "GPU"}).model_dump_json())
        copied_file = shutil.copy(toy_file, tmp_path)
        rows = study_images(copied_file, **QUICK_OPTIONS | {"output": "merged", "sizes": [200, 500]}, take="study")
        assert [(row.jets, row.hardware == "GPU", row.bootstrap) for row in rows] == [(200, 1, 0), (500, 0, 1)]
        monkeypatch.setattr(images, "fit", None)
        assert study_images(copied_file, **QUICK_OPTIONS | {"output": "merged", "sizes": [200, 500]}) == rows

    def test_results_with_other_settings_or_jets_raise(self, toy_file, tmp_path):
        (first,) = study_images(toy_file, **QUICK_OPTIONS)
        with pytest.raises(JetsymError, match="dense on 200 jets with epochs = 2, not 1"):
            study_images(toy_file, **QUICK_OPTIONS | {"epochs": 1})
        other_file = write_toy_file(tmp_path / "toys.root", jet_count=600, seed=1)
        with pytest.raises(JetsymError, match="rows of another study"):
            study_images(other_file, **QUICK_OPTIONS, overwrite=True)
        with pytest.raises(JetsymError, match="rows of another study"):
            study_images(other_file, **QUICK_OPTIONS | {"output": "other"}, take="study")
        assert read_results(Path("study")) == [first]
        assert [row.epochs for row in study_images(toy_file, **QUICK_OPTIONS | {"epochs": 1}, overwrite=True)] == [1]

    def test_parallel_jobs_match_sequential_metrics(self, toy_file, request):
        request.addfinalizer(partial(configure_threads, configure_threads()))
        configure_threads(1)  # as in each job: the thread count changes the rounding, which training amplifies
        options = QUICK_OPTIONS | {"sizes": [100, 200]}
        sequential, parallel = (
            study_images(toy_file, **options),
            study_images(toy_file, **options | {"output": "jobs"}, jobs=2),
        )
        assert [row.jobs for row in parallel] == [2, 2]
        assert [row.scores for row in parallel] == [row.scores for row in sequential]

    def test_other_trials_finish_after_one_raises(self, toy_file):
        diverging_options = {
            "rows": "sparse-image,dense",
            "sparse-image.learning_rate": 1e30,
            **get_small_settings("sparse-image"),
        }
        with pytest.raises(JetsymError, match="diverged"):
            study_images(toy_file, **QUICK_OPTIONS | diverging_options)
        assert [row.name for row in read_results(Path("study"))] == ["dense"]
        assert "| Dense, on observables | 200 | 0." in Path("study/table.md").read_text(encoding="utf-8")

    @pytest.mark.parametrize("limit", [{"dry_run": True}, {"hours": 1e-12}])
    def test_dry_run_and_timeout_write_a_report_without_training(self, toy_file, limit, capsys):
        assert study_images(toy_file, **QUICK_OPTIONS | {"sizes": None}, **limit) == []
        assert "epochs on     480 jets" in capsys.readouterr().err
        assert Path("study/report.html").exists()

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"rows": "cnn,vit"}, "no row 'vit'"),
            ({"cnn.filter": 3}, "no setting 'cnn.filter'"),
            ({"sizes": [590]}, "Lower --size to at most 545"),
            ({"sizes": [0]}, "need at least 10, not 0"),
            ({"cut": "label >"}, "^'label >' is not an expression"),
            ({"jobs": 0}, "jobs cannot be 0"),
            ({"take": "missing"}, "Cannot read missing"),
        ],
    )
    def test_invalid_options_raise(self, toy_file, changes, message):
        with pytest.raises(JetsymError, match=message):
            study_images(toy_file, **QUICK_OPTIONS | changes)
        assert not Path("study").exists()


def test_too_small_sample_raises(tmp_path):
    with pytest.raises(JetsymError, match="has 4 jets, too few"):
        study_images(write_toy_file(tmp_path / "few.root", jet_count=4), **QUICK_OPTIONS | {"sizes": None})


def test_single_fold_raises(toy_file):
    with pytest.raises(JetsymError, match="folds must be"):
        study_jrm(toy_file, output="study", folds=1, **COMMON_OPTIONS)


def test_truncated_line_and_newer_format_raise():
    line = PLACEHOLDER_RESULT.model_dump_json()
    Path("rows.jsonl").write_text(f"{line}\n{line[:50]}")
    with pytest.raises(JetsymError, match=r"Line 2 of rows\.jsonl"):
        read_results(Path())
    Path("rows.jsonl").write_text(line.replace('"format":1', '"format":2'))
    with pytest.raises(JetsymError, match="later release"):
        read_results(Path())


def test_test_jets_share_no_event_with_training_jets():
    sample = make_toy_sample(event=np.arange(600) // 3)
    (small, _), (large, test) = images.split_by_size(sample, 100, 600), images.split_by_size(sample, 400, 600)
    assert (len(small), len(large), len(test)) == (102, 402, 198)
    assert set(small.event) < set(large.event)
    assert not set(large.event) & set(test.event)


def test_accuracy_difference_matches_corrected_paired_t_interval():
    first, second = [0.60, 0.64, 0.62, 0.9], [0.59, 0.62, 0.59]
    folds = [
        {
            fold: PLACEHOLDER_RESULT.model_copy(update={"folds": 10, "scores": {"accuracy": [accuracy]}})
            for fold, accuracy in enumerate(values)
        }
        for values in (first, second)
    ]
    interval = stats.ttest_rel(first[:3], second).confidence_interval()
    expected_half_width = 100 * (interval.high - interval.low) / 2 * np.sqrt(1 + 3 / 9)
    assert jrm_report.compute_accuracy_difference(*folds) == pytest.approx((2, expected_half_width), rel=1e-9)


def test_published_selection_is_a_subset_of_paper312():
    assert set(JRM_SELECTED_FEATURES) < set(Features("paper312").fields)


@pytest.mark.parametrize(("name", "report"), [("jrm", jrm_report), ("images", images_report)])
def test_docs_tables_match_stored_results(name, report):
    page = (DOCS / f"study-{name}.md").read_text(encoding="utf-8")
    tables = render_markdown(report.create_table_sections(read_results(DOCS / "studies" / f"{name}.jsonl")))
    assert f"<!-- tables -->\n{tables}<!-- tables -->" in page, "Run python docs/studies/refresh.py"
