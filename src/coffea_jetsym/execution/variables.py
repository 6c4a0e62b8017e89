"""The values of the names in a per-jet expression: branches of a chunk, constants, or observables of its particles."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._utils.plugins import Plugin
from ..errors import JetsymError, make_unknown_name_error
from ..expressions import convert_to_mask, evaluate_expression, list_names
from ..ntuples import Chunk, InputFileError
from ..observables import Features, Image
from ..observables.registry import parse_field_name

SUM_WEIGHTS = "sum_weights"


@dataclass(frozen=True)
class JetVariables:
    """Evaluates expressions on the jets of `chunk`. A name is a branch, or else a constant, or else an observable."""

    chunk: Chunk
    radius: float | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Such as the fileset's metadata."""

    def evaluate(self, text: str) -> np.ndarray:
        """Return the value of the expression `text` for each jet."""
        return evaluate_expression(text, self._read_variable, len(self.chunk))

    def with_sum_weights(self, value: float) -> JetVariables:
        """Return these variables with `value` as `sum_weights`, unless a branch or a constant has that name."""
        return replace(self, constants={SUM_WEIGHTS: value, **self.constants})

    def evaluate_cuts(self, cuts: Iterable[str]) -> np.ndarray:
        """Return a mask of the jets that pass all the expressions `cuts`."""
        passes = np.ones(len(self.chunk), bool)
        for cut in cuts:
            passes &= convert_to_mask(self.evaluate(cut))
        return passes

    def _read_variable(self, name: str) -> np.ndarray:
        if self.chunk.find_jet_branch(name):
            return self.chunk.read_per_jet(name)
        if name in self.constants:
            if not isinstance(value := self.constants[name], int | float | str):
                raise JetsymError(f"The metadata {name} must be a number or a string, not {value!r}.")
            return np.full(len(self.chunk), value)
        if name == SUM_WEIGHTS:
            raise JetsymError(f"{SUM_WEIGHTS} is computed only for the weight of a training or an evaluation.")
        if _is_observable(name):
            return Features([name])(self.chunk.particles, radius=self.radius)[name].to_numpy()
        error = make_unknown_name_error("branch", name, [*self.chunk.branch_names, *self.constants])
        raise InputFileError(str(error), self.chunk.url)


def list_observable_fields(expressions: Iterable[str]) -> tuple[str, ...]:
    """Return the optional particle fields that the observables named in `expressions` need."""
    features = _find_observables(expressions)
    return features.particle_fields if features else ()


def list_used_plugins(features: Features | None, expressions: Iterable[str]) -> list[Plugin]:
    """Return the registered observables that `features` or `expressions` use."""
    return [plugin for group in (features, _find_observables(expressions)) if group for plugin in group.plugins]


def _find_observables(expressions: Iterable[str]) -> Features | None:
    names = [name for text in expressions for name in list_names(text) if _is_observable(name)]
    return Features(names) if names else None


def _is_observable(name: str) -> bool:
    with suppress(JetsymError):
        return not isinstance(parse_field_name(name), Image)
    return False
