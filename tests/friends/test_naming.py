"""The directories of datasets, and the names of inputs that share a stem."""

import json
import shutil
from pathlib import Path

import pytest
from ntuple_files import make_jets, write_flat
from run_helpers import FIELD, assert_same, compute_expected_field, list_all_files, read_output, run_features

UNUSUAL_DATASETS = [
    *("/TTTo2L2Nu/RunIISummer20UL18-v1/NANOAODSIM", "TTTo2L2Nu_RunIISummer20UL18-v1_NANOAODSIM", "a b", "a/b", "a_b"),
    *("..", ".", "", "../x", "-f", "QCD", "qcd", "é", "x" * 300, "x" * 301, "features.report.json", "a\0\ud800"),
]


def list_friend_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*.root*"))


def test_dataset_directories_are_safe_distinct_and_independent_of_order(tmp_path):
    source = write_flat(tmp_path / "nano.root", 5)
    fileset = {}
    for index, dataset in enumerate(UNUSUAL_DATASETS):
        (tmp_path / str(index)).mkdir()
        fileset[dataset] = [shutil.copy(source, tmp_path / str(index))]
    outputs = run_features(fileset, tmp_path / "out", radius=0.4)["outputs"]
    assert outputs == run_features(dict(reversed(fileset.items())), tmp_path / "reversed", radius=0.4)["outputs"]
    assert list_friend_files(tmp_path / "out") == sorted(outputs.values())
    directories, names = zip(*(output.split("/") for output in outputs.values()), strict=True)
    assert (len({name.lower() for name in directories}), set(names)) == (len(fileset), {"nano.features.root"})
    assert not any(name.startswith((".", "-")) for name in directories)
    assert directories[1] == UNUSUAL_DATASETS[1]
    assert run_features(fileset, tmp_path / "out", radius=0.4)["outputs"] == outputs


def test_later_dataset_that_differs_in_case_gets_another_directory(tmp_path):
    paths = [write_flat(tmp_path / name / "nano.root", 5, seed) for seed, name in enumerate("ab")]
    run_features({"QCD": [paths[0]]}, tmp_path / "out", radius=0.4)
    first, second = run_features({"QCD": [paths[0]], "qcd": [paths[1]]}, tmp_path / "out", radius=0.4)["files"]
    assert (first["output"], first["status"]) == ("QCD/nano.features.root", "kept")
    assert second["output"].startswith("qcd-")


@pytest.mark.parametrize("datasets", ["ab", "ba"])
def test_file_in_two_datasets_is_written_once(tmp_path, datasets):
    path = write_flat(tmp_path / "nano.root", 5)
    run_features(dict.fromkeys(datasets, path), tmp_path / "out", radius=0.4)
    assert list_friend_files(tmp_path / "out") == ["a/nano.features.root"]


def test_names_do_not_depend_on_which_input_is_skipped(tmp_path):
    paths = [write_flat(tmp_path / name / "nano.root", 5) for name in "ab"]
    expected = run_features(paths, tmp_path / "out", radius=0.4)["outputs"][str(paths[1])]
    paths[0].unlink()
    assert run_features(paths, tmp_path / "new", radius=0.4, skip_bad_files=True)["files"][0]["output"] == expected


@pytest.mark.parametrize("keep_report", [True, False])
def test_friend_moves_into_its_dataset_directory_and_stays_there(tmp_path, keep_report):
    path, output_directory = write_flat(tmp_path / "nano.root"), tmp_path / "out"
    run_features(path, output_directory, radius=0.4)
    if not keep_report:
        (output_directory / "features.report.json").unlink()
    for inputs in ({"tt": [path]}, path):
        assert run_features(inputs, output_directory, radius=0.4)["files"][0]["status"] == "kept"
        assert list_friend_files(output_directory) == ["tt/nano.features.root"]
    write_flat(path, seed=3)
    run_features({"qcd": [path]}, output_directory, radius=0.4)
    assert list_friend_files(output_directory) == ["qcd/nano.features.root"]
    actual = read_output(output_directory / "qcd/nano.features.root", f"jet_{FIELD}")
    assert_same(actual, compute_expected_field(make_jets(seed=3), 0.4))


def test_output_name_outside_the_directory_in_a_report_is_ignored(tmp_path):
    path, report_path = write_flat(tmp_path / "nano.root", 5), tmp_path / "out" / "features.report.json"
    report = run_features(path, tmp_path / "out", radius=0.4)
    report["assignments"][str(path)]["output"] = "../nano.features.root"
    report_path.write_text(json.dumps(report))
    assert run_features(path, tmp_path / "out", radius=0.4)["files"][0]["output"] == "nano.features.root"
    assert list_all_files(tmp_path) == ["nano.root", "out"]
