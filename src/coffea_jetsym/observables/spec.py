"""The base classes of the observables' specs, and the format of numbers in their field names."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..kernels.jit import Array

if TYPE_CHECKING:
    from .jets import Jets

NUMBER_PATTERN = r"\d+(?:p\d+)?"
Evaluator = Callable[["Jets"], Array]


class Spec(ABC):
    """The specification of one output field. Its name determines its value, and parses back to an equal spec."""

    pattern: ClassVar[str]
    """The regular expression for this type's field names. `from_match` converts a match to a spec.

    Specs that wrap other specs have neither: the registry parses their names.
    """

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = re.fullmatch(cls.pattern, name)
        return cls.from_match(match) if match else None

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        raise NotImplementedError

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def irc_safe(self) -> bool:
        """Whether soft particles and collinear splits leave the value unchanged."""

    @property
    def needs_radius(self) -> bool:
        return True

    @property
    def particle_fields(self) -> tuple[str, ...]:
        """The optional particle fields that it reads."""
        return ()

    @property
    def fill_value(self) -> float | None:
        """The model input for a valid jet on which the field is NaN. With None, a model cannot use such a jet."""
        return None


class Scalar(Spec):
    """An observable with one number per jet."""

    @property
    def batch_key(self) -> object:
        """Specs of the same class with equal keys are computed together."""
        return None

    @classmethod
    @abstractmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        """Return a function from jets to values[jet, spec], for distinct `specs` with one `batch_key`.

        The caller overwrites the values of invalid jets with NaN.
        """


class MomentumScalar(Scalar):
    """An observable of the particles' four-momenta. By default, it reads their masses and needs no radius."""

    @property
    def needs_radius(self) -> bool:
        return False

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return ("mass",)


def format_number(number: float) -> str:
    """Return the shortest decimal representation of `number`, with p for the decimal point and m for minus."""
    return np.format_float_positional(float(number), trim="-").replace(".", "p").replace("-", "m")


def parse_number(text: str) -> float:
    """Invert `format_number`."""
    return float(text.replace("p", ".").replace("m", "-"))


def set_frozen_fields(spec: object, **values: Any) -> None:
    """Set the fields of a frozen `spec` to their validated `values`."""
    vars(spec).update(values)
