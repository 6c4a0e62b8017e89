import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import create_jet, generate_random_jets, read_sample_jets, stack_fields, wrap_angle

import coffea_jetsym as jetsym
from coffea_jetsym.kernels import use_threads

FEATURES = jetsym.Features(
    "paper327,tau3_b1_wta,tau2_b2_onepass,jrm3_k1_b1_emd,jrm2_k1_b1_edge_norot,isotropy,mean_radius,"
    "c2_b1,m2_b0p5_trim_f0p001,multiplicity_isd,jrm2_k1_b1_sd,angularity_k1_b1,pull_magnitude,ecf3_v2_b1"
)
JETS = generate_random_jets([2, 5, 20, 70], seed=5)[["pt", "eta", "phi", "charge"]]


def compute_all_observables(jets):
    image = ak.to_numpy(jetsym.images(jets, radius=0.5, channels="pt", pixels=12))
    return np.concatenate([stack_fields(FEATURES(jets, radius=0.5)), image.reshape(len(jets), -1)], axis=1)


def assert_observables_unchanged(changed):
    np.testing.assert_allclose(compute_all_observables(changed), compute_all_observables(JETS), rtol=1e-4, atol=1e-7)


@given(st.floats(-7, 7), st.booleans())
def test_values_are_invariant_under_phi_rotation(angle, rewrap):
    assert_observables_unchanged(
        ak.with_field(JETS, wrap_angle(JETS.phi + angle) if rewrap else JETS.phi + angle, "phi")
    )


@given(st.floats(-5, 5))
def test_values_are_invariant_under_eta_shift(shift):
    assert_observables_unchanged(ak.with_field(JETS, JETS.eta + shift, "eta"))


@given(st.floats(1e-6, 1e6))
def test_values_are_invariant_under_pt_scaling(scale):
    assert_observables_unchanged(ak.with_field(JETS, JETS.pt * scale, "pt"))


def test_padding_values_are_ignored():
    padded = ak.pad_none(JETS, 80, clip=True)
    zeros = ak.fill_none(padded, ak.Record({"pt": 0.0, "eta": np.nan, "phi": np.inf, "charge": 1}))
    for jets in (padded, zeros, zeros[:, ::-1], ak.zip({name: padded[name] for name in padded.fields})):
        np.testing.assert_array_equal(compute_all_observables(jets), compute_all_observables(JETS))


@given(st.integers(0, 1000))
def test_particle_order_with_ties_gives_identical_values(seed):
    rng = np.random.default_rng(seed)
    pt, (eta, phi) = rng.integers(1, 4, 60), rng.integers(-3, 4, (2, 60)) * 0.087
    order = rng.permutation(60)
    values = compute_all_observables(create_jet(pt, eta, phi))
    assert np.isfinite(values).all()
    np.testing.assert_array_equal(compute_all_observables(create_jet(pt[order], eta[order], phi[order])), values)


@given(st.floats(0.01, 0.99))
def test_only_irc_safe_fields_are_invariant_under_collinear_splits_and_soft_particles(fraction):
    features = jetsym.Features("paper327,jrm3_k1_b1_emd,isotropy,basic").resolve_fields(JETS[["pt", "eta", "phi"]])
    pt, eta, phi = (np.asarray(JETS[2][name]) for name in ("pt", "eta", "phi"))
    # Every particle is split, so that every unsafe field changes by more than the tolerance.
    changed = create_jet([*pt * fraction, *pt * (1 - fraction), 1e-12], [*eta, *eta, 1.5], [*phi, *phi, 2.9])
    is_unchanged = np.isclose(
        *(stack_fields(features(jet, radius=0.5))[0] for jet in (changed, JETS[2:3])), rtol=1e-3, atol=1e-7
    )
    is_irc_safe = np.array([spec.irc_safe for spec in features.specs.values()])
    assert is_unchanged[is_irc_safe].all()
    assert not is_unchanged[~is_irc_safe].any()


def test_jet_order_chunking_and_threads_give_identical_values():
    jets, features = read_sample_jets(3000), jetsym.Features("paper327,basic,standard,jrm_sd,n3_b1_trim")
    try:
        use_threads(3)
        threaded = stack_fields(features(jets, radius=0.4))
        use_threads(1)
        chunked = np.concatenate(
            [stack_fields(features(jets[start:stop], radius=0.4)) for start, stop in ((0, 1), (1, 700), (700, 3000))]
        )
    finally:
        use_threads(None)
    np.testing.assert_array_equal(threaded, chunked)
    np.testing.assert_array_equal(stack_fields(features(jets[::-1], radius=0.4))[::-1], chunked)


@pytest.mark.parametrize(
    "invalid_jet",
    [
        create_jet([], [], []),
        create_jet([0, 0], [0, 1], [0, 1]),
        create_jet([5, -1], [0, 0.1], [0, 0]),
        create_jet([5, np.nan], [0, 0.1], [0, 0]),
        create_jet([5, np.inf], [0, 0.1], [0, 0]),
        create_jet([5, 1], [0, np.nan], [0, 0]),
        create_jet([5, 1], [0, -999], [0, 0]),
        create_jet([5, 1], [0, 0.1], [0, -np.inf]),
    ],
)
def test_invalid_jet_is_nan_and_does_not_affect_other_jets(invalid_jet):
    valid_jets = JETS[["pt", "eta", "phi"]]
    values = compute_all_observables(ak.concatenate([valid_jets[:2], invalid_jet, valid_jets[2:]]))
    assert np.isnan(values[2]).all()
    np.testing.assert_array_equal(np.delete(values, 2, axis=0), compute_all_observables(valid_jets))
    assert np.isnan(compute_all_observables(invalid_jet)).all()
