"""The plug-ins that a tagger needs, and the check that the registered ones are those of its training."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from .._utils.options import Options
from .._utils.plugins import Plugin, PluginKind, describe_registration, find_plugin
from ..datasets.inputs import Inputs
from ..errors import JetsymError
from ..observables.plugin import compute_reference_values
from .models import Architecture, list_architecture_plugins


class PluginRecord(Options):
    kind: PluginKind
    name: str
    module: str
    """Shown in an error message, and never imported."""
    reference_values: tuple[float | None, ...] = ()
    """An observable's values on fixed jets. Unlike a hash of its code, they are unchanged by a refactoring."""


def create_plugin_records(model: Architecture, inputs: Inputs) -> tuple[PluginRecord, ...]:
    plugins = [*list_architecture_plugins(model), *(inputs.features.plugins if inputs.features else ())]
    return tuple(
        PluginRecord(
            kind=plugin.kind,
            name=plugin.name,
            module=plugin.module,
            reference_values=_compute_stored_values(plugin, inputs.radius),
        )
        for plugin in plugins
    )


def resolve_plugins(records: Iterable[PluginRecord]) -> tuple[Plugin, ...]:
    """Return the registered plug-in for each of `records`."""
    plugins = []
    for record in records:
        if (plugin := find_plugin(record.kind, record.name)) is None:
            remedy = describe_registration(record.module)
            raise JetsymError(f"The {record.kind} {record.name!r} is not registered. {remedy}")
        plugins.append(plugin)
    return tuple(plugins)


def validate_plugins(records: tuple[PluginRecord, ...], radius: float) -> None:
    """Raise if an observable now gives other values than when `records` were created."""
    for record, plugin in zip(records, resolve_plugins(records), strict=True):
        if not record.reference_values:
            continue
        expected, actual = np.array(record.reference_values, float), compute_reference_values(plugin, radius)
        tolerance = 1e-5 * np.abs(np.nan_to_num(expected)).max()
        if not np.allclose(np.where(np.isfinite(actual), actual, np.nan), expected, 1e-4, tolerance, equal_nan=True):
            raise JetsymError(
                f"The observable {record.name!r} of the module {plugin.module} gives other values than when this "
                "tagger was trained. Restore its definition, or train the tagger again."
            )


def _compute_stored_values(plugin: Plugin, radius: float) -> tuple[float | None, ...]:
    if plugin.kind == "observable":
        with suppress(JetsymError):  # a function may reject the synthetic values of its further fields
            values = compute_reference_values(plugin, radius).tolist()
            return tuple(value if np.isfinite(value) else None for value in values)
    return ()
