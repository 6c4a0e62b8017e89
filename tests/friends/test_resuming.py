import json
import os
import shutil
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
import uproot
from ntuple_files import make_jets, write_flat, write_pfnano
from run_helpers import (
    FIELD,
    CountingTagger,
    assert_same,
    compute_expected_field,
    list_all_files,
    read_output,
)
from run_helpers import run_features as run_without_radius

from coffea_jetsym import Features, JetsymError


def run_features(*arguments, radius=0.4, **options):
    return run_without_radius(*arguments, radius=radius, **options)


def get_statuses(report):
    return [file["status"] for file in report["files"]]


@pytest.fixture
def input_paths(tmp_path):
    return [write_flat(tmp_path / f"{name}.root", seed=seed) for seed, name in enumerate("ab")]


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_current_friend_is_kept_and_counted(input_paths, tmp_path, format):
    output_directory = tmp_path / "out"
    run_features(input_paths[0], output_directory, format=format)
    before = (output_directory / f"a.features.{format}").stat()
    report = run_features(input_paths, output_directory, format=format, chunk_size=50)
    assert (get_statuses(report), report["jets"]) == (["kept", "written"], 400)
    assert (output_directory / f"a.features.{format}").stat().st_mtime_ns == before.st_mtime_ns
    (output_directory / "features.report.json").write_text('{"cut sh')
    assert get_statuses(run_features(input_paths, output_directory, format=format)) == ["kept", "kept"]


