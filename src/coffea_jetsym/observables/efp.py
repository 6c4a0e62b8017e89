"""Energy flow polynomials."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import JetsymError, make_unknown_name_error
from ..kernels.efp import PRODUCT, SYMMETRIC_PRODUCT, compute_efps
from ..kernels.jit import Array
from ..kernels.moments import evaluate_moment_polynomials
from .contraction import Program, build_program, get_contractions
from .graphs import Graph, get_graph_labels, parse_edges
from .jets import Jets
from .moments import build_moment_polynomials
from .spec import NUMBER_PATTERN, Evaluator, Scalar, format_number, parse_number, set_frozen_fields
from .validation import validate_positive

# Limits per jet: a few minutes on one core, and the memory of a typical worker.
_MAX_OPERATION_COUNT, _MAX_BYTE_COUNT = 1e13, 4e9


@dataclass(frozen=True)
class EFP(Scalar):
    """Σ Π z Π ΔR^β, over all assignments of particles to the vertices of `graph`, which is in canonical form."""

    graph: Graph
    beta: float = 1.0

    pattern = rf"efp_(?:(n\d+_d\d+_k\d+)|(\d\d(?:_\d\d)*))_b({NUMBER_PATTERN})"

    def __post_init__(self) -> None:
        set_frozen_fields(self, beta=validate_positive("beta", self.beta))
        get_contractions(self.graph)

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        label, edges, beta = match.groups()
        graphs = {label: graph for graph, label in get_graph_labels().items()}
        if label and label not in graphs:
            raise make_unknown_name_error("EFP label", label, graphs)
        return cls(graphs[label] if label else parse_edges(edges), parse_number(beta))

    @property
    def name(self) -> str:
        label = get_graph_labels().get(self.graph) or "_".join(f"{a}{b}" for a, b in self.graph)
        return f"efp_{label}_b{format_number(self.beta)}"

    @property
    def irc_safe(self) -> bool:
        return True

    @property
    def needs_radius(self) -> bool:
        return False

    @property
    def batch_key(self) -> object:
        return self.beta

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        graphs, beta = tuple(spec.graph for spec in specs), specs[0].beta
        program, polynomials = build_program(graphs), build_moment_polynomials(graphs) if beta == 2 else None

        def compute(jets: Jets) -> Array:
            _check_cost(program, int(jets.counts.max()))
            if polynomials is None:
                return compute_efps(*jets.buffers, np.arange(len(jets)), beta, *program, len(specs))
            values = evaluate_moment_polynomials(*jets.buffers, *polynomials)
            inaccurate_jets = np.flatnonzero(np.isnan(values).any(axis=1))
            values[inaccurate_jets] = compute_efps(*jets.buffers, inaccurate_jets, beta, *program, len(specs))
            return values

        return compute


def _check_cost(program: Program, particle_count: int) -> None:
    is_product = np.isin(program.steps[:, 0], [PRODUCT, SYMMETRIC_PRODUCT])
    unpinned_count = is_product[: program.first_pinned_step].sum()
    pinned_count = is_product[program.first_pinned_step :].sum()
    operation_count = (unpinned_count + pinned_count * float(particle_count)) * particle_count**3
    byte_count = 4 * program.matrix_count * particle_count**2
    if operation_count > _MAX_OPERATION_COUNT or byte_count > _MAX_BYTE_COUNT:
        raise JetsymError(
            f"These graphs are too expensive for a jet of {particle_count} particles: they need "
            f"{operation_count:.0e} operations and {byte_count / 1e9:.1f} GB. "
            "Use fewer graphs or ones with fewer cycles, or drop soft particles with min_pt."
        )
