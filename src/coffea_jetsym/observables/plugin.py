"""Observables that the user defines as a function of an awkward array of particles."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import awkward as ak
import numpy as np

from .._utils.plugins import Plugin, find_plugin
from ..errors import JetsymError
from ..kernels.jit import Array
from .adapter import centre_particles
from .groomed import GroomedScalar
from .jets import Jets
from .ratio import Ratio
from .spec import Evaluator, Scalar, Spec

KINEMATIC_FIELDS = ("pt", "eta", "phi", "z", "delta_eta", "delta_phi", "delta_r")


@dataclass(frozen=True)
class ObservableDefinition:
    """The arguments of `register_observable`."""

    function: Callable[..., Any]
    fields: tuple[str, ...]
    irc_safe: bool
    fill_value: float | None

    @property
    def needs_radius(self) -> bool:
        return "radius" in inspect.signature(self.function).parameters


@dataclass(frozen=True)
class PluginScalar(Scalar):
    """A registered observable. It holds only the name, so that cached specs follow a redefinition."""

    plugin_name: str

    @property
    def plugin(self) -> Plugin:
        plugin = find_plugin("observable", self.plugin_name)
        assert plugin is not None
        return plugin

    @property
    def name(self) -> str:
        return self.plugin_name

    @property
    def irc_safe(self) -> bool:
        return self.plugin.definition.irc_safe

    @property
    def needs_radius(self) -> bool:
        return self.plugin.definition.needs_radius

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return self.plugin.definition.fields

    @property
    def fill_value(self) -> float | None:
        return self.plugin.definition.fill_value

    @property
    def batch_key(self) -> object:
        return self.plugin_name

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        return lambda jets: _compute_values(specs[0].plugin, jets)[:, None]


def list_spec_plugins(specs: Iterable[Spec]) -> list[Plugin]:
    """Return the distinct plug-ins that `specs` use, also inside ratios and on groomed jets."""
    plugins = []
    for spec in specs:
        match spec:
            case PluginScalar():
                plugins.append(spec.plugin)
            case GroomedScalar():
                plugins += list_spec_plugins([spec.spec])
            case Ratio():
                plugins += list_spec_plugins([spec.numerator, spec.denominator])
    return list(dict.fromkeys(plugins))


def compute_reference_values(plugin: Plugin, radius: float) -> Array:
    """Return an observable's values on fixed synthetic jets. Saved taggers hold them, so these must never change."""
    counts = np.array([8, 15, 24, 37, 52, 70])
    index = np.arange(counts.sum())
    distance, angle = 0.8 * radius * (index * 0.7548776662 % 1) ** 2, index * 2.3999632297
    columns = {name: (index * 5 + len(name)) % 7 - 3 for name in plugin.definition.fields}
    columns |= {"pt": 0.3 * 400 ** (index * 0.5698402910 % 1), "mass": 0.14 * (index % 2)}
    columns |= {"eta": 0.4 + distance * np.cos(angle), "phi": 1 + distance * np.sin(angle)}
    columns |= {"pdgId": np.resize([211, 22, -211, 130, 22, 11, -13], len(index))}
    columns |= {"charge": np.resize([1, 0, -1, 0, 0, -1, 1], len(index))}
    jets = centre_particles(ak.unflatten(ak.zip(columns), counts), radius, fields=plugin.definition.fields)
    return _compute_values(plugin, jets)


def _compute_values(plugin: Plugin, jets: Jets) -> Array:
    """Call the function with the valid jets only, so that it never sees an empty list. The others get NaN."""
    definition: ObservableDefinition = plugin.definition
    values, is_valid = np.full(len(jets), np.nan), jets.is_valid
    if not (jet_count := int(is_valid.sum())):
        return values
    momenta = (column[jets.source_rows].astype(np.float64) for column in jets.source[1:])
    columns = {name: jets.extras[name] for name in definition.fields}
    columns |= zip(KINEMATIC_FIELDS, (*momenta, jets.z, jets.x, jets.y, np.hypot(jets.x, jets.y)), strict=True)
    parts = ak.unflatten(ak.zip(columns), jets.counts[is_valid])
    subject = f"The observable {plugin.name} of the module {plugin.module}"
    try:
        with np.errstate(all="ignore"):
            result = definition.function(parts, **({"radius": jets.radius} if definition.needs_radius else {}))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise JetsymError(
            f"{subject} raised {type(error).__name__}: {cause}. Its particles have the fields {', '.join(columns)}."
        ) from error
    try:
        result = np.ma.filled(ak.to_numpy(result).astype(np.float64, casting="same_kind"), np.nan)
        values[is_valid] = result.reshape(jet_count)
    except TypeError, ValueError:
        raise JetsymError(f"{subject} must return one number for each jet. Reduce with axis=-1.") from None
    return values
