"""Observables of single splittings: z_g, R_g, the iterated soft-drop multiplicity and the kT splitting scales."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.declustering import DELTA, Z, compute_splitting_scales
from ..kernels.jit import Array
from .clustering import KT, get_declusterings, get_tree
from .groomers import SoftDrop
from .jets import Jets
from .spec import Evaluator, MomentumScalar

_SOFT_DROP_QUANTITIES = ("zg_sd", "rg_sd", "multiplicity_isd")


@dataclass(frozen=True)
class SoftDropQuantity(MomentumScalar):
    """The z or the ΔR of the first primary splitting that passes `groomer`, or the number of those that pass."""

    quantity: str
    groomer: SoftDrop

    pattern = f"({'|'.join(_SOFT_DROP_QUANTITIES)}){SoftDrop.get_parameter_pattern()}"

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(match[1], SoftDrop.from_groups(match.groups()[1:]))

    @property
    def name(self) -> str:
        return self.quantity + self.groomer.parameter_suffix

    @property
    def irc_safe(self) -> bool:
        return self.groomer.beta < 0 and self.groomer.z_cut > 0  # otherwise a collinear splitting can pass

    @property
    def needs_radius(self) -> bool:
        return self.groomer.needs_radius

    @property
    def fill_value(self) -> float | None:
        return None if self.quantity == "multiplicity_isd" else 0.0

    @property
    def batch_key(self) -> object:
        return self.groomer

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        groomer, column_indices = specs[0].groomer, [_SOFT_DROP_QUANTITIES.index(spec.quantity) for spec in specs]

        def compute(jets: Jets) -> Array:
            first_indices, counts = groomer.find_splittings(jets)
            values = np.full((len(jets), 2), np.nan)
            values[counts > 0] = get_declusterings(jets).values[first_indices[counts > 0]][:, [Z, DELTA]]
            return np.column_stack([values, counts])[:, column_indices]

        return compute


@dataclass(frozen=True)
class SplittingScale(MomentumScalar):
    """min(pT) ΔR of the kT merge from n + 1 to n subjets, or 0 for a jet of at most n particles."""

    n: int

    pattern = r"split(12|23|34|45|56|67|78|89)"

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(int(match[1][0]))

    @property
    def name(self) -> str:
        return f"split{self.n}{self.n + 1}"

    @property
    def irc_safe(self) -> bool:
        return True

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        steps = np.array([spec.n for spec in specs])
        return lambda jets: compute_splitting_scales(jets.offsets, get_tree(jets, KT), steps) * jets.sum_pt[:, None]
