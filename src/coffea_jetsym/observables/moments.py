"""Expand energy flow polynomials at β = 2 into polynomials in the moments of `kernels.moments`.

ΔR² between the vertices a and b is |w_a − w_b|², so a graph's summand is |Π (w_a − w_b)|², with a factor for each edge.
Each monomial of it factorises over the vertices, and its sum over particles is a product of moments.
"""

from collections import Counter
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ..kernels.jit import Array
from ..kernels.moments import MAX_ORDER
from .graphs import Graph, count_vertices

_Monomial = tuple[tuple[int, int], ...]  # the sorted (p, q) of its moments


class MomentPolynomials(NamedTuple):
    """The last arguments of `evaluate_moment_polynomials`."""

    monomials: Array
    """[monomial, factor, (p, q)], padded with m[0, 0] = 1."""
    coefficients: Array
    """[monomial, column]."""


def _expand_graph(graph: Graph) -> dict[_Monomial, int]:
    """Return the non-zero coefficients of a polynomial in the moments whose real part is the EFP of `graph`."""
    edge_product: Counter[tuple[int, ...]] = Counter()  # Π (w_a − w_b), keyed by the exponent of each vertex
    for ends in product((0, 1), repeat=len(graph)):
        vertices = [edge[end] for edge, end in zip(graph, ends, strict=True)]
        edge_product[tuple(map(vertices.count, range(count_vertices(graph))))] += (-1) ** sum(ends)

    terms: Counter[_Monomial] = Counter()
    for (left, left_coefficient), (right, right_coefficient) in product(edge_product.items(), repeat=2):
        orders = [(p, q) for p, q in zip(left, right, strict=True) if p + q]
        if (1, 0) not in orders and (0, 1) not in orders:  # these moments vanish about the centroid
            conjugate = [(q, p) for p, q in orders]  # has the same real part
            terms[tuple(min(sorted(orders), sorted(conjugate)))] += left_coefficient * right_coefficient
    return {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}


@lru_cache(maxsize=32)
def build_moment_polynomials(graphs: tuple[Graph, ...]) -> MomentPolynomials | None:
    """Return a polynomial for each graph, or None if a graph has more than `MAX_ORDER` edges."""
    if max(map(len, graphs)) > MAX_ORDER:
        return None
    expansions = [_expand_graph(graph) for graph in graphs]
    monomials = sorted({monomial for expansion in expansions for monomial in expansion})
    return MomentPolynomials(
        np.array([monomial + ((0, 0),) * (MAX_ORDER - len(monomial)) for monomial in monomials], np.uint8),
        np.array([[expansion.get(monomial, 0) for expansion in expansions] for monomial in monomials], np.float64),
    )
