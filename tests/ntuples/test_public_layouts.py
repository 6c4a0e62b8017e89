"""The layouts of public samples, on files that the tests write."""

import gzip
import pickle
import sys
import tempfile
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pytest
from ntuple_files import (
    apply_weights,
    compute_four_momenta,
    compute_jet_sums,
    make_events,
    make_jets,
    make_pfnano_columns,
    pad_to_numpy,
    write_atlas,
    write_tree,
)
from run_helpers import assert_same, assert_same_particles, read_output, run_features

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.execution import find_inputs
from coffea_jetsym.execution.inspection import inspect_file
from coffea_jetsym.ntuples import Chunk, InputFileError, ReadOptions
from coffea_jetsym.ntuples.formats import hdf5_gzip, open_reader
from coffea_jetsym.ntuples.layouts import choose_collection

pytestmark = pytest.mark.usefixtures("working_directory")

PANDAS_DIRECTORY = Path(__file__).with_name("pandas_files")


def read_chunk(path, **options):
    reader = open_reader(str(path))
    columns = reader.get_columns(0, reader.entry_count)
    collection = choose_collection(columns, ReadOptions(**options)).resolve_from_data(columns)
    return Chunk(collection, columns, str(path), 0, reader.entry_count)


def sort_particles(particles):
    return particles[ak.argsort(particles.pt, axis=-1)]


