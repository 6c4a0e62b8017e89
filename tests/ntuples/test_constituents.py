import pickle

import awkward as ak
import numpy as np
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from ntuple_files import (
    apply_weights,
    make_events,
    make_jets,
    make_pfnano_columns,
    write_flat,
    write_nano_v15,
    write_pfnano,
)
from run_helpers import assert_same, assert_same_particles, open_nanoevents

import coffea_jetsym as jetsym
from coffea_jetsym.observables import get_radius_parameter

ALL_FIELDS = ("pt", "eta", "phi", "mass", "charge", "pdgId")
FATJET_PARTICLES = apply_weights(make_events())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_pfnano(tmp_path_factory.mktemp("cms") / "nano.root")


@pytest.fixture
def events(path):
    return open_nanoevents(path)


@pytest.mark.parametrize(
    ("jets", "expected", "radius"),
    [("FatJet", FATJET_PARTICLES, 0.8), ("Jet", make_events(radius=0.4), 0.4), ("GenJetAK8", make_events(), 0.8)],
)
def test_collection_has_expected_particles_weights_and_radius(events, jets, expected, radius):
    particles = jetsym.constituents(events, jets)
    assert_same_particles(particles, expected, ALL_FIELDS)
    assert get_radius_parameter(particles[events[jets].pt > 400]) == radius


def test_uproot_and_nanoevents_arrays_give_equal_particles(path):
    with uproot.open(path) as file:
        event_arrays = [
            file["Events"].arrays(),
            open_nanoevents(path, mode="eager"),
            open_nanoevents(path, "BaseSchema"),
        ]
    for events in event_arrays:
        assert_same_particles(jetsym.constituents(events, "FatJet"), FATJET_PARTICLES, ALL_FIELDS)


def test_nanoaod_v15_particles_are_preweighted(tmp_path):
    events = open_nanoevents(write_nano_v15(tmp_path / "v15.root"))
    assert_same_particles(jetsym.constituents(events), FATJET_PARTICLES, ("pt", "eta", "phi", "mass", "pdgId"))
    with pytest.raises(ValueError, match="stored with their PUPPI weights"):
        jetsym.constituents(events, puppi=False)


def test_flat_tree_gives_one_jet_per_entry(tmp_path):
    with uproot.open(write_flat(tmp_path / "flat.root")) as file:
        particles = jetsym.constituents(file["jets"].arrays())
    assert_same_particles(particles, make_jets(), ("pt", "eta", "phi", "charge", "pdgId"))
    assert get_radius_parameter(particles) is None


def test_puppi_is_detected_without_a_branch_title():
    columns = make_pfnano_columns()
    run3 = ak.Array({"Jet": columns["FatJet"], "JetPFCands": columns["FatJetPFCands"], "PFCands": columns["PFCands"]})
    assert_same_particles(jetsym.constituents(run3, "Jet"), FATJET_PARTICLES)


def test_explicit_puppi_overrides_the_clustering_setting(events):
    assert_same_particles(jetsym.constituents(events, "FatJet", puppi=False), make_events())
    assert_same_particles(jetsym.constituents(events, "Jet", puppi=True), apply_weights(make_events(radius=0.4)))


def test_unused_branches_are_not_read(path):
    access_log = []
    particles = jetsym.constituents(open_nanoevents(path, access_log=access_log), "FatJet")
    jetsym.jrm(particles[ak.num(particles, axis=2) > 10], n=2)
    accessed_branches = {access.branch for access in access_log if not access.branch.startswith("n")}
    assert accessed_branches == {
        *(f"PFCands_{name}" for name in ("pt", "eta", "phi", "mass", "puppiWeight")),
        *(f"FatJet_{name}" for name in ("pt", "eta", "phi", "mass", "rawFactor")),
        *("FatJetPFCands_jetIdx", "FatJetPFCands_pFCandsIdx"),
    }
    jetsym.images(particles, sparse=True)
    assert {access.branch for access in access_log if not access.branch.startswith("n")} == accessed_branches | {
        "PFCands_charge"
    }


def test_tracing_reports_the_required_branches(events):
    from coffea.nanoevents.trace import trace_with_typetracer

    def trace_branches(compute):
        return set(trace_with_typetracer(lambda traced: compute(jetsym.constituents(traced, "FatJet")), events))

    jrm_branches = trace_branches(jetsym.jrm)
    assert {"PFCands_pt", "PFCands_puppiWeight", "FatJetPFCands_jetIdx", "FatJet_eta"} <= jrm_branches
    assert trace_branches(jetsym.images) - jrm_branches == {"PFCands_charge"}


def test_typetracer_result_has_the_eager_type(path):
    events = open_nanoevents(path, mode="eager")
    traced = jetsym.constituents(ak.Array(events.layout.to_typetracer(forget_length=True)), "FatJet")
    assert traced.type.content == jetsym.constituents(events, "FatJet").type.content


@pytest.mark.parametrize("selection", [slice(7, 19), slice(0, 0), np.arange(40) % 3 == 0, [30, 2, 2, 11]])
def test_event_selection_commutes_with_constituents(events, selection):
    assert_same_particles(jetsym.constituents(events[selection], "FatJet"), FATJET_PARTICLES[selection], ALL_FIELDS)


def test_masked_events_and_jets_stay_none(events):
    mask = np.arange(40) % 2 == 0
    assert_same_particles(jetsym.constituents(ak.mask(events, mask), "FatJet"), ak.mask(FATJET_PARTICLES, mask))
    events["FatJet"] = ak.pad_none(events.FatJet, 3)
    assert_same_particles(jetsym.constituents(events, "FatJet"), ak.pad_none(FATJET_PARTICLES, 3))


@given(seed=st.integers(0, 10**6), kept_fraction=st.floats(0, 1), scale=st.floats(0.6, 1.6))
def test_filtered_sorted_and_recalibrated_jets_keep_their_particles(path, seed, kept_fraction, scale):
    events, rng = open_nanoevents(path), np.random.default_rng(seed)
    random_values = ak.unflatten(rng.random(ak.sum(ak.num(FATJET_PARTICLES))), ak.num(FATJET_PARTICLES))
    order = ak.argsort(random_values)
    jet_indices = order[random_values[order] < kept_fraction]
    jets = events.FatJet[jet_indices]
    events["FatJet"] = ak.with_field(jets, jets.pt * scale, "pt")
    assert_same_particles(jetsym.constituents(events, "FatJet"), FATJET_PARTICLES[jet_indices])


def test_filtered_candidates_raise(events):
    events["PFCands"] = events.PFCands[events.PFCands.pt > 2]
    with pytest.raises(ValueError, match="particles were filtered"):
        jetsym.constituents(events, "FatJet")


def test_sorted_candidates_raise(events):
    events["PFCands"] = events.PFCands[ak.argsort(events.PFCands.pt)]
    with pytest.raises(ValueError, match="--no-closure"):
        jetsym.constituents(events, "FatJet")


def test_result_is_picklable(events):
    assert_same(pickle.loads(pickle.dumps(jetsym.constituents(events, "FatJet"))).mass, FATJET_PARTICLES.mass)


def test_invalid_arguments_raise_with_the_remedy(events):
    with pytest.raises(ValueError, match=r"'Fatjet'.*Available: FatJet, GenJetAK8, Jet"):
        jetsym.constituents(events, "Fatjet")
    with pytest.raises(ValueError, match="Pass the events themselves"):
        jetsym.constituents(events.FatJet)
