"""Compare results on public files with the values that the experiments' software stored in them."""

import re

import awkward as ak
import numpy as np
import pytest
import uproot
from ntuple_files import compute_four_momenta, compute_jet_sums
from run_helpers import FIELD, assert_same, compute_expected_field, open_nanoevents, read_output, run_features

import coffea_jetsym as jetsym


@pytest.fixture(scope="module")
def pfnano(public_file):
    return open_nanoevents(public_file("pfnano.root"))


@pytest.mark.parametrize(("name", "unlinked_count"), [("FatJet", 0), ("Jet", 0), ("GenJetAK8", 0), ("GenJet", 17)])
def test_pfnano_particles_sum_to_the_raw_jets(pfnano, name, unlinked_count):
    particles, jets = jetsym.constituents(pfnano, name), pfnano[name]
    is_linked = ak.num(particles, axis=2) > 0
    assert ak.sum(~is_linked) == unlinked_count
    raw_pt = jets.pt * (1 - jets.rawFactor) if "rawFactor" in jets.fields else jets.pt
    assert_same(compute_jet_sums(particles[is_linked]).pt, raw_pt[is_linked], rtol=3e-3)


def test_pfnano_without_soft_links_raises(pfnano):
    links = pfnano.FatJetPFCands
    incomplete_events = ak.with_field(pfnano, links[pfnano.PFCands.pt[links.pFCandsIdx] > 1], "FatJetPFCands")
    with pytest.raises(jetsym.JetsymError, match="links are incomplete"):
        jetsym.constituents(incomplete_events, "FatJet")


@pytest.mark.parametrize(
    ("name", "jets"), [("atlas_top.root", "jet"), ("jetclass/test/TTBar_120.root", "jet"), ("delphes.root", "Jet")]
)
def test_no_intact_jet_is_nan(public_file, tmp_path, name, jets):
    assert run_features(public_file(name), tmp_path, "n_particles", jets=jets)["nan_jets"] == 0


def test_pfnano_reversed_jets_keep_their_particles(pfnano):
    reversed_events = ak.with_field(pfnano, pfnano.GenJet[:, ::-1], "GenJet")
    assert_same(jetsym.constituents(reversed_events, "GenJet").pt, jetsym.constituents(pfnano, "GenJet").pt[:, ::-1])


def test_nanoaod_v15_particle_count_equals_stored_count(public_file):
    events = open_nanoevents(public_file("nano_tt_v15.root"))
    counts = ak.num(jetsym.constituents(events, "FatJet"), axis=2)
    assert ak.sum(counts == 0) == 2
    assert ak.all((counts == events.FatJet.nConstituents) | (counts == 0))


def test_jetclass_particle_count_equals_stored_count(public_file, tmp_path):
    path = public_file("JetClassII_example.root")
    run_features(path, tmp_path, "n_particles,n_photons")
    stored, written = read_output(path), read_output(tmp_path / "JetClassII_example.features.root")
    assert written.jet_n_particles.tolist() == stored.jet_nparticles.tolist()
    assert written.jet_n_photons.tolist() == ak.sum(stored.part_isPhoton, axis=1).tolist()


@pytest.mark.parametrize("name", ["JetPUPPIAK8", "GenJetAK8"])
def test_delphes_run_matches_nanoevents(public_file, tmp_path, name):
    path = public_file("events_delphes_example.root")
    events = open_nanoevents(path, "DelphesSchema", "Delphes")
    particles = jetsym.constituents(events, name)
    assert_same(compute_jet_sums(particles).pt, events[name].PT)
    run_features(path, tmp_path, jets=name)
    assert_same(
        read_output(tmp_path / "events_delphes_example.features.root", f"{name}_{FIELD}"),
        compute_expected_field(particles, 0.8),
    )


@pytest.mark.parametrize("name", ["Jet", "JetAK8", "JetAK15"])
def test_delphes_jets_with_missing_particles_raise(public_file, tmp_path, name):
    with pytest.raises(ValueError, match="not in the file"):
        run_features(public_file("events_delphes_example.root"), tmp_path, jets=name)


