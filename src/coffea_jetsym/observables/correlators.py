"""Generalised energy correlation functions, and their ratios C2, D2, M2, N2 and N3."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import JetsymError
from ..kernels.correlators import CORRELATORS, compute_correlators
from ..kernels.jit import Array
from .clustering import get_rapidities
from .jets import Jets
from .spec import NUMBER_PATTERN, Evaluator, MomentumScalar, format_number, parse_number, set_frozen_fields
from .validation import validate_integer, validate_positive

MAX_FOUR_POINT_PARTICLE_COUNT = 1000  # several seconds per jet

# Each is numerator / denominator^exponent. A correlator is (particle count, angle count).
_RATIOS = {
    "c2": ((3, 3), (2, 1), 2),
    "d2": ((3, 3), (2, 1), 3),
    "m2": ((3, 1), (2, 1), 1),
    "n2": ((3, 2), (2, 1), 2),
    "n3": ((4, 2), (3, 1), 2),
}


@dataclass(frozen=True)
class Correlator(MomentumScalar):
    """An energy correlation function on pT fractions and ΔR^β, or a ratio of two."""

    numerator: tuple[int, int]
    denominator: tuple[int, int]
    exponent: int
    """The power of the denominator; 0 for a plain correlation function."""
    beta: float

    pattern = rf"(?:({'|'.join(_RATIOS)})|ecf(\d)(?:_v(\d))?)_b({NUMBER_PATTERN})"

    def __post_init__(self) -> None:
        set_frozen_fields(self, beta=validate_positive("beta", self.beta))

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        ratio, points, angles, beta = match.groups()
        if ratio:
            return cls(*_RATIOS[ratio], parse_number(beta))
        point_count = validate_integer(f"The particle count of {match[0]}", int(points), 2, 4)
        pair_count = math.comb(point_count, 2)
        angle_count = validate_integer(f"The angle count of {match[0]}", int(angles or pair_count), 1, pair_count)
        return cls((point_count, angle_count), CORRELATORS[0], 0, parse_number(beta))

    @property
    def name(self) -> str:
        point_count, angle_count = self.numerator
        if self.exponent:
            labels = {definition: label for label, definition in _RATIOS.items()}
            label = labels[self.numerator, self.denominator, self.exponent]
        else:
            label = f"ecf{point_count}" + ("" if angle_count == math.comb(point_count, 2) else f"_v{angle_count}")
        return f"{label}_b{format_number(self.beta)}"

    @property
    def irc_safe(self) -> bool:
        return not self.exponent  # where a denominator is zero, one soft particle changes the value

    @property
    def fill_value(self) -> float | None:
        return 0.0 if self.exponent else None

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        betas, beta_indices = np.unique([spec.beta for spec in specs], return_inverse=True)
        numerator_indices = [CORRELATORS.index(spec.numerator) for spec in specs]
        denominator_indices = [CORRELATORS.index(spec.denominator) for spec in specs]
        exponents = np.array([spec.exponent for spec in specs])
        is_requested = np.zeros((len(betas), len(CORRELATORS)), bool)
        is_requested[beta_indices, numerator_indices] = is_requested[beta_indices, denominator_indices] = True
        four_point_names = [spec.name for spec in specs if spec.numerator[0] == 4]

        def compute(jets: Jets) -> Array:
            if four_point_names and (particle_count := jets.counts.max()) > MAX_FOUR_POINT_PARTICLE_COUNT:
                raise JetsymError(
                    f"{four_point_names[0]} is too expensive for a jet of {particle_count} particles: it sums over all "
                    f"quadruples, and the limit is {MAX_FOUR_POINT_PARTICLE_COUNT} particles. "
                    "Drop soft particles with min_pt, or groom the jets."
                )
            values = compute_correlators(jets.offsets, jets.z, get_rapidities(jets)[0], jets.y, betas, is_requested)
            with np.errstate(all="ignore"):
                denominators = values[:, beta_indices, denominator_indices] ** exponents
                return np.where(denominators == 0, np.nan, values[:, beta_indices, numerator_indices] / denominators)

        return compute
