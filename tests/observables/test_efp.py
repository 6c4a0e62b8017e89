import itertools

import awkward as ak
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import create_jet, generate_random_jets, stack_fields

import coffea_jetsym as jetsym
from coffea_jetsym.observables.graphs import canonicalise_graph, enumerate_connected_graphs

K4 = list(itertools.combinations(range(4), 2))


def assert_default_efps_match_einsum(jets):
    expected = [
        [reference.compute_efp(jet, graph, beta) for beta in (0.5, 1, 2) for graph in enumerate_connected_graphs(5)]
        for jet in jets
    ]
    assert np.shape(expected) == (len(jets), 162)
    np.testing.assert_allclose(stack_fields(jetsym.efp(jets)), expected, rtol=1e-5, atol=1e-25)


def test_default_efps_match_einsum():
    assert_default_efps_match_einsum(generate_random_jets([1, 2, 3, 10, 16, 17, 45, 150]))


def test_efps_with_wrapped_delta_phi_match_einsum():
    wide_jets = generate_random_jets([20, 40], width=1.5)
    assert all(np.ptp(reference.centre_jet(jet)[1].imag) > np.pi for jet in wide_jets)
    assert_default_efps_match_einsum(ak.concatenate([wide_jets[:1], generate_random_jets([30]), wide_jets[1:]]))


@pytest.mark.parametrize("prong_width", [0, 1e-8, 1e-6, 1e-5, 1e-4, 1e-2])
def test_efps_of_two_narrow_prongs_match_einsum(prong_width):
    """A triangle's value vanishes with `prong_width`, but the terms of its moment expansion do not."""
    rng = np.random.default_rng(0)
    eta, phi = rng.normal(np.repeat([[0.3, -0.2], [0.1, 0.7]], 10, axis=1), prong_width)
    assert_default_efps_match_einsum(create_jet(rng.uniform(1, 10, 20), eta, phi))


@pytest.mark.parametrize("hard_count", [1, 2])
def test_efps_of_hard_particles_among_very_soft_ones_match_einsum(hard_count):
    (jet,) = generate_random_jets([20])
    assert_default_efps_match_einsum(
        create_jet(jet.pt * np.where(np.arange(20) < hard_count, 1e10, 1), jet.eta, jet.phi)
    )


def test_efps_are_independent_of_other_jets():
    jets = ak.concatenate(
        [generate_random_jets([2, 130, 3]), generate_random_jets([20], width=1.5), generate_random_jets([17, 33])]
    )
    expected = [stack_fields(jetsym.efp(jets[index : index + 1]))[0] for index in range(len(jets))]
    np.testing.assert_array_equal(stack_fields(jetsym.efp(jets)), expected)


@pytest.mark.parametrize(("count", "beta"), [(300, 1), (2000, 1), (2000, 2)])
def test_large_jets_match_matrix_products(count, beta):
    jets, graphs = (
        generate_random_jets([count]),
        [[(0, 1)], [(0, 1), (1, 2), (2, 0)], [(0, 1), (0, 1), (1, 2), (2, 3), (3, 0)]],
    )
    z, points = reference.centre_jet(jets[0])
    angles = abs(points[:, None] - points) ** beta
    two_edge_paths = angles * z @ angles
    expected = [
        z @ matrix @ z for matrix in (angles, angles * two_edge_paths, two_edge_paths * (angles**2 * z @ angles))
    ]
    np.testing.assert_allclose(stack_fields(jetsym.efp(jets, graphs=graphs, beta=beta))[0], expected, rtol=1e-5)


def test_connected_multigraph_counts_match_known_sequence():
    assert np.bincount([len(graph) for graph in enumerate_connected_graphs(7)]).tolist() == [
        1,
        1,
        2,
        5,
        12,
        33,
        103,
        333,
    ]


@pytest.mark.parametrize("beta", [0.7, 2])
def test_degree_seven_matches_einsum(beta):
    jets = generate_random_jets([18])
    expected = [reference.compute_efp(jets[0], graph, beta) for graph in enumerate_connected_graphs(7)]
    np.testing.assert_allclose(stack_fields(jetsym.efp(jets, max_degree=7, beta=beta))[0], expected, rtol=3e-5)


EDGES = st.lists(st.lists(st.integers(0, 5), min_size=2, max_size=2, unique=True), min_size=1, max_size=9)


@given(st.lists(EDGES, min_size=1, max_size=3, unique_by=canonicalise_graph), st.sampled_from([0.5, 1, 2]))
def test_random_graphs_match_einsum(graphs, beta):
    jets = generate_random_jets([7, 4])
    expected = [[reference.compute_efp(jet, graph, beta) for graph in graphs] for jet in jets]
    np.testing.assert_allclose(
        stack_fields(jetsym.efp(jets, graphs=graphs, beta=beta)), expected, rtol=1e-5, atol=1e-25
    )


@given(EDGES, st.permutations(range(6)))
def test_canonical_form_is_invariant_under_relabelling(edges, order):
    assert canonicalise_graph([(order[b], order[a]) for a, b in reversed(edges)]) == canonicalise_graph(edges)


def test_field_names_use_labels_or_canonical_edges():
    graphs = [[(7, 8), (8, 9), (9, 7)], [(5, 4), (4, 3), (3, 0), (0, 1), (1, 2), (2, 0)], []]
    fields = jetsym.efp(generate_random_jets([3]), graphs=graphs, beta=1).fields
    assert fields == ["efp_n3_d3_k1_b1", "efp_01_02_12_23_34_45_b1", "efp_n1_d0_k0_b1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graphs": [list(itertools.combinations(range(5), 2))]}, "too expensive.*M⁵"),
        ({"graphs": [[(0, 0)]]}, "to itself"),
        ({"graphs": [(0, 1), (1, 2)]}, "not an edge list"),
        ({"graphs": [[(k, k + 1) for k in range(10)]]}, "limit is 10"),
        ({"graphs": [K4], "max_degree": 3}, "not both"),
        ({"max_degree": 12}, "from 0 to 9"),
    ],
)
def test_invalid_graphs_raise(options, message):
    with pytest.raises(ValueError, match=message):
        jetsym.efp(generate_random_jets([3]), **options)


def test_expensive_graph_on_large_jet_raises():
    with pytest.raises(ValueError, match="too expensive for a jet of 2000 particles"):
        jetsym.efp(generate_random_jets([2000]), graphs=[K4])