def test_changed_input_with_unchanged_mtime_is_recomputed(input_paths, tmp_path):
    run_features(input_paths, tmp_path / "out")
    before = input_paths[0].stat()
    write_flat(input_paths[0], seed=5)
    os.utime(input_paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert get_statuses(run_features(input_paths, tmp_path / "out")) == ["written", "kept"]
    assert_same(
        read_output(tmp_path / "out" / "a.features.root", f"jet_{FIELD}"),
        compute_expected_field(make_jets(seed=5), 0.4),
    )


@pytest.fixture
def opened_names(monkeypatch):
    """The names of the ROOT files that jetsym opens."""
    names, open_path = set(), Path.open

    def record_open(path, *arguments, **options):
        names.update([path.name] if path.suffix == ".root" else [])
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", record_open)
    return names


def run_after_clock_tick(*arguments, **options):
    time.sleep(0.05)  # the timestamps of a newer input are not trusted
    return run_features(*arguments, **options)


def test_resume_opens_only_changed_files(input_paths, tmp_path, opened_names):
    paths = [*input_paths, write_flat(tmp_path / "c.root")]
    expected = run_after_clock_tick(paths, tmp_path / "out")
    run_features(paths[0], tmp_path / "out")  # keeps the checkpoints of the others
    opened_names.clear()
    report = run_features(paths, tmp_path / "out")
    assert (opened_names, get_statuses(report)) == (set(), ["kept"] * 3)
    assert report | {"files": [file | {"status": "written"} for file in report["files"]]} == expected

    before = paths[2].stat()
    write_flat(paths[2])  # another UUID
    os.utime(paths[2], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert paths[2].stat().st_size == before.st_size
    assert get_statuses(run_features(paths, tmp_path / "out")) == ["kept", "kept", "written"]
    assert not {"b.root", "b.features.root"} & opened_names


def test_checkpoint_does_not_hide_other_options_or_a_changed_friend(input_paths, tmp_path):
    run_after_clock_tick(input_paths, tmp_path / "out")
    with pytest.raises(JetsymError, match=r"radius was 0\.4"):
        run_features(input_paths, tmp_path / "out", radius=0.5)
    (tmp_path / "out" / "b.features.root").unlink()
    assert get_statuses(run_features(input_paths, tmp_path / "out")) == ["kept", "written"]
    os.truncate(tmp_path / "out" / "b.features.root", 1000)
    with pytest.raises(JetsymError, match="is damaged"):
        run_features(input_paths, tmp_path / "out")


def test_timestamps_from_the_tick_of_the_inspection_are_not_trusted(input_paths, tmp_path, opened_names, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: input_paths[1].stat().st_ctime_ns + 1000)
        run_features(input_paths[1], tmp_path / "out")
    opened_names.clear()
    assert get_statuses(run_features(input_paths[1], tmp_path / "out")) == ["kept"]
    assert "b.root" in opened_names


def test_remote_input_is_compared_by_content(input_paths, tmp_path, opened_names):
    urls = [f"local://{path}" for path in input_paths]
    run_features(urls, tmp_path / "out")
    opened_names.clear()
    assert (get_statuses(run_features(urls, tmp_path / "out")), opened_names) == (["kept", "kept"], set())
    write_flat(input_paths[1], seed=1)
    assert get_statuses(run_features(urls, tmp_path / "out")) == ["kept", "written"]


def test_friend_from_another_version_is_recomputed(input_paths, tmp_path, monkeypatch):
    run_features(input_paths, tmp_path / "out")
    for module in ("provenance", "resuming"):
        monkeypatch.setattr(f"coffea_jetsym.friends.{module}.__version__", "99")
    assert get_statuses(run_features(input_paths, tmp_path / "out")) == ["written", "written"]


@pytest.mark.parametrize("keep_report", [True, False])
@pytest.mark.parametrize(
    ("first_options", "second_options"),
    [
        ({}, {"radius": 0.5}),
        ({}, {"features": Features(FIELD, min_pt=1)}),
        ({"features": CountingTagger(40)}, {"features": CountingTagger(50)}),
    ],
)
def test_changed_settings_raise_unless_overwrite_is_set(
    input_paths, tmp_path, first_options, second_options, keep_report
):
    output_directory = tmp_path / "out"
    run_features(input_paths, output_directory, name="x", **first_options)
    if not keep_report:
        (output_directory / "x.report.json").unlink()
    before = {path: path.read_bytes() for path in output_directory.iterdir()}
    with pytest.raises(JetsymError, match=r"other settings \((radius|features|tagger) was.*--overwrite"):
        run_features(input_paths, output_directory, name="x", **second_options)
    assert before == {path: path.read_bytes() for path in output_directory.iterdir()}
    assert get_statuses(run_features(input_paths, output_directory, name="x", overwrite=True, **second_options)) == [
        "written",
        "written",
    ]
    assert get_statuses(run_features(input_paths, output_directory, name="x", overwrite=True, **second_options)) == [
        "kept",
        "kept",
    ]


def test_changed_collection_raises(tmp_path):
    nano = write_pfnano(tmp_path / "nano.root")
    run_without_radius(nano, tmp_path, jets="FatJet")
    with pytest.raises(JetsymError, match="jets was FatJet, now Jet"):
        run_without_radius(nano, tmp_path, jets="Jet")


def test_unrelated_file_at_the_output_path_raises_and_is_preserved(input_paths, tmp_path):
    (tmp_path / "a.features.root").write_text("notes")
    with pytest.raises(JetsymError, match="not made by jetsym"):
        run_features(input_paths, tmp_path)
    assert (tmp_path / "a.features.root").read_text() == "notes"


def test_conflicting_reports_give_distinct_outputs(tmp_path):
    paths = [write_flat(tmp_path / directory_name / "nano.root", seed=seed) for seed, directory_name in enumerate("ab")]
    run_features(paths[0], tmp_path / "out")
    run_features(paths[1], tmp_path / "elsewhere", name="other")
    shutil.copytree(tmp_path / "elsewhere", tmp_path / "out", dirs_exist_ok=True)
    report = run_features(paths, tmp_path / "out")
    assert get_statuses(report) == ["kept", "written"]
    assert len(set(report["outputs"].values())) == 2


def test_overwrite_preserves_an_input_at_the_output_path(input_paths, tmp_path):
    colliding_input = shutil.copy(input_paths[1], tmp_path / "a.features.root")
    report = run_features([input_paths[0], colliding_input], tmp_path, overwrite=True)
    assert colliding_input.read_bytes() == input_paths[1].read_bytes()
    assert_same(
        read_output(tmp_path / report["outputs"][str(input_paths[0])], f"jet_{FIELD}"),
        compute_expected_field(make_jets(), 0.4),
    )


def test_outputs_are_excluded_from_inputs(input_paths, tmp_path):
    run_features(tmp_path, tmp_path, name="first", format="parquet")
    run_features(tmp_path, tmp_path)
    before = list_all_files(tmp_path)
    assert (
        get_statuses(run_features(sorted(tmp_path.glob("*.root")), tmp_path))
        == get_statuses(run_features(tmp_path, tmp_path))
        == ["kept"] * 2
    )
    assert list_all_files(tmp_path) == before
    with pytest.raises(JetsymError, match="is an output of jetsym"):
        run_features(tmp_path / "a.features.root", tmp_path)


@pytest.mark.parametrize("keep_report", [True, False])
def test_inputs_with_the_same_name_keep_distinct_outputs(tmp_path, keep_report):
    paths = [tmp_path / directory_name / "nano.root" for directory_name in "abc"]
    for seed, path in enumerate(paths):
        write_flat(path, seed=seed)
    output_directory = tmp_path / "out"
    first = run_features(paths[1:], output_directory)["outputs"]
    assert first == run_features(paths[:0:-1], tmp_path / "reversed")["outputs"]
    if not keep_report:
        (output_directory / "features.report.json").unlink()
    report = run_features([paths[0], paths[2], paths[1]], output_directory)
    assert get_statuses(report) == ["written", "kept", "kept"]
    for seed, path in enumerate(paths):
        assert_same(
            read_output(output_directory / report["outputs"][str(path)], f"jet_{FIELD}"),
            compute_expected_field(make_jets(seed=seed), 0.4),
        )
    scores = run_features(paths[0], output_directory, CountingTagger())["outputs"]
    assert scores == {str(paths[0]): report["outputs"][str(paths[0])].replace("features", "scores")}


def assert_friend_matches(path, seed):
    assert_same(read_output(path, f"jet_{FIELD}"), compute_expected_field(make_jets(seed=seed), 0.4))


@pytest.mark.parametrize("keep_report", [True, False])
def test_moved_and_touched_inputs_keep_their_friends(tmp_path, keep_report):
    output_directory = tmp_path / "out"
    for seed, name in enumerate("ab"):
        write_flat(tmp_path / "old" / name / "nano.root", seed=seed)
    names = list(run_features(tmp_path / "old", output_directory)["outputs"].values())
    if not keep_report:
        (output_directory / "features.report.json").unlink()
    (tmp_path / "old").rename(tmp_path / "new")
    paths = [tmp_path / "new" / name / "nano.root" for name in "ab"]
    os.utime(paths[0], (0, 0))
    if keep_report:
        assert run_features(paths, output_directory, CountingTagger())["outputs"][str(paths[0])] == names[0].replace(
            "features", "scores"
        )
    report = run_features(paths[::-1], output_directory)
    assert (get_statuses(report), report["outputs"]) == (["kept"] * 2, dict(zip(map(str, paths), names, strict=True)))

    write_flat(paths[0], seed=7)
    assert get_statuses(run_features(paths, output_directory)) == ["written", "kept"]
    assert_friend_matches(output_directory / names[0], 7)


def test_friend_is_renamed_with_its_input(input_paths, tmp_path):
    run_features(input_paths, tmp_path / "out")
    report = run_features([input_paths[0].rename(tmp_path / "c.root"), input_paths[1]], tmp_path / "out")
    assert get_statuses(report) == ["kept", "kept"]
    assert sorted(report["outputs"].values()) == list_all_files(tmp_path / "out")[:-1]
    assert_friend_matches(tmp_path / "out" / "c.features.root", 0)


def test_replica_shares_a_friend_until_it_changes(input_paths, tmp_path):
    output_directory = tmp_path / "out"
    run_features(input_paths[0], output_directory)
    (tmp_path / "copy").mkdir()
    replica = Path(shutil.copy(input_paths[0], tmp_path / "copy"))
    assert get_statuses(run_features(replica, output_directory)) == ["kept"]
    write_flat(replica, seed=7)
    report = run_features(replica, output_directory)
    assert_friend_matches(output_directory / report["outputs"][str(replica)], 7)
    assert_friend_matches(output_directory / report["outputs"][str(input_paths[0])], 0)


@pytest.mark.parametrize("input_count", [1, 2])
def test_friend_of_a_damaged_input_is_marked_stale_and_restored(input_paths, tmp_path, input_count):
    output_directory, content = tmp_path / "out", input_paths[0].read_bytes()
    run_features(input_paths, output_directory)
    input_paths[0].write_bytes(content[:-1000])
    with pytest.raises(JetsymError, match="No input") if input_count == 1 else nullcontext():
        run_features(input_paths[:input_count], output_directory, skip_bad_files=True)
    report = json.loads((output_directory / "features.report.json").read_text())
    assert (report["skipped"][0]["earlier_output_status"], list(report["outputs"])) == ("stale", [str(input_paths[1])])
    assert list_all_files(output_directory) == ["a.features.root.stale", "b.features.root", "features.report.json"]
    input_paths[0].write_bytes(content)
    assert get_statuses(run_features(input_paths, output_directory)) == ["kept", "kept"]
    assert list_all_files(output_directory) == ["a.features.root", "b.features.root", "features.report.json"]


def test_friend_of_an_unavailable_input_is_preserved(input_paths, tmp_path):
    run_features(input_paths, tmp_path / "out")
    input_paths[0].rename(tmp_path / "unmounted")
    report = run_features(input_paths, tmp_path / "out", skip_bad_files=True, overwrite=True)
    assert (report["skipped"][0]["earlier_output_status"], list(report["outputs"])) == (
        "unverified",
        [str(input_paths[1])],
    )
    assert_friend_matches(tmp_path / "out" / "a.features.root", 0)
    run_features(input_paths, tmp_path / "out", skip_bad_files=True, overwrite=True, radius=0.5)
    assert list_all_files(tmp_path / "out") == ["a.features.root.stale", "b.features.root", "features.report.json"]


def test_failed_run_marks_only_the_friends_of_changed_inputs(input_paths, tmp_path):
    class FailingTagger(CountingTagger):
        def __call__(self, parts):
            raise JetsymError("failure")

    run_features(input_paths, tmp_path / "out", CountingTagger())
    write_flat(input_paths[1], seed=7)
    with pytest.raises(JetsymError, match="failure"):
        run_features(input_paths, tmp_path / "out", FailingTagger(50), overwrite=True)
    assert list_all_files(tmp_path / "out") == ["a.scores.root", "b.scores.root.stale", "scores.report.json"]
    assert get_statuses(run_features(input_paths, tmp_path / "out", CountingTagger(), overwrite=True)) == [
        "kept",
        "written",
    ]
    assert list_all_files(tmp_path / "out") == ["a.scores.root", "b.scores.root", "scores.report.json"]


def test_format_1_friend_with_other_detected_settings_is_recomputed(input_paths, tmp_path):
    run_features(input_paths[0], tmp_path / "out")
    with uproot.update(tmp_path / "out" / "a.features.root") as file:
        record = json.loads(str(file["jetsym"])) | {"format": 1}
        record["settings"]["event_weight"] = "weights"
        del record["settings"]["closure"], record["settings"]["branches"]["phi"]
        file["jetsym"] = json.dumps(record)
    with pytest.raises(JetsymError, match=r"radius was 0\.4"):
        run_features(input_paths[0], tmp_path / "out", radius=0.5)
    assert get_statuses(run_features(input_paths[0], tmp_path / "out")) == ["written"]


def test_concurrent_runs_need_different_names_and_agree_on_stems(tmp_path):
    paths = [write_flat(tmp_path / name / "nano.root", seed=seed) for seed, name in enumerate("ab")]
    output_directory = tmp_path / "out"

    class ConcurrentTagger(CountingTagger):
        def __call__(self, parts):
            with pytest.raises(JetsymError, match="Another jetsym command"):
                run_features(paths[1], output_directory, CountingTagger())
            run_features(paths[::-1], output_directory)
            return super().__call__(parts)

    run_features(paths[0], output_directory, ConcurrentTagger())
    assert_friend_matches(output_directory / "nano.features.root", 0)
    assert len(list_all_files(output_directory)) == 5


@pytest.mark.parametrize(
    "options",
    [
        {"output": None},
        {"output": "a\0"},
        {"name": 5},
        {"name": "a/b"},
        {"format": []},
        {"format": "csv"},
        {"inputs": "a\0"},
        {"inputs": "http://[/a"},
    ],
)
def test_invalid_argument_raises_and_creates_nothing(input_paths, tmp_path, options):
    with pytest.raises(JetsymError):
        run_features(**{"inputs": input_paths, "output": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


def test_friend_of_a_damaged_input_is_marked_stale_without_a_report(input_paths, tmp_path):
    run_features(input_paths, tmp_path / "out")
    (tmp_path / "out" / "features.report.json").unlink()
    input_paths[0].write_text("not a ROOT file")
    run_features(input_paths, tmp_path / "out", skip_bad_files=True)
    assert list_all_files(tmp_path / "out") == ["a.features.root.stale", "b.features.root", "features.report.json"]
