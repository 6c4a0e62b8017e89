import json
import os
import shutil

import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema
from coffea.nanoevents.trace import trace
from ntuple_files import make_jets, write_flat, write_pfnano
from run_helpers import (
    FIELD,
    CountingTagger,
    assert_same,
    compute_expected_field,
    list_all_files,
    read_output,
    run_features,
)

import coffea_jetsym as jetsym

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference", "ignore:Performed attempt")


@pytest.fixture(scope="module")
def fileset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("processor")
    return {name: [str(write_pfnano(directory / f"{name}.root", seed=seed))] for seed, name in enumerate(["tt", "qcd"])}


def create_runner(executor=None, **options):
    return processor.Runner(executor or processor.IterativeExecutor(status=False, retries=0), chunksize=15, **options)


def assert_outputs_match_run(report, fileset, directory):
    expected_report = run_features(fileset, directory / "direct", f"{FIELD},images", tagger=CountingTagger())
    assert list_all_files(directory / "out") == list_all_files(directory / "direct")
    assert report["datasets"] == expected_report["datasets"]
    for name in expected_report["outputs"].values():
        assert read_output(directory / "out" / name).tolist() == read_output(directory / "direct" / name).tolist()


def create_processor(directory):
    features = jetsym.Features([FIELD, "images"])
    return jetsym.JetProcessor(features, tagger=CountingTagger(), jets="FatJet", output=directory / "out")


@pytest.mark.parametrize("tracer", [None, trace])
def test_iterative_executor_outputs_match_run(fileset, tmp_path, tracer):
    assert isinstance(create_processor(tmp_path), processor.ProcessorABC)
    assert_outputs_match_run(
        create_runner()(fileset, create_processor(tmp_path), treename="Events", trace=tracer), fileset, tmp_path
    )


def test_dask_executor_outputs_match_run(fileset, tmp_path):
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        report = create_runner(processor.DaskExecutor(client=client, status=False))(
            fileset, create_processor(tmp_path), treename="Events"
        )
    assert_outputs_match_run(report, fileset, tmp_path)


def test_flat_file_in_two_datasets_is_written_once(tmp_path):
    path = str(write_flat(tmp_path / "flat.root", 40))
    jet_processor = jetsym.JetProcessor(FIELD, radius=0.4, output=tmp_path / "out", format="parquet")
    assert create_runner(schema=BaseSchema)({"a": [path], "b": [path]}, jet_processor, treename="jets")["jets"] == 40
    assert_same(
        read_output(tmp_path / "out" / "a" / "flat.features.parquet", f"jet_{FIELD}"),
        compute_expected_field(make_jets(40), 0.4),
    )


def test_partially_processed_file_gets_no_friend(fileset, tmp_path):
    report = create_runner(maxchunks=1)(fileset, create_processor(tmp_path), treename="Events")
    assert list_all_files(tmp_path / "out") == ["scores.report.json"]
    assert ["did not process entries" in entry["reason"] for entry in report["skipped"]] == [True, True]


def test_write_error_raises_despite_skipbadfiles(fileset, tmp_path):
    jet_processor = create_processor(tmp_path)
    (tmp_path / "out").touch()
    with pytest.raises(Exception, match="Cannot write"):
        create_runner(skipbadfiles=True)(fileset, jet_processor, treename="Events")


def test_missing_shared_file_system_raises(fileset, tmp_path):
    class UnsharedDiskProcessor(jetsym.JetProcessor):
        def postprocess(self, accumulator):
            shutil.rmtree(tmp_path / "out")
            return super().postprocess(accumulator)

    with pytest.raises(jetsym.JetsymError, match="do not share this disk"):
        create_runner()(fileset, UnsharedDiskProcessor(FIELD, output=tmp_path / "out"), treename="Events")


@pytest.mark.filterwarnings("ignore:Skipping bad file")
@pytest.mark.parametrize("as_json", [False, True])
def test_report_lists_the_files_that_the_runner_skipped_and_empty_files(tmp_path, as_json):
    good_path, empty_path = write_flat(tmp_path / "good.root", 40), write_flat(tmp_path / "empty.root", 0)
    (tmp_path / "cut.root").write_bytes(good_path.read_bytes()[:1000])
    bad_paths = [str(tmp_path / "cut.root"), str(tmp_path / "missing.root")]
    fileset = {"a": [str(good_path), *bad_paths], "b": {"files": [str(good_path), str(empty_path)]}}
    (tmp_path / "set.json").write_text(json.dumps(fileset))
    jet_processor = jetsym.JetProcessor(FIELD, radius=0.4, output=tmp_path / "out")
    argument = str(tmp_path / "set.json") if as_json else fileset
    report = create_runner(schema=BaseSchema, skipbadfiles=True)(argument, jet_processor, treename="jets")
    assert [entry["input"] for entry in report["skipped"]] == bad_paths
    assert [(entry["input"], entry["entries"]) for entry in report["files"]] == [
        (str(good_path), 40),
        (str(empty_path), 0),
    ]
    assert [totals["entries"] for totals in report["datasets"].values()] == [40, 40]


def test_settings_conflict_raises_before_any_chunk_is_computed(fileset, tmp_path):
    class FailingTagger(CountingTagger):
        def __call__(self, parts):
            raise AssertionError

    run_features(fileset["qcd"], tmp_path, CountingTagger(), jets="Jet")
    with pytest.raises(jetsym.JetsymError, match="jets was Jet, now FatJet"):
        create_runner()(
            fileset, jetsym.JetProcessor(FailingTagger(), jets="FatJet", output=tmp_path), treename="Events"
        )
    with pytest.raises(jetsym.JetsymError, match="two trees"):
        create_runner()(fileset, jetsym.JetProcessor(FailingTagger(), tree="Up", output=tmp_path), treename="Events")


def test_input_replaced_before_postprocess_gets_no_friend(tmp_path):
    paths = [str(write_flat(tmp_path / f"{name}.root", 40)) for name in ("replaced", "touched")]

    class ReplacingProcessor(jetsym.JetProcessor):
        def postprocess(self, accumulator):
            write_flat(tmp_path / "replaced.root", 40, seed=1)
            os.utime(paths[1], (0, 0))
            return super().postprocess(accumulator)

    jet_processor = ReplacingProcessor(FIELD, radius=0.4, output=tmp_path / "out")
    with pytest.raises(jetsym.JetsymError, match=r"replaced\.root: It was modified"):
        create_runner(schema=BaseSchema)({"a": paths}, jet_processor, treename="jets")
    assert list_all_files(tmp_path / "out") == ["a", "features.report.json"]
    assert list_all_files(tmp_path / "out" / "a") == ["touched.features.root"]


@pytest.mark.parametrize(
    "call",
    [
        lambda path: jetsym.JetProcessor(output=path, radius=-1),
        lambda path: jetsym.JetProcessor(output=path).process(None),
        lambda path: jetsym.JetProcessor(output=path).process(make_jets()),
        lambda path: jetsym.read_images(None),
        lambda path: jetsym.read_images(path),
        lambda path: jetsym.read_images(path / "a.root", entry_stop="10"),
    ],
)
def test_invalid_argument_raises_jetsym_error(tmp_path, call):
    with pytest.raises(jetsym.JetsymError):
        call(tmp_path)
