import itertools

import awkward as ak
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import create_jet, generate_random_jets, read_sample_jets, stack_fields

import coffea_jetsym as jetsym

PAPER_PARAMETERS = list(itertools.product((2, 3, 4, 6, 8), (0.5, 1), (0.5, 1, 2)))


def test_default_fields_match_paper():
    result = jetsym.jrm(read_sample_jets(2), radius=0.4)
    assert result.fields == [f"jrm{n}_k{k:g}_b{b:g}".replace(".", "p") for n, k, b in PAPER_PARAMETERS]
    assert stack_fields(result).dtype == np.float32


@pytest.mark.parametrize("jets", [read_sample_jets(6), generate_random_jets([1, 2, 2, 3, 10])], ids=["sample", "small"])
def test_jrm_matches_brute_force_minimum(jets):
    expected = [[reference.compute_jrm(jet, 0.4, *options) for options in PAPER_PARAMETERS] for jet in jets]
    np.testing.assert_allclose(stack_fields(jetsym.jrm(jets, radius=0.4)), expected, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("count", [300, 2000])
def test_large_jets_match_brute_force(count):
    jets = generate_random_jets([count])
    expected = [reference.compute_jrm(jets[0], 0.8, 3, 0.5, beta) for beta in (0.5, 1, 2)]
    np.testing.assert_allclose(stack_fields(jetsym.jrm(jets, radius=0.8, n=3, kappa=0.5))[0], expected, rtol=1e-4)


@given(
    st.integers(2, 30),
    st.integers(1, 12),
    st.sampled_from([0, 0.3, 1, 2.5]),
    st.sampled_from([0.1, 0.3, 0.75, 1.5, 2.5, 6]),
    st.sampled_from(["mean", "edge"]),
)
def test_random_parameters_match_brute_force(count, n, kappa, beta, ring):
    jets = generate_random_jets([count], seed=count + n)
    result = stack_fields(jetsym.jrm(jets, radius=0.5, n=n, kappa=kappa, beta=beta, ring=ring))
    np.testing.assert_allclose(
        result, reference.compute_jrm(jets[0], 0.5, n, kappa, beta, ring=ring), rtol=1e-4, atol=1e-7
    )


@pytest.mark.parametrize(("measure", "tolerance"), [("nearest", 1e-4), ("emd", 1e-3)])
def test_many_narrow_minima_match_brute_force(measure, tolerance):
    """Every particle is almost on the ring and adds a cusp, so no interval can be pruned early."""
    rng = np.random.default_rng(1)
    half = 0.3 * rng.normal(1, 1e-4, 150) * np.exp(2j * np.pi * (np.arange(150) + rng.uniform(0, 0.1, 150)) / 300)
    points = np.concatenate([half, -half])
    jet = create_jet(np.ones(300), points.real, points.imag)
    result = stack_fields(jetsym.jrm(jet, radius=0.4, n=2, kappa=1, beta=0.5, measure=measure))
    # The jet is symmetric under a rotation by π, so both measures have the same value.
    np.testing.assert_allclose(result, reference.compute_jrm(jet[0], 0.4, 2, 1, 0.5), rtol=tolerance)


@pytest.mark.parametrize("n", [2, 4, 6, 8])
@pytest.mark.parametrize("measure", ["nearest", "emd"])
def test_symmetric_jet_equals_its_reference_jet(n, measure):
    points = 0.25 * np.exp(1j * (0.321 + 2 * np.pi * np.arange(n) / n))
    jet = create_jet(np.full(n, 50), points.real - 1, points.imag + 2)
    assert stack_fields(jetsym.jrm(jet, radius=0.4, n=n, measure=measure)).max() < 5e-4
    fitted = jetsym.reference_jet(jet, radius=0.4, n=n, measure=measure)
    np.testing.assert_allclose(stack_fields(fitted)[0], [0.25] + [0.321] * 6, atol=1e-5)


@pytest.mark.parametrize(("measure", "suffix"), [("nearest", ""), ("emd", "_emd")])
def test_value_is_independent_of_other_requested_fields(measure, suffix):
    jets = read_sample_jets(50)
    all_fields = jetsym.jrm(jets, radius=0.4, kappa=(0, 0.5, 1), beta=(0.5, 0.7, 1, 2), measure=measure)
    for name in (stem + suffix for stem in ("jrm2_k0p5_b0p5", "jrm3_k1_b1", "jrm8_k1_b2", "jrm4_k0_b0p7")):
        assert jetsym.Features([name])(jets, radius=0.4)[name].tolist() == all_fields[name].tolist()


@pytest.mark.parametrize("measure", ["nearest", "emd"])
def test_unrotated_jrm_equals_cost_at_zero_angle(measure):
    jets = read_sample_jets(4)
    expected = [
        [reference.compute_ring_costs(jet, 0.4, *options, [0], measure)[0] for options in PAPER_PARAMETERS]
        for jet in jets
    ]
    np.testing.assert_allclose(
        stack_fields(jetsym.jrm(jets, radius=0.4, rotate=False, measure=measure)), expected, rtol=2e-5
    )


@pytest.mark.parametrize("measure", ["nearest", "emd"])
def test_cost_at_reference_angle_equals_jrm(measure):
    jets = read_sample_jets(4)
    angles = stack_fields(jetsym.reference_jet(jets, radius=0.4, measure=measure))[:, 1:]
    costs = [
        [
            reference.compute_ring_costs(jet, 0.4, *options, [theta], measure)[0]
            for options, theta in zip(PAPER_PARAMETERS, jet_angles, strict=True)
        ]
        for jet, jet_angles in zip(jets, angles, strict=True)
    ]
    np.testing.assert_allclose(stack_fields(jetsym.jrm(jets, radius=0.4, measure=measure)), costs, rtol=2e-5)


@pytest.mark.parametrize(
    ("count", "n", "kappa", "beta"),
    [(1, 2, 1, 1), (2, 3, 1, 0.5), (10, 8, 0.5, 0.5), (40, 4, 1, 2), (40, 20, 0, 1), (25, 3, 1, 3), (300, 6, 0.5, 1)],
)
def test_emd_matches_pot(count, n, kappa, beta):
    jets = generate_random_jets([count], seed=n)
    result = stack_fields(jetsym.jrm(jets, radius=0.5, n=n, kappa=kappa, beta=beta, measure="emd"))
    expected = reference.compute_jrm(jets[0], 0.5, n, kappa, beta, steps=48, rounds=3, measure="emd")
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-6)


