"""The invariant mass, jet pull, generalised angularities and jet charge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.clustering import MASS2
from ..kernels.jit import Array
from ..kernels.shapes import compute_angularities, compute_jet_charges, compute_pulls
from .clustering import Clustering, get_jet_momenta, get_rapidities, get_tree
from .jets import Jets
from .spec import NUMBER_PATTERN, Evaluator, MomentumScalar, Scalar, format_number, parse_number, set_frozen_fields
from .validation import validate_positive

_PULL_QUANTITIES = ("pull_y", "pull_phi", "pull_magnitude")
MOMENTUM_QUANTITIES = ("invariant_mass", *_PULL_QUANTITIES)


@dataclass(frozen=True)
class MomentumQuantity(MomentumScalar):
    """The mass of the particles' sum, or the pull vector around that sum."""

    quantity: str

    pattern = "|".join(MOMENTUM_QUANTITIES)

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(match[0])

    @property
    def name(self) -> str:
        return self.quantity

    @property
    def irc_safe(self) -> bool:
        return True

    @property
    def batch_key(self) -> object:
        return self.quantity in _PULL_QUANTITIES

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        if specs[0].quantity not in _PULL_QUANTITIES:
            return lambda jets: (np.sqrt(get_jet_momenta(jets)[:, MASS2]) * jets.sum_pt)[:, None]
        column_indices = [_PULL_QUANTITIES.index(spec.quantity) for spec in specs]

        def compute(jets: Jets) -> Array:
            rapidity = get_rapidities(jets)[0]
            return compute_pulls(jets.offsets, jets.z, rapidity, jets.y, get_jet_momenta(jets))[:, column_indices]

        return compute


@dataclass(frozen=True)
class Angularity(MomentumScalar):
    """Σ z^κ (ΔR / R)^β, to the particles' sum or to the Cambridge/Aachen winner-take-all axis."""

    kappa: float
    beta: float
    winner_takes_all: bool = False

    pattern = rf"angularity_k({NUMBER_PATTERN})_b({NUMBER_PATTERN})(_wta)?"

    def __post_init__(self) -> None:
        set_frozen_fields(
            self,
            kappa=validate_positive("kappa", self.kappa, allow_zero=True),
            beta=validate_positive("beta", self.beta, allow_zero=True),
        )

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(parse_number(match[1]), parse_number(match[2]), bool(match[3]))

    @property
    def name(self) -> str:
        axis = "_wta" if self.winner_takes_all else ""
        return f"angularity_k{format_number(self.kappa)}_b{format_number(self.beta)}{axis}"

    @property
    def irc_safe(self) -> bool:
        return self.kappa == 1

    @property
    def needs_radius(self) -> bool:
        return True

    @property
    def batch_key(self) -> object:
        return self.winner_takes_all

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        exponents = np.array([(spec.kappa, spec.beta) for spec in specs])

        def compute(jets: Jets) -> Array:
            assert jets.radius is not None
            axes = _find_winner_axes(jets) if specs[0].winner_takes_all else get_jet_momenta(jets)
            rapidity = get_rapidities(jets)[0]
            return compute_angularities(jets.offsets, jets.z, rapidity, jets.y, axes, jets.radius, exponents)

        return compute


def _find_winner_axes(jets: Jets) -> Array:
    axes = np.zeros((len(jets), MASS2 + 1))
    axes[jets.is_valid] = get_tree(jets, Clustering("ca", winner_takes_all=True)).parts[
        jets.offsets[:-1][jets.is_valid], 0
    ]
    return axes


@dataclass(frozen=True)
class JetCharge(Scalar):
    """Σ q z^κ."""

    kappa: float

    pattern = rf"jet_charge_k({NUMBER_PATTERN})"

    def __post_init__(self) -> None:
        set_frozen_fields(self, kappa=validate_positive("kappa", self.kappa, allow_zero=True))

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(parse_number(match[1]))

    @property
    def name(self) -> str:
        return f"jet_charge_k{format_number(self.kappa)}"

    @property
    def irc_safe(self) -> bool:
        return False

    @property
    def needs_radius(self) -> bool:
        return False

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return ("charge",)

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        kappas = np.array([spec.kappa for spec in specs])
        return lambda jets: compute_jet_charges(jets.offsets, jets.z, jets.charge.astype(float), kappas)
