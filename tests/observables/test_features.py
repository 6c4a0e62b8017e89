import pickle

import awkward as ak
import numpy as np
import pytest
import vector
from hypothesis import given
from hypothesis import strategies as st
from reference import centre_jet, read_sample_jets, stack_fields

import coffea_jetsym as jetsym
from coffea_jetsym.observables.jrm import JRM
from coffea_jetsym.observables.registry import FEATURE_SETS, get_specs, parse_field_name

JETS = read_sample_jets(20)


@pytest.mark.parametrize("size", [15, 30, 297, 312, 327])
def test_paper_sets_have_expected_size_and_irc_safety(size):
    features = jetsym.Features([f"paper{size}"])
    assert len(features.fields) == size
    assert features.irc_safe == (size in (15, 297, 312))


def test_field_names_round_trip():
    assert all(
        parse_field_name(name) == spec for set_name in FEATURE_SETS for name, spec in get_specs(set_name).items()
    )
    names = [
        "jrm2_k0_b2_emd_edge_norot_theta",
        "tau3_b1_onepass_y",
        "image_pt_px9_w0p5",
        "isotropy9",
        "tau2_b1_over_tau1_b1",
    ]
    assert [parse_field_name(name).name for name in names] == names


@given(st.floats(0, 1e20), st.floats(1e-20, 1e20))
def test_float_parameters_round_trip_through_names(kappa, beta):
    assert parse_field_name(JRM(2, kappa, beta).name) == JRM(2, kappa, beta)


def test_features_match_individual_functions():
    names = ["tau3_b1", "efp_n4_d5_k9_b0p5", "jrm4_k1_b2", "tau1_b2"]
    subset = jetsym.Features([*names, "tau3_b1"])(JETS, radius=0.4)
    full_results = jetsym.jrm(JETS, radius=0.4), jetsym.nsubjettiness(JETS, radius=0.4), jetsym.efp(JETS)
    assert subset.fields == names
    for name in names:
        np.testing.assert_allclose(
            subset[name], next(result[name] for result in full_results if name in result.fields), rtol=1e-5
        )


def test_particle_selection_matches_explicit_mask():
    selected = jetsym.Features("jrm", min_pt=2, charged_only=True)
    masked_jets = JETS[(JETS.pt >= 2) & (JETS.charge != 0)]
    np.testing.assert_array_equal(
        stack_fields(selected(JETS, radius=0.4)), stack_fields(jetsym.jrm(masked_jets, radius=0.4))
    )
    assert not jetsym.Features("efp", min_pt=2).irc_safe


def test_features_are_frozen_and_serialisable():
    features = jetsym.Features(["jrm", "tau3_b1"], min_pt=1.0)
    assert jetsym.Features.model_validate_json(features.model_dump_json()) == features
    assert {pickle.loads(pickle.dumps(features)), jetsym.Features("jrm, tau3_b1", min_pt=1)} == {features}
    with pytest.raises(jetsym.JetsymError, match="frozen"):
        features.min_pt = 2


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["jrms"], "Sets: jrm, nsub"),
        ([], "names is empty"),
        (["tau0_b1"], "n must be"),
        (["efp_n3_d4_k3_b2"], "no EFP label"),
    ],
)
def test_invalid_names_raise(names, message):
    with pytest.raises(jetsym.JetsymError, match=message):
        jetsym.Features(names)


def test_basics_match_awkward_reductions():
    basics, abs_pdg_id = jetsym.basics(JETS), abs(JETS.pdgId)
    massless = vector.zip({name: ak.values_astype(JETS[name], float) for name in ("pt", "eta", "phi")} | {"mass": 0.0})
    sum_pt = ak.sum(JETS.pt, axis=1)
    expected = {
        "n_particles": ak.num(JETS),
        "sum_pt": sum_pt,
        "sum_mass": ak.sum(massless, axis=1).mass,
        "pt_dispersion": np.sqrt(ak.sum(JETS.pt**2, axis=1)) / sum_pt,
        "mean_radius": [z @ abs(points) for z, points in map(centre_jet, JETS)],
    }
    groups = {
        "charged": JETS.charge != 0,
        "photons": abs_pdg_id == 22,
        "electrons": abs_pdg_id == 11,
        "muons": abs_pdg_id == 13,
        "charged_hadrons": (abs_pdg_id > 100) & (JETS.charge != 0),
        "neutral_hadrons": (abs_pdg_id > 100) & (JETS.charge == 0),
    }
    for name, mask in groups.items():
        expected[f"n_{name}"] = ak.sum(mask, axis=1)
        expected[f"{name.removesuffix('s')}_fraction"] = ak.sum(JETS.pt[mask], axis=1) / sum_pt
    assert basics.fields == list(expected)
    np.testing.assert_allclose(stack_fields(basics), stack_fields(ak.Array(expected)), rtol=1e-5)


def test_basics_omit_fields_without_inputs():
    kinematics_only = JETS[["pt", "eta", "phi"]]
    assert jetsym.basics(kinematics_only).fields == [
        "n_particles",
        "sum_pt",
        "sum_mass",
        "pt_dispersion",
        "mean_radius",
    ]
    with pytest.raises(ValueError, match="charge or pdgId"):
        jetsym.Features("basic").resolve_fields(JETS)(kinematics_only)


def test_forward_calorimeter_candidates_are_neutral():
    basics = jetsym.basics(ak.zip({"pt": [[1.0, 1, 1]], "eta": 3.0, "phi": 0.0, "pdgId": [[1, 2, -211]]}))[0]
    assert (basics.n_charged, basics.n_photons, basics.n_neutral_hadrons) == (1, 1, 1)
