"""Multigraphs for energy flow polynomials: canonical forms, standard labels and enumeration."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations, islice

from ..errors import JetsymError
from .validation import validate_integer

Graph = tuple[tuple[int, int], ...]
"""Sorted edges between the vertices 0, 1, ...; the empty tuple is the graph with one vertex."""

MAX_EDGE_COUNT = 1000
MAX_VERTEX_COUNT = 10  # field names use one digit per vertex

# The numbering of Komiske, Metodiev and Thaler: graph k among those with n vertices and d edges.
_STANDARD_GRAPHS = {
    (1, 0): [""],
    (2, 1): ["01"],
    (2, 2): ["01 01"],
    (2, 3): ["01 01 01"],
    (2, 4): ["01 01 01 01"],
    (2, 5): ["01 01 01 01 01"],
    (3, 2): ["01 02"],
    (3, 3): ["01 02 02", "01 02 12"],
    (3, 4): ["01 02 02 02", "01 01 02 02", "01 02 02 12"],
    (3, 5): ["01 01 01 01 02", "01 01 01 02 02", "01 02 12 12 12", "01 02 02 12 12"],
    (4, 3): ["01 02 03", "01 02 13"],
    (4, 4): ["01 02 02 03", "01 02 02 13", "01 01 02 13", "01 02 12 03", "01 02 13 23"],
    (4, 5): [
        "01 02 03 03 03",
        "01 02 02 03 03",
        "01 02 13 13 13",
        "01 01 01 02 13",
        "01 02 02 13 13",
        "01 01 02 02 13",
        "01 02 12 12 03",
        "01 01 02 12 03",
        "01 02 12 03 03",
        "01 02 13 13 23",
        "01 02 12 03 13",
    ],
    (5, 4): ["01 02 03 04", "01 02 03 14", "01 02 13 24"],
    (5, 5): [
        "01 02 03 03 04",
        "01 02 03 03 14",
        "01 01 02 03 14",
        "01 02 03 14 14",
        "01 02 13 13 24",
        "01 01 02 13 24",
        "01 02 12 03 04",
        "01 02 12 03 14",
        "01 02 12 03 34",
        "01 02 13 23 04",
        "01 02 13 24 34",
    ],
    (6, 5): [
        "01 02 03 04 05",
        "01 02 03 04 15",
        "01 02 03 14 15",
        "01 02 03 14 25",
        "01 02 03 14 45",
        "01 02 13 24 35",
    ],
}


def canonicalise_graph(edges: Iterable[Sequence[int]]) -> Graph:
    """Return the canonical form, which is the same for all relabellings of a multigraph.

    Each vertex in turn maximises its number of edges to the previous vertex, then to the one before that, and so on.
    """
    try:
        pairs = [(a, b) for a, b in islice(edges, MAX_EDGE_COUNT + 1)]
        multiplicity = Counter(pairs) + Counter((b, a) for a, b in pairs)
    except (TypeError, ValueError) as error:
        raise JetsymError(
            f"{reprlib.repr(edges)} is not an edge list. "
            "Pass a list of graphs, each a list of vertex pairs: [[(0, 1), (1, 2)]]."
        ) from error
    if len(pairs) > MAX_EDGE_COUNT:
        raise JetsymError(f"A graph has more than {MAX_EDGE_COUNT:,} edges. Use a smaller graph.")
    vertices = list(dict.fromkeys(a for a, _ in multiplicity))
    if any(a == b for a, b in pairs):
        raise JetsymError(
            f"The graph {pairs} joins a vertex to itself, which makes its polynomial zero. Remove that edge."
        )
    if len(vertices) > MAX_VERTEX_COUNT:
        raise JetsymError(f"The graph {pairs} has {len(vertices)} vertices, and the limit is {MAX_VERTEX_COUNT}.")

    # Swapping twin vertices is an automorphism, so only one order of each pair is tried.
    twins = [
        (a, b)
        for a, b in combinations(vertices, 2)
        if all(multiplicity[a, v] == multiplicity[b, v] for v in vertices if v not in (a, b))
    ]
    orders: list[tuple[int, ...]] = [()]
    for _ in vertices:
        ranked = [
            ([multiplicity[new, old] for old in reversed(order)], (*order, new))
            for order in orders
            for new in vertices
            if new not in order and all(first in order for first, second in twins if second == new)
        ]
        best = max(rank for rank, _ in ranked)
        orders = [order for rank, order in ranked if rank == best]
    get_new_index = orders[0].index
    return tuple(
        sorted((min(get_new_index(a), get_new_index(b)), max(get_new_index(a), get_new_index(b))) for a, b in pairs)
    )


def parse_edges(text: str) -> Graph:
    """Parse edges written as digit pairs, such as "01 12" or "01_12", into a canonical graph."""
    return canonicalise_graph((int(edge[0]), int(edge[1])) for edge in text.replace("_", " ").split())


def count_vertices(graph: Graph) -> int:
    return max((b for _, b in graph), default=0) + 1


@cache
def get_graph_labels() -> dict[Graph, str]:
    """Return the label of each connected multigraph with at most five edges."""
    return {
        parse_edges(edges): f"n{n}_d{d}_k{k}"
        for (n, d), graphs in _STANDARD_GRAPHS.items()
        for k, edges in enumerate(graphs)
    }


def enumerate_connected_graphs(max_degree: int) -> tuple[Graph, ...]:
    """Return all connected multigraphs with at most `max_degree` edges, in ascending order of edge count."""
    degrees = range(validate_integer("max_degree", max_degree, 0, MAX_VERTEX_COUNT - 1) + 1)
    return tuple(graph for degree in degrees for graph in _enumerate_graphs_of_degree(degree))


@cache
def _enumerate_graphs_of_degree(degree: int) -> tuple[Graph, ...]:
    if labelled_graphs := tuple(graph for graph in get_graph_labels() if len(graph) == degree):
        return labelled_graphs
    # Each graph is a smaller one plus an edge, either between two of its vertices or to a new vertex.
    smaller_graphs = _enumerate_graphs_of_degree(degree - 1)
    return tuple(
        sorted(
            {
                canonicalise_graph([*graph, edge])
                for graph in smaller_graphs
                for edge in combinations(range(count_vertices(graph) + 1), 2)
            }
        )
    )
