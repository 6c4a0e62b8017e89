"""Any observable, computed on groomed jets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from ..kernels.jit import Array
from .groomers import Groomer, SoftDrop, get_groomed_jets
from .image import Image
from .jets import Jets
from .ratio import Ratio
from .shapes import MomentumQuantity
from .spec import Evaluator, Scalar, Spec


@dataclass(frozen=True)
class GroomedScalar(Scalar):
    """`spec` on the particles that `groomer` keeps. It is NaN where none is kept."""

    spec: Scalar
    groomer: Groomer

    @property
    def name(self) -> str:
        return self.spec.name + self.groomer.suffix

    @property
    def irc_safe(self) -> bool:
        return self.spec.irc_safe

    @property
    def needs_radius(self) -> bool:
        return self.spec.needs_radius or self.groomer.needs_radius

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return (*self.spec.particle_fields, "mass")

    @property
    def fill_value(self) -> float | None:
        return self.spec.fill_value

    @property
    def batch_key(self) -> object:
        return self.groomer, type(self.spec), self.spec.batch_key

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        groomer, evaluate = specs[0].groomer, specs[0].spec.build_evaluator([groomed.spec for groomed in specs])
        if isinstance(groomer, SoftDrop) and specs[0].spec == MomentumQuantity("invariant_mass"):
            return lambda jets: groomer.compute_masses(jets)[:, None]

        def compute(jets: Jets) -> Array:
            groomed_jets = get_groomed_jets(jets, groomer)
            return np.where(groomed_jets.is_valid[:, None], evaluate(groomed_jets), np.nan)

        return compute


@dataclass(frozen=True)
class GroomedImage(Image):
    """An image of groomed jets. `groomers` is in the order of the suffixes, so the last one is applied first."""

    groomers: tuple[Groomer, ...] = ()

    @property
    def name(self) -> str:
        return super().name + "".join(groomer.suffix for groomer in self.groomers)

    @property
    def needs_radius(self) -> bool:
        return super().needs_radius or any(groomer.needs_radius for groomer in self.groomers)

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return (*super().particle_fields, "mass")

    def bin_jets(self, jets: Jets) -> tuple[Array, ...]:
        return super().bin_jets(reduce(get_groomed_jets, reversed(self.groomers), jets))


def add_groomer(spec: Spec, groomer: Groomer) -> Spec:
    """Return the spec that applies `groomer` to a jet, and then computes `spec`."""
    if isinstance(spec, Image):
        return GroomedImage(spec.pixels, spec.width, spec.channels, (*getattr(spec, "groomers", ()), groomer))
    if isinstance(spec, Ratio):
        numerator, denominator = GroomedScalar(spec.numerator, groomer), GroomedScalar(spec.denominator, groomer)
        return replace(spec, numerator=numerator, denominator=denominator)
    assert isinstance(spec, Scalar)
    return GroomedScalar(spec, groomer)


def get_groomers(spec: Scalar) -> list[Groomer]:
    """Return the groomers that `add_groomer` added to `spec`, in the order of their suffixes."""
    return [*get_groomers(spec.spec), spec.groomer] if isinstance(spec, GroomedScalar) else []
