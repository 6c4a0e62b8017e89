"""A jet's particles depend only on its entry: not on chunks, files, selections or the interface."""

import awkward as ak
import numpy as np
import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema
from ntuple_files import apply_weights, make_delphes_columns, make_events, make_pfnano_columns, write_tree
from run_helpers import assert_same, assert_same_particles, read_output, run_features

import coffea_jetsym as jetsym

ENTRY_COUNT = 40
DEFECTS = ("none", "direction", "missing link", "dangling link", "no links", "count", "rescaled")


def make_defective_columns(seed):
    """Return PFNano columns with a random defect in some jets, and the expected particles of each jet."""
    rng = np.random.default_rng(seed)
    columns, particles = make_pfnano_columns(ENTRY_COUNT, seed), apply_weights(make_events(ENTRY_COUNT, seed))
    jets, links = columns["FatJet"], columns["FatJetPFCands"]
    defect_indices = ak.unflatten(rng.choice(len(DEFECTS), ak.count(jets.pt), p=[0.6, *[0.05] * 5, 0.15]), ak.num(jets))
    has_defect = {defect: defect_indices == index for index, defect in enumerate(DEFECTS)}

    scale = ak.where(has_defect["rescaled"], np.float32(0.1), np.float32(1))
    jets["pt"], jets["mass"] = jets.pt * scale, jets.mass * scale
    jets["phi"] = jets.phi + np.float32(0.05) * has_defect["direction"]
    jets["nConstituents"] = ak.values_astype(ak.num(particles, axis=2) - has_defect["count"], np.int32)
    is_hardest = ak.flatten(particles.pt == ak.max(particles.pt, axis=2, mask_identity=False), axis=2)
    index = links.pFCandsIdx + 1000 * (is_hardest & has_defect["dangling link"][links.jetIdx])
    links["pFCandsIdx"] = ak.values_astype(index, np.int32)
    links = links[~(has_defect["no links"][links.jetIdx] | (is_hardest & has_defect["missing link"][links.jetIdx]))]

    is_intact = ak.broadcast_arrays(has_defect["none"] | has_defect["rescaled"], particles.pt)[0]
    return {"FatJet": jets, "FatJetPFCands": links, "PFCands": columns["PFCands"]}, particles[is_intact]


def count_particles(particles):
    counts = ak.num(particles, axis=2)
    return ak.where(counts == 0, np.nan, counts)