def write_gzipped(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(gzip.compress(content, compresslevel=1))
    return path


def write_multiprong(path, particles):
    particles = ak.with_field(particles, 0 * particles.pt, "mass")
    jets, fractions = compute_jet_sums(particles), particles.pt / ak.sum(particles.pt, axis=1)
    eta = particles.eta - ak.sum(fractions * particles.eta, axis=1)
    phi = (particles.phi - particles.phi[:, 0] + np.pi) % (2 * np.pi) - np.pi
    with h5py.File(path, "w") as file:
        file["Constituents/threeM"] = np.stack([pad_to_numpy(values) for values in (fractions, eta, phi)], axis=-1)
        file["target"] = np.arange(len(particles)) % 7
        for name in ("PT", "Eta", "Phi", "Mass"):
            file[f"jet_{name}"] = ak.to_numpy(jets[name.lower()])
    return path


def make_top_tagging_columns(particles):
    components = zip(("PX", "PY", "PZ", "E"), map(pad_to_numpy, compute_four_momenta(particles)), strict=True)
    columns = {f"{name}_{slot}": values[:, slot].copy() for name, values in components for slot in range(45)}
    return columns | {"is_signal_new": np.arange(len(particles)) % 2}


def make_edm4hep_columns(particles, index_name):
    def make_momenta(name, objects):
        momenta = zip("xyz", compute_four_momenta(objects), strict=False)
        return {f"{name}.momentum.{axis}": values for axis, values in momenta} | {f"{name}.mass": objects.mass}

    stored = ak.flatten(particles, axis=2)[:, ::-1]
    counts = ak.num(particles, axis=2)
    stops = ak.values_astype(ak.Array([np.cumsum(event).tolist() for event in counts.tolist()]), np.int64)
    return (
        make_momenta("ReconstructedParticles", stored)
        | make_momenta("Jet", compute_jet_sums(particles))
        | {
            "ReconstructedParticles.particles_begin": ak.zeros_like(stored.charge),
            "Jet.particles_begin": stops - counts,
            "Jet.particles_end": stops,
            index_name: ak.local_index(stored.pt)[:, ::-1],
        }
    )


def test_multiprong_fractions_become_the_original_particles():
    particles = make_jets(30, radius=1.2)
    chunk = read_chunk(write_multiprong("paper.h5", particles))
    assert chunk.collection.radius == 1.2
    for field in ("pt", "eta", "phi"):
        assert_same(chunk.particles[field], particles[field], atol=1e-5)


def test_multiprong_label_names_the_classes():
    path = write_multiprong("paper.h5", make_jets(7, radius=1.2))
    assert read_chunk(path).read_per_jet("label")[:7].tolist() == ["1", "2", "3", "4b", "6", "8", "4q"]


@pytest.mark.parametrize("name", ["fixed", "table", "blosc"])
def test_top_tagging_files_written_by_pandas(name):
    if name == "blosc":
        pytest.importorskip("hdf5plugin")
    chunk = read_chunk(PANDAS_DIRECTORY / f"{name}.h5")
    px = ak.Array([[1, 4, 7], [10, 13], [19, 22, 25], [28, 31, 34]])
    assert_same(chunk.particles.pt, np.hypot(px, px + 1))
    assert_same(chunk.particles.eta, np.arcsinh((px + 2) / np.hypot(px, px + 1)))
    assert (chunk.collection.radius, chunk.read_per_jet("is_signal_new").tolist()) == (0.8, [0, 1, 1, 0])


@pytest.mark.parametrize(
    ("pickled", "expected_names"),
    [
        (b"(lp1\nS'a'\np2\naS'b'\np3\na.", ["a", "b"]),  # as Python 2 wrote it
        (pickle.dumps(["a", "b"], 0), ["a", "b"]),
        (b"cbuiltins\nopen\n(Vcreated\nVw\nI1\ntR.", []),
        (b"damaged", []),
    ],
)
def test_pandas_column_names_are_read_without_unpickling(pickled, expected_names):
    with h5py.File("frame.h5", "w") as file:
        file["frame/table"] = np.zeros(3, [("values_block_0", "f4", (2,))])
        file["frame"].attrs["pandas_type"] = "frame_table"
        file["frame/table"].attrs["values_block_0_kind"] = np.bytes_(pickled)
    assert [name for name in open_reader("frame.h5").names if name in ("a", "b")] == expected_names
    assert not Path("created").exists()


def test_top_tagging_columns_in_an_array_and_in_parquet():
    particles = make_jets(20, radius=0.8)
    events = ak.Array(make_top_tagging_columns(particles))
    actual = jetsym.constituents(events)
    assert_same_particles(actual, particles)
    assert jetsym.constituents(ak.Array(events.layout.to_typetracer())).fields == actual.fields
    ak.to_parquet(events, "top.parquet")
    run_features("top.parquet", "out", "sum_pt", chunk_size=7)
    assert_same(read_output("out/top.features.root", "jet_sum_pt"), ak.sum(particles.pt, axis=1))


def test_chunk_size_counts_every_numbered_column():
    with h5py.File("top.h5", "w") as file:
        file["frame/block0_items"] = np.array([f"P{axis}_{slot}" for axis in "XYZ" for slot in range(200)], "S")
        file.create_dataset("frame/block0_values", (20_000, 600), "f4", fillvalue=1)
        file["frame"].attrs["pandas_type"] = "frame"
    assert inspect_file([ReadOptions()], None, *find_inputs("top.h5")).chunk_offsets == tuple(range(0, 20_001, 5000))


def test_gzipped_hdf5_equals_plain_and_is_not_decompressed_per_chunk(monkeypatch):
    calls, decompress_blocks = [], hdf5_gzip._decompress_blocks
    monkeypatch.setattr(hdf5_gzip, "_decompress_blocks", lambda file: calls.append(file) or decompress_blocks(file))
    write_gzipped("data/test_000.h5.gz", Path(write_atlas("plain.h5", 60)).read_bytes())
    run_features(["data"], "out", "sum_pt", chunk_size=10, workers=1)
    run_features("plain.h5", "reference", "sum_pt")
    assert read_output("out/test_000.features.root").tolist() == read_output("reference/plain.features.root").tolist()
    assert len(calls) == 1


def test_directory_with_a_file_and_its_gzipped_copy_yields_it_once():
    write_gzipped("data/a.h5.gz", b"")
    Path("data/a.h5").touch()
    assert [Path(item.url).name for item in find_inputs("data")] == ["a.h5"]


def test_invalid_gzipped_files_raise(monkeypatch):
    content = Path(write_atlas("plain.h5", 60)).read_bytes()
    with pytest.raises(JetsymError, match="gzipped, but not HDF5"):
        open_reader(write_gzipped("text.h5.gz", b"text"))
    Path("truncated.h5.gz").write_bytes(gzip.compress(content)[:-100])
    with pytest.raises(JetsymError, match="truncated or damaged"):
        open_reader("truncated.h5.gz")
    monkeypatch.setattr(hdf5_gzip, "_MAX_DECOMPRESSED_SIZE", 1000)
    with pytest.raises(JetsymError, match="over 100 times its size"):
        open_reader(write_gzipped("zeros.h5.gz", content[:8] + bytes(20_000_000)))


def test_unusable_temporary_directory_does_not_skip_the_input(monkeypatch):
    path = write_gzipped("a.h5.gz", Path(write_atlas("plain.h5", 10)).read_bytes())
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    with pytest.raises(JetsymError, match="Set TMPDIR") as error_info:
        open_reader(path)
    assert not isinstance(error_info.value, InputFileError)


@pytest.mark.parametrize(
    ("jets", "table", "candidates", "jet_index", "particle_index"),
    [
        ("FatJet", "JetPFCandsAK8", "JetPFCands", "jetIdx", "candIdx"),
        ("FatJet", "JetPFCandsAK8", "PFCands", "jetIdx", "candIdx"),
        ("GenJetAK8", "GenFatJetCands", "GenCands", "jetIdx", "genCandsIdx"),
        ("GenJetAK8", "GenJetAK8GenPartCand", "GenPartCand", "genJetIdx", "genPartCandIdx"),
        ("FatJet", "FatJetPFCands", None, "jetIdx", None),
    ],
)
def test_cms_spellings(jets, table, candidates, jet_index, particle_index):
    columns = make_pfnano_columns(12)
    links, stored = columns["FatJetPFCands"], columns["PFCands" if jets == "FatJet" else "GenCands"]
    events = {jets: columns[jets]}
    if candidates:
        events |= {candidates: stored, table: ak.zip({jet_index: links.jetIdx, particle_index: links.pFCandsIdx})}
    else:
        events[table] = ak.with_field(stored[links.pFCandsIdx], links.jetIdx, jet_index)
    expected = apply_weights(make_events(12)) if jets == "FatJet" else make_events(12)
    assert_same_particles(jetsym.constituents(ak.Array(events)), expected)


@pytest.mark.parametrize("index_name", ["Jet#2.index", "Jetidx2.index", "_Jet_particles.index"])
def test_edm4hep_ranges(index_name):
    particles = make_events(12)
    events = ak.Array(make_edm4hep_columns(particles, index_name))
    assert_same_particles(jetsym.constituents(events), particles, ("pt", "eta", "phi", "mass"))
    assert jetsym.constituents(ak.Array(events.layout.to_typetracer())).ndim == 3
    ak.to_parquet(events, "events.parquet")
    run_features("events.parquet", "out", "sum_pt", radius=0.8)
    friend = read_output("out/events.features.root")
    assert_same(friend.Jet_sum_pt, ak.sum(particles.pt, axis=2))


def test_edm4hep_jet_with_a_range_past_the_end_has_no_particles():
    columns = make_edm4hep_columns(make_events(12, jets_per_event=2), "Jet#2.index")
    stops = ak.to_numpy(columns["Jet.particles_end"]).copy()
    stops[3, 1] = 2**32 - 1
    particles = jetsym.constituents(ak.Array(columns | {"Jet.particles_end": ak.from_regular(stops)}))
    assert np.argwhere(ak.to_numpy(ak.num(particles, axis=2)) == 0).tolist() == [[3, 1]]


def make_unlinked_events():
    """Return events without links and their narrow jets' particles. Pileup tracks overlap those of `Jet`."""
    particles = make_events(12, radius=0.15)
    stored = ak.flatten(particles, axis=2)
    candidates = ak.with_field(stored[["pt", "eta", "phi", "mass", "charge"]], stored.weight, "puppiWeight")
    candidates["fromPV"] = ak.full_like(candidates.charge, 3)
    pileup = candidates[candidates.charge != 0]
    pileup["puppiWeight"], pileup["fromPV"] = 0 * pileup.puppiWeight, 0 * pileup.fromPV
    return particles, {
        "PFCands": ak.concatenate([pileup, candidates], axis=1),
        "FatJet": compute_jet_sums(apply_weights(particles)),
        "Jet": compute_jet_sums(particles),
    }


@pytest.mark.parametrize(("name", "puppi"), [("FatJet", None), ("FatJet", False), ("Jet", None)])
def test_reclustering_finds_the_particles(name, puppi):
    particles, columns = make_unlinked_events()
    expected = apply_weights(particles) if (name, puppi) == ("FatJet", None) else particles
    actual = jetsym.constituents(ak.Array(columns), name, puppi=puppi)
    assert_same_particles(sort_particles(actual), sort_particles(expected), ("pt", "eta", "charge"))
    assert jetsym.constituents(ak.Array(ak.Array(columns).layout.to_typetracer()), name).fields == actual.fields
    if puppi is None:
        run_features(write_tree("open_data.root", columns), "out", "sum_pt", jets=name, chunk_size=5)
        assert_same(read_output("out/open_data.features.root", f"{name}_sum_pt"), ak.sum(expected.pt, axis=2))


def test_reclustering_without_fastjet_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastjet", None)
    with pytest.raises(JetsymError, match="'recluster' extra"):
        jetsym.constituents(ak.Array(make_unlinked_events()[1]))


def test_candidates_that_links_point_into_are_not_reclustered():
    columns = make_pfnano_columns(12)
    events = ak.Array({name: columns[name] for name in ("FatJet", "Jet", "PFCands", "JetPFCands")})
    assert_same_particles(jetsym.constituents(events), make_events(12, radius=0.4))
