"""N-subjettiness."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.jit import Array
from ..kernels.nsubjettiness import compute_minimised_taus, compute_taus
from .clustering import Clustering, get_rapidities, get_tree
from .jets import MAX_PARTICLE_COUNT, Jets
from .spec import NUMBER_PATTERN, Evaluator, Scalar, format_number, parse_number, set_frozen_fields
from .validation import validate_choice, validate_integer, validate_positive

DEFAULT_AXIS_COUNTS = range(1, 46)


@dataclass(frozen=True)
class Tau(Scalar):
    """Σ z (ΔR to the nearest of n axes / R)^β."""

    n: int
    beta: float = 1.0
    axes: str = "kt"
    coordinate: str = "eta"

    pattern = rf"tau(\d+)_b({NUMBER_PATTERN})(?:_(wta|onepass))?(_y)?"

    def __post_init__(self) -> None:
        validate_choice("axes", self.axes, ("kt", "wta", "onepass"))
        validate_choice("coordinate", self.coordinate, ("eta", "rapidity"))
        set_frozen_fields(
            self, n=validate_integer("n", self.n, 1, MAX_PARTICLE_COUNT), beta=validate_positive("beta", self.beta)
        )

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        n, beta, axes, rapidity = match.groups()
        return cls(int(n), parse_number(beta), axes or "kt", "rapidity" if rapidity else "eta")

    @property
    def name(self) -> str:
        axes = "" if self.axes == "kt" else f"_{self.axes}"
        return f"tau{self.n}_b{format_number(self.beta)}{axes}" + ("_y" if self.coordinate == "rapidity" else "")

    @property
    def irc_safe(self) -> bool:
        return True

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return ("mass",) if self.coordinate == "rapidity" else ()

    @property
    def batch_key(self) -> object:
        return self.axes, self.coordinate

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        axis_counts, count_indices = np.unique([spec.n for spec in specs], return_inverse=True)
        betas, beta_indices = np.unique([spec.beta for spec in specs], return_inverse=True)
        is_requested = np.zeros((len(axis_counts), len(betas)), bool)
        is_requested[count_indices, beta_indices] = True
        axes = specs[0].axes
        clustering = Clustering("kt", winner_takes_all=axes == "wta", uses_masses=specs[0].coordinate == "rapidity")

        def compute(jets: Jets) -> Array:
            assert jets.radius is not None
            x = get_rapidities(jets)[0] if clustering.uses_masses else jets.x
            arguments = jets.offsets, jets.z, x, jets.y, get_tree(jets, clustering), jets.radius, axis_counts, betas
            result = compute_minimised_taus(*arguments, is_requested) if axes == "onepass" else compute_taus(*arguments)
            return result[:, count_indices, beta_indices]

        return compute
