"""Evaluator the contraction of energy flow polynomials as vector and matrix operations that the graphs share.

Eliminating a vertex with one neighbour gives a vector on that neighbour, at a cost of M² for M particles. With two
neighbours it gives a matrix between them, at M³. If a graph cannot be reduced in this way, one vertex is pinned to each
particle in turn, at M⁴. Equal terms are computed once, and each graph uses the order that adds the lowest cost.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..errors import JetsymError
from ..kernels.efp import (
    ANGLES,
    HADAMARD,
    OUTPUT,
    PINNED_ROW,
    PRODUCT,
    REDUCE,
    SYMMETRIC_PRODUCT,
    VECTOR_MULTIPLY,
    VECTOR_SUM,
    WEIGHTS,
)
from ..kernels.jit import Array
from .graphs import Graph, count_vertices

_MAX_ORDER_COUNT = 128
_OPERATION_COSTS = defaultdict(lambda: 1.0, {PRODUCT: 1000.0, HADAMARD: 30.0, REDUCE: 20.0})
_MATRIX_OPERATIONS = (ANGLES, HADAMARD, PRODUCT)


class Term(NamedTuple):
    """A node of an expression tree: an operation of `kernels.efp` and its operands."""

    operation: int
    inputs: tuple[Term, ...] = ()


class Program(NamedTuple):
    """The steps that `compute_efps` executes, and the number of vector and matrix slots that they use."""

    steps: Array
    """Each row has an operation, its output slot or column, three input slots padded with −1, and a power.

    The power is k for a matrix product whose left matrix is (ΔR^β)^k, and otherwise 0.
    """
    first_pinned_step: int
    """The steps from this index on run once per particle."""
    vector_count: int
    matrix_count: int


_WEIGHTS_TERM, _ANGLES_TERM, _PINNED_ROW_TERM = Term(WEIGHTS), Term(ANGLES), Term(PINNED_ROW)
_Factors = tuple[Term, ...]


def _multiply_factors(operation: int, factors: Iterable[Term]) -> Term:
    operands = _split_factors(operation, factors)
    return Term(operation, operands) if len(operands) == 2 else operands[0]


def _split_factors(operation: int, factors: Iterable[Term]) -> _Factors:
    """Return at most two terms whose product is that of `factors`, split so that powers of ΔR^β can be reused."""
    ordered = sorted(factors)
    if len(ordered) <= 2:
        return tuple(ordered)
    power_count = ordered.count(_ANGLES_TERM)
    split_index = power_count if 0 < power_count < len(ordered) else (len(ordered) + 1) // 2
    return _multiply_factors(operation, ordered[:split_index]), _multiply_factors(operation, ordered[split_index:])


@lru_cache(maxsize=1 << 16)
def _collect_dependencies(term: Term) -> frozenset[Term]:
    """Return `term` and all the terms that it depends on."""
    return frozenset([term]).union(*map(_collect_dependencies, term.inputs))


def _expand_product(term: Term) -> list[Term]:
    """Expand a matrix product into the matrices and weights along the path from its row to its column."""
    if term.operation != PRODUCT:
        return [term]
    weight, left, right = term.inputs
    return [*reversed(_expand_product(left)), weight, *_expand_product(right)]


def _get_angle_power(matrix: Term) -> int:
    """Return k if `matrix` is the elementwise power (ΔR^β)^k, and otherwise 0."""
    if matrix.operation != HADAMARD:
        return int(matrix == _ANGLES_TERM)
    powers = [_get_angle_power(operand) for operand in matrix.inputs]
    return sum(powers) if all(powers) else 0


def _is_symmetric(term: Term) -> bool:
    chain = _expand_product(term)
    return all(map(_get_angle_power, chain[::2])) and chain == chain[::-1]


def _generate_eliminations(
    vectors: dict[int, _Factors], matrices: dict[tuple[int, int], _Factors], totals: _Factors
) -> Iterator[Term]:
    """Yield the full sum for each candidate elimination order.

    `vectors[a]` holds the factors on vertex a, and `matrices[a, b]` those between a (the row) and b. `totals` holds
    the sums of the connected components that are already eliminated.
    """
    if not vectors:
        yield _multiply_factors(VECTOR_MULTIPLY, totals)
        return
    neighbours = {vertex: [b for a, b in matrices if a == vertex] for vertex in vectors}
    min_degree = min(map(len, neighbours.values()))
    candidates = sorted(
        (len(_collect_dependencies(_multiply_factors(VECTOR_MULTIPLY, vectors[v]))), v)
        for v in vectors
        if len(neighbours[v]) == min_degree
    )
    if min_degree > 2:
        return
    # Leaf order hardly affects the cost. Only the last two are tried in both orders, to match a product's layout.
    for _, vertex in candidates if min_degree == 2 or len(vectors) == 2 else candidates[:1]:
        weight, adjacent = _multiply_factors(VECTOR_MULTIPLY, vectors[vertex]), neighbours[vertex]
        remaining_vectors = {v: factors for v, factors in vectors.items() if v != vertex}
        remaining_matrices = {pair: factors for pair, factors in matrices.items() if vertex not in pair}
        if min_degree == 1:
            remaining_vectors[adjacent[0]] += (
                Term(REDUCE, (weight, *_split_factors(HADAMARD, matrices[vertex, adjacent[0]]))),
            )
        elif min_degree == 2:
            for a, b in (adjacent, adjacent[::-1]):
                operands = (_multiply_factors(HADAMARD, matrices[vertex, end]) for end in (a, b))
                remaining_matrices[a, b] = (*remaining_matrices.get((a, b), ()), Term(PRODUCT, (weight, *operands)))
        has_result = False
        for term in _generate_eliminations(
            remaining_vectors, remaining_matrices, totals if adjacent else (*totals, Term(VECTOR_SUM, (weight,)))
        ):
            has_result = True
            yield term
        if not has_result:  # if one elimination order fails, all do
            return


def _list_contractions(graph: Graph, pinned: int | None) -> list[Term]:
    vectors: dict[int, _Factors] = {
        vertex: (_WEIGHTS_TERM,) for vertex in range(count_vertices(graph)) if vertex != pinned
    }
    matrices: dict[tuple[int, int], _Factors] = {}
    for a, b in (pair for edge in graph for pair in (edge, edge[::-1])):
        if a == pinned:
            vectors[b] += (_PINNED_ROW_TERM,)
        elif b != pinned:
            matrices[a, b] = (*matrices.get((a, b), ()), _ANGLES_TERM)
    return list(islice(_generate_eliminations(vectors, matrices, ()), _MAX_ORDER_COUNT))


@cache
def get_contractions(graph: Graph) -> tuple[Term, ...]:
    """Return equivalent terms for the polynomial of `graph`. Raise `JetsymError` if it costs more than M⁴."""
    contractions = _list_contractions(graph, None) or [
        contraction for vertex in range(count_vertices(graph)) for contraction in _list_contractions(graph, vertex)
    ]
    if not contractions:
        raise JetsymError(
            f"The graph {list(graph)} is too expensive: even with one vertex pinned, its contraction "
            "takes M⁵ operations or more for a jet of M particles. "
            "Use a graph with fewer cycles."
        )
    return tuple(dict.fromkeys(contractions))


def _select_cheapest_terms(graphs: Sequence[Graph]) -> list[Term]:
    """Greedily select, for each graph, the contraction that adds the lowest cost to those already selected."""
    graph_counts = Counter(
        term for graph in graphs for term in frozenset().union(*map(_collect_dependencies, get_contractions(graph)))
    )
    planned: set[Term] = set()

    def compute_added_cost(contraction: Term) -> float:
        return sum(
            sorted(
                _OPERATION_COSTS[term.operation] / graph_counts[term]
                for term in _collect_dependencies(contraction) - planned
            )
        )

    selected = []
    for graph in graphs:
        selected.append(min(get_contractions(graph), key=compute_added_cost))
        planned |= _collect_dependencies(selected[-1])
    return selected


@lru_cache(maxsize=32)
def build_program(graphs: tuple[Graph, ...]) -> Program:
    """Return the program that writes the polynomial of each graph to its column."""
    results = _select_cheapest_terms(graphs)
    ordered: dict[Term, None] = {}

    def schedule_term(term: Term) -> None:
        if term not in ordered:
            for operand in term.inputs:
                schedule_term(operand)
            ordered[term] = None

    for result in results:
        schedule_term(result)
    unpinned_terms = [term for term in ordered if _PINNED_ROW_TERM not in _collect_dependencies(term)]
    terms = unpinned_terms + [term for term in ordered if _PINNED_ROW_TERM in _collect_dependencies(term)]

    # A slot is reused after the last read of its term, unless the pinned steps, which repeat, read that term.
    last_read = {operand: step for step, term in enumerate(terms) for operand in term.inputs}
    persistent_terms = {
        _ANGLES_TERM,
        _WEIGHTS_TERM,
        *(term for term in unpinned_terms if last_read.get(term, -1) >= len(unpinned_terms)),
    }
    columns = {result: column for column, result in enumerate(results)}
    slots = {_ANGLES_TERM: 0, _WEIGHTS_TERM: 0}
    slot_counts = [1, 1]
    free_slots: list[list[int]] = [[], []]
    steps, first_pinned_step = [], 0
    for step, term in enumerate(terms):
        if term not in slots:
            is_matrix = term.operation in _MATRIX_OPERATIONS
            if not free_slots[is_matrix]:
                free_slots[is_matrix].append(slot_counts[is_matrix])
                slot_counts[is_matrix] += 1
            slots[term] = free_slots[is_matrix].pop()
            operation = SYMMETRIC_PRODUCT if term.operation == PRODUCT and _is_symmetric(term) else term.operation
            input_slots = [*(slots[operand] for operand in term.inputs), -1, -1, -1][:3]
            left_power = _get_angle_power(term.inputs[1]) if term.operation == PRODUCT else 0
            steps.append([operation, slots[term], *input_slots, left_power])
        if term in columns:
            steps.append([OUTPUT, columns[term], slots[term], -1, -1, 0])
        for operand in sorted(set(term.inputs) - persistent_terms):
            if last_read[operand] == step:
                free_slots[operand.operation in _MATRIX_OPERATIONS].append(slots[operand])
        first_pinned_step = len(steps) if step < len(unpinned_terms) else first_pinned_step
    return Program(np.array(steps), first_pinned_step, *slot_counts)
