import json
import warnings

import awkward as ak
import ntuple_files as files
import numpy as np
import pytest
import uproot
from ntuple_files import apply_weights, make_events, make_jets, make_pfnano_columns, write_flat, write_pfnano
from run_helpers import (
    FIELD,
    CountingTagger,
    assert_same,
    compute_expected_field,
    list_all_files,
    open_nanoevents,
    read_output,
    run_features,
)

import coffea_jetsym as jetsym

FAT_JET_PARTICLES = apply_weights(make_events())
FORMATS = ["root", "parquet"]


@pytest.fixture(scope="module")
def nano_path(tmp_path_factory):
    return write_pfnano(tmp_path_factory.mktemp("friends") / "nano.root", basket=12)


@pytest.mark.parametrize("format", FORMATS)
def test_nanoevents_reads_friend_values(nano_path, tmp_path, format):
    from coffea.nanoevents import NanoEventsFactory

    jetsym.run(nano_path, output=tmp_path, format=format, chunk_size=7)
    path = tmp_path / f"nano.features.{format}"
    assert list_all_files(tmp_path) == ["features.report.json", path.name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        friend = open_nanoevents(path) if format == "root" else NanoEventsFactory.from_parquet(str(path)).events()
    columns, expected = make_pfnano_columns(), jetsym.jrm(FAT_JET_PARTICLES, radius=0.8)
    assert set(friend.FatJet.fields) >= {"pt", "eta", "phi", "mass", *expected.fields}
    for field in expected.fields:
        assert_same(friend.FatJet[field], expected[field])
    assert friend.FatJet.mass.tolist() == columns["FatJet"].mass.tolist()
    assert friend.event.tolist() == columns["event"].tolist()
    assert np.asarray(friend.event).dtype == np.uint64


def test_values_do_not_depend_on_chunk_size(nano_path, tmp_path):
    for chunk_size in (1, 13, None):
        run_features(nano_path, tmp_path, f"{FIELD},images,basic", chunk_size=chunk_size, name=str(chunk_size))
    expected_rows = read_output(tmp_path / "nano.None.root").tolist()
    assert (
        read_output(tmp_path / "nano.1.root").tolist()
        == expected_rows
        == read_output(tmp_path / "nano.13.root").tolist()
    )


def test_flat_input_gives_a_flat_ttree_with_the_same_name(tmp_path):
    run_features(write_flat(tmp_path / "flat.root"), tmp_path, radius=0.4)
    with uproot.open(tmp_path / "flat.features.root") as file:
        assert (file["jets"].classname, file["jets"].typenames()) == ("TTree", {f"jet_{FIELD}": "float"})
        assert_same(file["jets"][f"jet_{FIELD}"].array(), compute_expected_field(make_jets(), 0.4))
        provenance = json.loads(file["jetsym"])
    assert provenance["version"] == jetsym.__version__
    assert (provenance["settings"]["features"]["names"], provenance["settings"]["radius"]) == ([FIELD], 0.4)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("write_input", "particles", "radius"), [(write_pfnano, FAT_JET_PARTICLES, 0.8), (write_flat, make_jets(), 0.4)]
)
def test_images_round_trip_through_a_friend_file(tmp_path, format, write_input, particles, radius):
    run_features(
        write_input(tmp_path / "in.root"), tmp_path, "images,image_pt_px32", radius=radius, format=format, chunk_size=16
    )
    path = tmp_path / f"in.features.{format}"
    assert jetsym.read_images(path).tolist() == jetsym.images(particles, radius=radius, sparse=True).tolist()
    dense_images = jetsym.read_images(path, field="image_pt_px32", dense=True, entry_start=10, entry_stop=20)
    assert_same(dense_images, jetsym.images(particles[10:20], radius=radius, pixels=32, channels="pt"))


def test_read_images_raises_without_images(nano_path):
    with pytest.raises(ValueError, match="contains no images"):
        jetsym.read_images(nano_path)


def test_missing_charges_are_derived_from_pdg_ids(tmp_path):
    run_features(files.write_nano_v15(tmp_path / "v15.root"), tmp_path, "n_charged")
    assert (
        read_output(tmp_path / "v15.features.root", "FatJet_n_charged").tolist()
        == ak.sum(FAT_JET_PARTICLES.charge != 0, axis=2).tolist()
    )


def test_scores_are_written_with_and_without_features(nano_path, tmp_path):
    run_features(nano_path, tmp_path, CountingTagger())
    assert_same(read_output(tmp_path / "nano.scores.root", "FatJet_score_many"), ak.num(FAT_JET_PARTICLES, axis=2) / 40)
    run_features(nano_path, tmp_path, tagger=CountingTagger(), name="both")
    assert {"FatJet_score_few", f"FatJet_{FIELD}"} <= set(read_output(tmp_path / "nano.both.root").fields)


@pytest.mark.parametrize("format", FORMATS)
def test_empty_input_gives_a_friend_with_all_branches(nano_path, tmp_path, format):
    run_features([write_pfnano(tmp_path / "empty.root", 0), nano_path], tmp_path, "images,jrm", format=format)
    empty_friend = read_output(tmp_path / f"empty.features.{format}")
    assert (len(empty_friend), empty_friend.fields) == (0, read_output(tmp_path / f"nano.features.{format}").fields)


@pytest.mark.parametrize("features", [FIELD, "images"])
def test_report_counts_entries_jets_and_weights(nano_path, tmp_path, features):
    columns = make_pfnano_columns(25, seed=1)
    links = columns["FatJetPFCands"]
    other_path = files.write_tree(tmp_path / "other.root", columns | {"FatJetPFCands": links[links.jetIdx != 0]})
    report = run_features(
        {"tt": [nano_path, nano_path], "qcd": [other_path]}, tmp_path / "out", features, chunk_size=10
    )
    assert report == json.loads((tmp_path / "out" / "features.report.json").read_text())
    assert (report["status"], report["entries"]) == ("complete", 65)
    assert report["jets"] == ak.sum(ak.num(FAT_JET_PARTICLES)) + ak.sum(ak.num(columns["FatJet"]))
    assert report["nan_jets"] == ak.sum(ak.num(columns["FatJet"]) > 0)
    assert report["datasets"]["qcd"]["sum_weights"] == columns["genWeight"].sum()
    assert report["sum_weights"] == columns["genWeight"].sum() + make_pfnano_columns()["genWeight"].sum()
    assert report["sum_squared_weights"] == 65 * 2.5**2
