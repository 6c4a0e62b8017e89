"""coffea's fileset objects, gzipped filesets, and the metadata of datasets."""

import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from coffea.dataset_tools import DataGroupSpec

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.execution import find_inputs, listings
from coffea_jetsym.execution.inspection import inspect_file
from coffea_jetsym.ntuples import ReadOptions

SAMPLE = str(Path(__file__).parents[2] / "examples/data/quark_gluon_test.root")
FILESET = {
    "ttbar": {"files": {"a.root": "Events", "b.root": "Events"}, "metadata": {"xsec": 831.76, "is_mc": True}},
    "data": {"files": {"c.root": {"object_path": "Events", "steps": [[0, 5], [5, 9]]}}},
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_gzipped(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()))
    return name


@pytest.mark.parametrize(
    "create_inputs",
    [
        lambda: FILESET,
        lambda: DataGroupSpec(FILESET),
        lambda: dict(DataGroupSpec(FILESET).items()),
        lambda: write_gzipped("fileset.json.gz", json.dumps(FILESET)),
        lambda: write_gzipped("fileset.JSON.GZ", DataGroupSpec(FILESET).model_dump_json()),
    ],
)
def test_every_form_of_a_fileset_gives_the_same_inputs(create_inputs):
    inputs = find_inputs(create_inputs())
    assert [(item.stem, item.dataset, item.tree, item.entry_stop, item.metadata) for item in inputs] == [
        ("a", "ttbar", "Events", None, FILESET["ttbar"]["metadata"]),
        ("b", "ttbar", "Events", None, FILESET["ttbar"]["metadata"]),
        ("c", "data", "Events", 9, {}),
    ]


def test_dataset_spec_outside_a_fileset_has_metadata_and_no_name():
    first, _ = find_inputs(DataGroupSpec(FILESET)["ttbar"])
    assert (first.datasets, first.tree, first.metadata["xsec"]) == ((), "Events", 831.76)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [0, 2, 1]])
def test_file_in_several_datasets_has_the_metadata_that_they_agree_on(order):
    metadata = [{"xsec": 1, "year": 2018}, {"xsec": 2, "year": 2018}, {"xsec": 1, "tune": "CP5"}]
    (result,) = find_inputs({f"set{index}": {"files": ["a.root"], "metadata": metadata[index]} for index in order})
    assert result.metadata == {"year": 2018, "tune": "CP5"}


def test_metadata_reaches_the_inspected_file_and_the_report():
    metadata = {"xsec": np.float32(0.5), "date": datetime.date(2026, 1, 2), "bins": np.arange(2)}
    expected = {"xsec": 0.5, "date": "2026-01-02", "bins": [0, 1]}
    fileset = {"quarks": {"files": [SAMPLE], "metadata": metadata}, "other": [SAMPLE]}
    assert inspect_file([ReadOptions(radius=0.4)], None, *find_inputs(fileset)).metadata == expected
    report = jetsym.run(fileset, "sum_pt", output="out", radius=0.4, progress=False)
    assert report["datasets"]["quarks"]["metadata"] == expected
    assert "metadata" not in report["datasets"]["other"]


def test_gzipped_fileset_past_the_size_limit_raises(monkeypatch):
    monkeypatch.setattr(listings, "_MAX_DECOMPRESSED_LENGTH", 1000)
    with pytest.raises(JetsymError, match=r"large.json.gz decompresses to more than 1,000 characters"):
        find_inputs(write_gzipped("large.json.gz", " " * 1000 + json.dumps(FILESET)))


@pytest.mark.parametrize(
    "content", [b"{}", gzip.compress(json.dumps(FILESET).encode(), mtime=0)[:-12]], ids=["plain", "truncated"]
)
def test_damaged_gzipped_fileset_raises(content):
    Path("fileset.json.gz").write_bytes(content)
    with pytest.raises(JetsymError, match="not an intact gzip file"):
        find_inputs("fileset.json.gz")
