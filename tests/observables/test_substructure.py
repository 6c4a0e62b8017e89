"""Grooming, subjets, the Lund plane and the substructure fields, against FastJet and stored values."""

import awkward as ak
import fastjet
import numpy as np
import pytest
import uproot
import vector
from fastjet_reference import (
    cluster_jet,
    cluster_jets,
    compute_correlator,
    convert_to_pseudojets,
    find_primary_splittings,
)
from reference import create_jet, generate_random_jets, stack_fields, wrap_angle

import coffea_jetsym as jetsym

RADIUS = 0.8
JETS = ak.concatenate(
    [generate_random_jets([4, 5, 15, 16, 17, 33, 60, 130], seed=7), generate_random_jets([40], seed=8, width=1.2)]
)
SMALL_JETS = generate_random_jets([1, 2, 3, 9, 18], seed=9)


def compute_field(name, jets=JETS):
    return ak.to_numpy(jetsym.Features(name)(jets, radius=RADIUS)[name])


def assert_close(actual, expected, rtol=1e-5, atol=0):
    np.testing.assert_allclose(ak.to_numpy(ak.ravel(actual)), ak.to_numpy(ak.ravel(expected)), rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("suffix", "z_cut", "beta"), [("", 0.1, 0), ("_z0p3", 0.3, 0), ("_z0p4_b2", 0.4, 2), ("_z0p02_bm1", 0.02, -1)]
)
def test_soft_drop_matches_fastjet(suffix, z_cut, beta):
    expected = cluster_jets(JETS, "ca").exclusive_jets_softdrop_grooming(symmetry_cut=z_cut, beta=beta, R0=RADIUS)
    groomed = jetsym.apply_soft_drop(JETS, z_cut=z_cut, beta=beta, radius=RADIUS)
    assert ak.num(groomed).tolist() == ak.num(expected.constituents).tolist()
    assert_close(ak.sort(groomed.px), ak.sort(expected.constituents.px), rtol=1e-10)
    assert_close(compute_field(f"invariant_mass_sd{suffix}"), expected.msoftdrop, atol=1e-5)
    has_splitting = ak.num(groomed) > 1
    assert_close(compute_field(f"zg_sd{suffix}"), np.where(has_splitting, expected.symmetrysoftdrop, np.nan))
    assert_close(compute_field(f"rg_sd{suffix}"), np.where(has_splitting, expected.deltaRsoftdrop, np.nan))
    expected_counts = [
        sum(b.pt() / (a.pt() + b.pt()) > z_cut * (a.delta_R(b) / RADIUS) ** beta for _, a, b in splittings)
        for splittings in map(find_primary_splittings, JETS)
    ]
    assert compute_field(f"multiplicity_isd{suffix}").tolist() == expected_counts


@pytest.mark.parametrize(("subjet_radius", "pt_fraction"), [(0.2, 0.05), (0.05, 0.02), (0.1, 0.9), (5, 1)])
def test_trimming_matches_fastjet(subjet_radius, pt_fraction):
    indexed = ak.with_field(JETS, ak.local_index(JETS), "index")
    groomed = jetsym.apply_trimming(indexed, subjet_radius=subjet_radius, pt_fraction=pt_fraction)
    definition = fastjet.JetDefinition(fastjet.kt_algorithm, subjet_radius)
    trimmer = fastjet.Filter(definition, fastjet.SelectorPtFractionMin(pt_fraction * (1 - 1e-12)))
    for jet, indices in zip(JETS, groomed["index"].tolist(), strict=True):
        trimmed = trimmer(cluster_jet(jet, "ca")[0])
        assert indices == sorted(particle.user_index() for particle in trimmed.constituents())


