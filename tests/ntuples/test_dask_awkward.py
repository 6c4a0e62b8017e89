"""dask-awkward pins an old dask, so these tests run in a separate environment."""

import awkward as ak
import numpy as np
import pytest
import uproot
from ntuple_files import (
    apply_weights,
    make_events,
    make_jets,
    make_pfnano_columns,
    write_flat,
    write_pfnano,
    write_tree,
)
from run_helpers import FIELD, assert_same, assert_same_particles, compute_expected_field, open_nanoevents

import coffea_jetsym as jetsym

dak = pytest.importorskip("dask_awkward")

FATJET_PARTICLES = apply_weights(make_events())


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return open_nanoevents(write_pfnano(tmp_path_factory.mktemp("dak") / "nano.root"), mode="dask", steps_per_file=3)


def get_required_branches(array):
    (names,) = dak.necessary_columns(array).values()
    return {name for name in names if not name.startswith("n")}


def test_constituents_returns_a_dask_array(events):
    particles = jetsym.constituents(events, "FatJet")
    assert isinstance(particles, dak.Array)
    assert_same_particles(particles.compute(), FATJET_PARTICLES, ("pt", "eta", "phi", "mass", "charge", "pdgId"))


def test_failing_and_leading_jets_are_independent_of_partitions(tmp_path):
    columns = make_pfnano_columns()
    jets = columns["FatJet"]
    is_wrong = jets.pt == ak.max(jets.pt)
    jets["phi"] = jets.phi + np.float32(0.05) * is_wrong
    events = open_nanoevents(write_tree(tmp_path / "nano.root", columns), mode="dask", steps_per_file=20)
    particles = FATJET_PARTICLES[ak.broadcast_arrays(~is_wrong, FATJET_PARTICLES.pt)[0]]
    assert_same_particles(jetsym.constituents(events, "FatJet").compute(), particles)
    events["FatJet"] = ak.firsts(events.FatJet)
    assert_same_particles(jetsym.constituents(events, "FatJet").compute(), ak.firsts(particles))


@pytest.mark.parametrize("function", [jetsym.jrm, jetsym.nsubjettiness, jetsym.efp, jetsym.basics])
def test_observables_of_selected_jets_match_eager_values(events, function):
    selected = events.FatJet.eta > 0
    result = function(jetsym.constituents(events, "FatJet")[selected]).compute()
    expected = function(ak.with_parameter(ak.flatten(FATJET_PARTICLES[selected.compute()]), "radius", 0.8))
    assert result.fields == expected.fields
    for field in result.fields[::9]:
        assert_same(ak.flatten(result[field]), expected[field])


def test_unused_branches_are_not_read(events):
    particles = jetsym.constituents(events, "FatJet")
    required_branches = get_required_branches(jetsym.jrm(particles))
    assert required_branches == {
        *(f"PFCands_{name}" for name in ("pt", "eta", "phi", "mass", "puppiWeight")),
        *(f"FatJet_{name}" for name in ("pt", "eta", "phi", "mass", "rawFactor")),
        *("FatJetPFCands_jetIdx", "FatJetPFCands_pFCandsIdx"),
    }
    images = jetsym.images(particles, sparse=True)
    assert get_required_branches(images) == required_branches | {"PFCands_charge"}
    assert images.compute().tolist() == jetsym.images(FATJET_PARTICLES, radius=0.8, sparse=True).tolist()


def test_particles_are_serialisable_between_workers(events):
    from distributed import Client

    particles = jetsym.constituents(events, "FatJet")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        values, counts = client.compute([jetsym.Features(FIELD)(particles), ak.num(particles, axis=2)], sync=True)
    assert_same(values[FIELD], compute_expected_field(FATJET_PARTICLES, 0.8))
    assert_same(counts, ak.num(FATJET_PARTICLES, axis=2))


def test_tagger_scores_match_eager_scores(events):
    pytest.importorskip("torch")
    from toy_jets import get_toy_tagger

    tagger = get_toy_tagger()
    scores = tagger(jetsym.constituents(events, "FatJet"))
    assert get_required_branches(scores) == get_required_branches(jetsym.jrm(jetsym.constituents(events, "FatJet")))
    assert_same(scores.compute().wide, tagger(FATJET_PARTICLES).wide, atol=1e-5)


def test_uproot_dask_arrays_are_accepted(tmp_path):
    particles = jetsym.constituents(uproot.dask({write_flat(tmp_path / "flat.root"): "jets"}, steps_per_file=2))
    values = jetsym.Features(FIELD)(particles, radius=0.4)
    assert get_required_branches(values) == {"part_pt", "part_eta", "part_phi"}
    assert_same(values.compute()[FIELD], compute_expected_field(make_jets(), 0.4))