@pytest.mark.parametrize(("name", "empty_count"), [("FatJet", 0), ("Jet", 2), ("GenJetAK8", 0), ("GenJet", 0)])
def test_reclustered_particles_equal_the_linked_ones(public_file, name, empty_count):
    events = uproot.open(public_file("pfnano.root"))["Events"].arrays(filter_name=["*Cands_*", "*Jet_*", "*AK8_*"])
    unlinked_events = events[[field for field in events.fields if not re.match(r"\w*Jet\w*Cands", field)]]
    linked, reclustered = (ak.sort(jetsym.constituents(item, name).pt, axis=2) for item in (events, unlinked_events))
    assert ak.sum(ak.num(reclustered, axis=2) == 0) == empty_count  # this file has no PFCands_fromPV
    mask = (ak.num(linked, axis=2) > 0) & (ak.num(reclustered, axis=2) > 0)
    assert reclustered[mask].tolist() == linked[mask].tolist()


def test_reclustered_particle_count_equals_stored_count(public_file, tmp_path):
    path = public_file("pfnano_skim.root")
    run_features(path, tmp_path, "n_particles", jets="Jet")
    expected = uproot.open(path)["Events"]["Jet_nConstituents"].array()
    assert read_output(tmp_path / "pfnano_skim.features.root", "Jet_n_particles").tolist() == expected.tolist()


def test_old_pfnano_particles_sum_to_the_raw_jets(public_file):
    events = open_nanoevents(public_file("nano106X_on_mini106X_2017_mc_NANO.root"))
    sums = compute_jet_sums(jetsym.constituents(events))
    assert_same(sums.pt, events.FatJet.pt * (1 - events.FatJet.rawFactor), rtol=4e-3)


def test_edm4hep_particles_have_the_stored_momentum(public_file):
    tree = uproot.open(public_file("test_FCC_Winter2023.root"))["events"]
    events = tree.arrays(filter_name=["Jet.*", "Jet#2.*", "ReconstructedParticles.*"])
    particles = jetsym.constituents(events)
    for axis, values in zip("xyz", compute_four_momenta(particles), strict=False):
        assert_same(ak.sum(values, axis=2), events[f"Jet.momentum.{axis}"], atol=1e-4)


def test_lorentz_vector_members_are_branches(public_file, tmp_path):
    path = public_file("uproot-HZZ-objects.root")
    branches = {f"p{axis}": f"jetp4.fP.f{axis.upper()}" for axis in "xyz"}
    run_features(path, tmp_path, "sum_pt", radius=4, branches=branches, chunk_size=500)
    momenta = uproot.open(path)["events"]["jetp4"].array().fP
    actual = read_output(tmp_path / "uproot-HZZ-objects.features.root", "jet_sum_pt")
    mask = ak.num(momenta) > 0
    assert_same(actual[mask], ak.sum(np.hypot(momenta.fX, momenta.fY), axis=1)[mask])


def test_atlas_particles_reproduce_the_stored_correlation_functions(public_file):
    events = uproot.open(public_file("atlas_top.root"))["tree"].arrays(entry_stop=200)
    particles = jetsym.constituents(events)
    assert_same(ak.sum(particles.pt, axis=1), events.fjet_ECF1 * 1000, rtol=2e-4)  # stored in TeV
    _, _, pz, energy = compute_four_momenta(particles)
    table = ak.zip({"pt": particles.pt, "y": np.arctanh(pz / energy), "phi": particles.phi})
    first, second = ak.unzip(ak.combinations(table, 2))
    delta_r = np.hypot(first.y - second.y, (first.phi - second.phi + np.pi) % (2 * np.pi) - np.pi)
    assert_same(ak.sum(first.pt * second.pt * delta_r, axis=1), events.fjet_ECF2 * 1000**2, rtol=1e-3)


@pytest.mark.parametrize("name", ["Jet", "ParticleFlowJet08"])
def test_delphes_eflow_particles_reproduce_the_stored_jets(public_file, name):
    events = uproot.open(public_file("delphes.root"))["Delphes"].arrays(
        filter_name=[f"{name}.[PEMNC]*", "EFlow*.[fPEMC]*"]
    )
    particles = jetsym.constituents(events, name)
    assert_same(compute_jet_sums(particles).pt, events[f"{name}.PT"])
    assert ak.sum(particles.charge != 0, axis=2).tolist() == events[f"{name}.NCharged"].tolist()
    assert ak.sum(particles.charge == 0, axis=2).tolist() == events[f"{name}.NNeutrals"].tolist()