def assert_subjets_match(actual, expected):
    assert len(actual) == len(expected)
    for subjet, pseudojet in zip(actual.tolist(), fastjet.sorted_by_pt(expected), strict=True):
        momentum = {"pt": pseudojet.pt(), "eta": pseudojet.eta(), "phi": pseudojet.phi_std(), "mass": pseudojet.m()}
        assert subjet == pytest.approx(momentum, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("n", [1, 2, 7])
@pytest.mark.parametrize("algorithm", ["kt", "ca"])
def test_exclusive_subjets_match_fastjet(algorithm, n):
    jets = ak.concatenate([JETS, SMALL_JETS])
    for jet, subjets in zip(jets, jetsym.find_subjets(jets, n=n, algorithm=algorithm), strict=True):
        assert_subjets_match(subjets, cluster_jet(jet, algorithm)[0].exclusive_subjets_up_to(n))


@pytest.mark.parametrize("z_cut", [0.1, 0.45])
def test_soft_drop_subjets_match_fastjet(z_cut):
    jets = ak.concatenate([JETS, SMALL_JETS])
    for jet, subjets in zip(jets, jetsym.find_subjets(jets, algorithm="soft_drop", z_cut=z_cut), strict=True):
        splittings = find_primary_splittings(jet)
        passing = [[a, b] for _, a, b in splittings if b.pt() > z_cut * (a.pt() + b.pt())]
        last_particle = [splittings[-1][1]] if splittings else convert_to_pseudojets(jet)
        assert_subjets_match(subjets, passing[0] if passing else last_particle)


def test_lund_plane_matches_fastjet():
    actual, expected = jetsym.compute_lund_plane(JETS), cluster_jets(JETS, "ca").exclusive_jets_lund_declusterings(1)
    assert ak.num(actual).tolist() == ak.num(expected[:, 0]).tolist()
    assert_close(actual.delta, expected.Delta)
    assert_close(actual.kt, expected.kt)
    pairs, harder, softer = zip(*(splitting for jet in JETS for splitting in find_primary_splittings(jet)), strict=True)
    parts = list(zip(harder, softer, strict=True))
    assert_close(actual.mass, [pair.m() for pair in pairs])
    assert_close(actual.z, [b.pt() / (a.pt() + b.pt()) for a, b in parts])
    assert_close(actual.psi, [np.arctan2(b.rap() - a.rap(), a.delta_phi_to(b)) for a, b in parts])


@pytest.mark.parametrize(("label", "beta"), [("0p5", 0.5), ("1", 1), ("1p3", 1.3), ("2", 2)])
def test_correlator_ratios_match_fastjet(label, beta):
    jets = JETS[ak.num(JETS) < 100]
    sequence = cluster_jets(jets, "ca")
    for name in ("c2", "d2", "m2", "n2"):
        assert_close(
            compute_field(f"{name}_b{label}", jets), sequence.exclusive_jets_energy_correlator(func=name, beta=beta)
        )
    expected = sequence.exclusive_jets_energy_correlator(func="nseries", npoint=3, beta=beta)
    assert_close(compute_field(f"n3_b{label}", jets), expected)


def test_correlators_match_brute_force():
    definitions = {"ecf2": (2, 1), "ecf3": (3, 3), "ecf4": (4, 6)}
    definitions |= {f"ecf{n}_v{v}": (n, v) for n, count in ((3, 2), (4, 5)) for v in range(1, count + 1)}
    actual = jetsym.Features([f"{name}_b{beta}" for name in definitions for beta in (1, 3)])(SMALL_JETS)
    expected = [
        [compute_correlator(jet, *definition, beta) for definition in definitions.values() for beta in (1, 3)]
        for jet in SMALL_JETS
    ]
    np.testing.assert_allclose(stack_fields(actual), expected, rtol=3e-5)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_splitting_scales_match_fastjet(n):
    assert_close(compute_field(f"split{n}{n + 1}"), 10 * np.sqrt(cluster_jets(JETS, "kt").exclusive_dmerge(n)))


def test_shapes_match_brute_force():
    features = jetsym.Features(
        "invariant_mass angularity_k1_b0p5 angularity_k0p7_b1p5 angularity_k0_b0 angularity_k1_b1_wta "
        "jet_charge_k0p3 pull_y pull_phi pull_magnitude"
    )
    for jet, actual in zip(JETS, stack_fields(features(JETS, radius=RADIUS)), strict=True):
        particles, z = convert_to_pseudojets(jet), ak.to_numpy(jet.pt) / ak.sum(jet.pt)
        (axis,), (winner,) = cluster_jet(jet, "ca"), cluster_jet(jet, "ca", scheme=fastjet.WTA_pt_scheme)
        r = np.array(
            [particle.rap() - axis.rap() + 1j * wrap_angle(particle.phi() - axis.phi()) for particle in particles]
        )
        pull = z @ (abs(r) * r)
        expected = [
            axis.m(),
            z @ (abs(r) / RADIUS) ** 0.5,
            z**0.7 @ (abs(r) / RADIUS) ** 1.5,
            len(z),
            z @ [particle.delta_R(winner) / RADIUS for particle in particles],
            z**0.3 @ ak.to_numpy(jet.charge),
            *(pull.real, pull.imag, abs(pull)),
        ]
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


def test_jets_with_too_few_particles_give_documented_values():
    jets = ak.concatenate([create_jet([5], [1], [2]), create_jet([5, 5], [1, 1.5], [2, 2])])
    names = "invariant_mass_sd zg_sd rg_sd multiplicity_isd d2_b1 n3_b1 ecf3_b1 split12 split23 tau21_cms tau32_wta"
    nan, mass = np.nan, 10 * np.sinh(0.25)
    expected = [[0, nan, nan, 0, nan, nan, 0, 0, 0, nan, nan], [mass, 0.5, 0.5, 1, 0, nan, 0, 2.5, 0, 0, nan]]
    np.testing.assert_allclose(stack_fields(jetsym.Features(names)(jets, radius=RADIUS)), expected, rtol=1e-6)


def compute_median_difference(actual, stored):
    actual, stored = ak.to_numpy(ak.ravel(actual)), ak.to_numpy(ak.ravel(stored))
    is_comparable = (stored > 0) & ~np.isnan(actual)
    assert is_comparable.sum() >= 3
    return np.median(abs(actual[is_comparable] / stored[is_comparable] - 1))


@pytest.mark.parametrize(("name", "tolerance"), [("nano_tt_v15.root", 4e-4), ("pfnano.root", 1.5e-3)])
def test_values_match_stored_cms_branches(name, tolerance, public_file):
    events = uproot.open(public_file(name))["Events"].arrays(filter_name=["*FatJet*", "*PFCand*", "*SubJet*"])
    values = jetsym.Features("n2_b1_sd n3_b1_sd invariant_mass_sd tau21_cms")(jetsym.constituents(events, "FatJet"))
    assert compute_median_difference(values.n2_b1_sd, events.FatJet_n2b1) < tolerance
    assert compute_median_difference(values.n3_b1_sd, events.FatJet_n3b1) < tolerance
    assert compute_median_difference(values.tau21_cms, events.FatJet_tau2 / events.FatJet_tau1) < 3e-3
    momenta = {field: events[f"SubJet_{field}"] for field in ("pt", "eta", "phi", "mass")}
    subjets = ak.zip(momenta, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)
    subjets = subjets * (1 - ak.values_astype(events.SubJet_rawFactor, np.float64))
    has_pair = (events.FatJet_subJetIdx1 >= 0) & (events.FatJet_subJetIdx2 >= 0)
    pairs = subjets[events.FatJet_subJetIdx1[has_pair]] + subjets[events.FatJet_subJetIdx2[has_pair]]
    assert compute_median_difference(values.invariant_mass_sd[has_pair], pairs.mass) < 2e-3


def test_soft_drop_mass_matches_stored_jetclass_branch(public_file):
    events = uproot.open(public_file("jetclass/test/WToQQ_120.root"))["tree"].arrays()
    values = jetsym.Features("invariant_mass_sd")(jetsym.constituents(events))
    assert compute_median_difference(values.invariant_mass_sd, events.jet_sdmass) < 1e-3


def test_values_match_stored_atlas_branches(public_file):
    events = uproot.open(public_file("atlas_top.root")).values()[0].arrays()
    values = jetsym.Features("c2_b1 d2_b1 split12 split23 tau21_wta tau32_wta")(jetsym.constituents(events))
    stored = {
        "c2_b1": events.fjet_C2,
        "d2_b1": events.fjet_D2,
        "split12": events.fjet_Split12 * 1000,  # this file stores the splitting scales in TeV
        "split23": events.fjet_Split23 * 1000,
        "tau21_wta": events.fjet_Tau2_wta / events.fjet_Tau1_wta,
        "tau32_wta": events.fjet_Tau3_wta / events.fjet_Tau2_wta,
    }
    for name, expected in stored.items():
        assert compute_median_difference(values[name], expected) < 4e-7, name
