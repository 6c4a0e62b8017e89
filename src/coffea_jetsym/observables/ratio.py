"""Ratios of two scalar observables."""

import re
from dataclasses import dataclass
from typing import Self

from .nsubjettiness import Tau
from .spec import Scalar, Spec

_TAU_AXES = {"cms": "onepass", "wta": "wta", "kt": "kt"}


@dataclass(frozen=True)
class Ratio(Spec):
    """The ratio of two scalar observables. It is NaN where the denominator is zero."""

    numerator: Scalar
    denominator: Scalar

    @property
    def name(self) -> str:
        return f"{self.numerator.name}_over_{self.denominator.name}"

    @property
    def irc_safe(self) -> bool:
        return False  # where the denominator is zero, one soft particle changes the value

    @property
    def needs_radius(self) -> bool:
        return self.numerator.needs_radius or self.denominator.needs_radius

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return self.numerator.particle_fields + self.denominator.particle_fields


@dataclass(frozen=True)
class TauRatio(Ratio):
    """τ_N / τ_(N−1) at β = 1 in rapidity, with CMS's one-pass axes, ATLAS's winner-take-all axes or kT axes."""

    short_name: str

    pattern = rf"tau(21|32|43|54|65|76|87|98)_({'|'.join(_TAU_AXES)})"

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        numerator, denominator = (Tau(int(digit), 1.0, _TAU_AXES[match[2]], "rapidity") for digit in match[1])
        return cls(numerator, denominator, match[0])

    @property
    def name(self) -> str:
        return self.short_name + self.numerator.name.partition("_y")[2]  # the operands' grooming suffixes

    @property
    def fill_value(self) -> float:
        return 0.0