@pytest.mark.parametrize("seed", range(3))
def test_constituents_is_independent_of_chunks_and_selections(seed):
    columns, expected = make_defective_columns(seed)
    events, rng = ak.Array(columns), np.random.default_rng(seed)
    assert ak.sum(ak.num(expected, axis=2) == 0) > 5
    for size in (1, 7, ENTRY_COUNT):
        for indices in np.array_split(rng.permutation(ENTRY_COUNT), ENTRY_COUNT // size):
            assert_same_particles(jetsym.constituents(events[indices]), expected[indices])
    is_selected = events.FatJet.eta > 0
    selected = ak.with_field(events, events.FatJet[is_selected][:, ::-1], "FatJet")
    assert_same_particles(jetsym.constituents(selected), expected[is_selected][:, ::-1])
    last_jet_events = ak.with_field(events, ak.firsts(events.FatJet[:, ::-1]), "FatJet")
    assert_same_particles(jetsym.constituents(last_jet_events), ak.firsts(expected[:, ::-1]))


@pytest.mark.parametrize(("file_size", "chunk_size"), [(40, None), (40, 1), (13, 5), (2, None)])
def test_run_is_independent_of_chunks_and_files(tmp_path, file_size, chunk_size):
    columns, expected = make_defective_columns(3)
    starts = range(0, ENTRY_COUNT, file_size)
    paths = [
        write_tree(
            tmp_path / f"{start}.root", {name: rows[start : start + file_size] for name, rows in columns.items()}
        )
        for start in starts
    ]
    report = run_features(paths, tmp_path / "out", "n_particles", chunk_size=chunk_size)
    counts = [read_output(tmp_path / "out" / f"{start}.features.root", "FatJet_n_particles") for start in starts]
    assert_same(ak.concatenate(counts), count_particles(expected))
    assert report["nan_jets"] == ak.sum(ak.num(expected, axis=2) == 0)


@pytest.mark.parametrize("chunk_size", [1, 40])
def test_jet_processor_is_independent_of_chunks(tmp_path, chunk_size):
    columns, expected = make_defective_columns(4)
    runner = processor.Runner(processor.IterativeExecutor(status=False), chunksize=chunk_size, schema=BaseSchema)
    job = jetsym.JetProcessor("n_particles", output=tmp_path / "out")
    runner({"sample": [str(write_tree(tmp_path / "in.root", columns))]}, job, treename="Events")
    (friend,) = (tmp_path / "out").rglob("in.features.root")
    assert_same(read_output(friend, "FatJet_n_particles"), count_particles(expected))


@pytest.mark.parametrize("closure", [True, False])
def test_jet_without_links_never_takes_the_particles_of_a_removed_jet(closure):
    columns = make_pfnano_columns()
    links = columns["FatJetPFCands"]
    columns |= {"FatJetPFCands": links[links.jetIdx == 0], "FatJet": columns["FatJet"][:, 1:]}
    counts = ak.num(jetsym.constituents(ak.Array(columns), "FatJet", closure=closure), axis=2)
    assert counts.tolist() == ak.zeros_like(columns["FatJet"].pt, dtype=int).tolist()


@pytest.mark.parametrize("scaled_fields", [("pt",), ("mass",), ("pt", "mass")])
@pytest.mark.parametrize("updates_raw_factor", [False, True])
def test_smeared_jets_keep_their_particles(tmp_path, scaled_fields, updates_raw_factor):
    columns, expected, rng = make_pfnano_columns(), apply_weights(make_events()), np.random.default_rng(0)
    jets = columns["FatJet"]
    for field in scaled_fields:
        factor = ak.unflatten(rng.lognormal(0, 0.2, ak.count(jets.pt)).astype(np.float32), ak.num(jets))
        jets[field] = jets[field] * factor
    if updates_raw_factor:
        jets["rawFactor"] = 1 - (1 - jets.rawFactor) / factor
    for indices in (slice(None), slice(3, 4)):
        assert_same_particles(jetsym.constituents(ak.Array(columns)[indices], "FatJet"), expected[indices])
    run_features(write_tree(tmp_path / "in.root", columns), tmp_path, "n_particles", chunk_size=3)
    assert_same(read_output(tmp_path / "in.features.root", "FatJet_n_particles"), count_particles(expected))


def test_dangling_delphes_reference_empties_only_its_jet():
    columns, particles = make_delphes_columns(), make_events()
    jets = columns["JetAK8"]
    is_broken = ak.broadcast_arrays(ak.max(jets.PT) == jets.PT, particles.pt)[0]
    refs = jets.Constituents.refs + (is_broken & (ak.local_index(particles) == 0))
    jets["Constituents"] = ak.zip({"refs": refs}, depth_limit=2)
    events, expected = ak.Array(columns), particles[~is_broken]
    assert_same_particles(jetsym.constituents(events, "JetAK8"), expected)
    has_broken_jet = ak.any(ak.flatten(is_broken, axis=2), axis=1)
    assert_same_particles(jetsym.constituents(events[has_broken_jet], "JetAK8"), expected[has_broken_jet])
    leading = ak.with_field(events, ak.firsts(jets), "JetAK8")
    assert_same_particles(jetsym.constituents(leading, "JetAK8"), ak.firsts(expected))


@pytest.mark.parametrize("defect", ["recalibrated masses", "consecutive bad entries"])
def test_jet_processor_uses_the_verdicts_of_the_whole_file(tmp_path, defect):
    columns, expected = make_pfnano_columns(), count_particles(make_events())
    jets, chunk_size = columns["FatJet"], 4
    if defect == "recalibrated masses":
        jets["mass"] = jets.mass * np.float32(1.2)
    else:
        is_bad, chunk_size = np.arange(ENTRY_COUNT) < 10, 10
        jets["phi"] = jets.phi + np.float32(0.05) * is_bad
        expected = expected * np.where(is_bad, np.nan, 1)
    runner = processor.Runner(processor.IterativeExecutor(status=False), chunksize=chunk_size, schema=BaseSchema)
    job = jetsym.JetProcessor("n_particles", output=tmp_path / "out")
    runner({"sample": [str(write_tree(tmp_path / "in.root", columns))]}, job, treename="Events")
    (friend,) = (tmp_path / "out").rglob("in.features.root")
    assert_same(read_output(friend, "FatJet_n_particles"), expected)