def test_default_emd_fields_match_pot():
    jets = read_sample_jets(2)
    expected = [
        [reference.compute_jrm(jet, 0.4, *options, steps=24, rounds=3, measure="emd") for options in PAPER_PARAMETERS]
        for jet in jets
    ]
    np.testing.assert_allclose(stack_fields(jetsym.jrm(jets, radius=0.4, measure="emd")), expected, rtol=1e-3)


def test_emd_is_independent_of_other_jets():
    jets = generate_random_jets([40, 1, 130, 2, 17])
    expected = [stack_fields(jetsym.jrm(jets[index : index + 1], radius=0.4, measure="emd"))[0] for index in range(5)]
    np.testing.assert_array_equal(stack_fields(jetsym.jrm(jets, radius=0.4, measure="emd")), expected)


def test_emd_of_large_jet_matches_pot():
    jets = generate_random_jets([2000])
    result = stack_fields(jetsym.jrm(jets, radius=0.5, n=4, kappa=1, beta=1, measure="emd"))
    np.testing.assert_allclose(
        result, reference.compute_jrm(jets[0], 0.5, 4, 1, 1, steps=12, rounds=2, measure="emd"), rtol=1e-3
    )


def test_emd_is_never_below_nearest():
    jets = read_sample_jets(100)
    assert (
        stack_fields(jetsym.jrm(jets, radius=0.4, measure="emd"))
        >= stack_fields(jetsym.jrm(jets, radius=0.4)) * (1 - 1e-4)
    ).all()


@pytest.mark.parametrize("points", [1, 64, 100])
def test_isotropy_matches_pot(points):
    import ot

    jets = generate_random_jets([1, 2, 10, 300, 2000])
    steps = np.arange(points)
    disk = 0.6 * np.sqrt((steps + 0.5) / points) * np.exp(1j * steps * np.pi * (3 - 5**0.5))
    expected = [
        ot.emd2(z, np.full(points, 1 / points), abs(positions[:, None] - disk) / 0.6)
        for z, positions in map(reference.centre_jet, jets)
    ]
    np.testing.assert_allclose(ak.to_numpy(jetsym.isotropy(jets, radius=0.6, points=points)), expected, rtol=1e-4)


def test_isotropy_of_one_particle_is_the_mean_radius_of_a_disk():
    assert jetsym.isotropy(create_jet([5], [1], [2]), radius=0.8)[0] == pytest.approx(2 / 3, abs=1e-3)


def test_ratio_divides_fields_and_is_nan_for_zero_denominator():
    jets = generate_random_jets([1, 8])
    result = jetsym.Features(["jrm3_k1_b1_over_jrm2_k1_b1"])(jets, radius=0.4)
    operands = jetsym.jrm(jets, radius=0.4)[1]
    assert result.fields == ["jrm3_k1_b1_over_jrm2_k1_b1"]
    np.testing.assert_allclose(stack_fields(result)[:, 0], [np.nan, operands.jrm3_k1_b1 / operands.jrm2_k1_b1])
