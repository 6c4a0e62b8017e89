"""The text of the metrics, inputs and options in evaluation and comparison reports."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..observables import Features
from .html import format_measurement

_LARGE_SETS = "jrm", "nsub", "efp", "jrm_sd", "nsub_sd", "efp_sd"


def format_metric(name: str, value: float | None, error: float | None = None) -> str:
    """Format the metric `name` with its usual unit and number of digits."""
    if name.startswith("rejection"):
        return format_measurement(value, error, digits=2 if error and error < 0.25 else 1)
    is_percentage = name.endswith(("accuracy", "efficiency"))
    return format_measurement(value, error, digits=2 if is_percentage else 4, percent=is_percentage)


def format_limit(limit: float) -> str:
    """Format a lower limit on a rejection, rounded down."""
    return f"> {math.floor(limit):,}" if limit >= 10 else f"> {math.floor(10 * limit) / 10:.1f}"


def format_result(name: str, result: Mapping[str, Any] | None) -> str:
    """Format the metric `name` of a discriminant with its error, or its limit if it has one."""
    if result is None:
        return format_metric(name, None)
    if name in result.get("limits", ()):
        return format_limit(result["limits"][name])
    return format_metric(name, result[name], result["errors"][name])


def format_inputs(inputs: Mapping[str, Sequence[str]]) -> str:
    """List a tagger's inputs of each kind. The fields of a complete large feature set are replaced by its name."""
    features = list(inputs.get("features", ()))
    for set_name in _LARGE_SETS:
        if (fields := set(Features(set_name).fields)) <= set(features):
            features = [name for name in features if name not in fields] + [f"the {len(fields)} fields of {set_name}"]
    names_by_kind = {kind: features if kind == "features" else names for kind, names in inputs.items()}
    return "; ".join(f"{kind.replace('_', ' ')}: {', '.join(names)}" for kind, names in names_by_kind.items())


def format_mass_label(selection: Mapping[str, Any]) -> str:
    """Return the axis label of the mass. An expression's unit is unknown."""
    return f"Jet mass: {selection['mass']}" if selection["mass"] else "Jet mass [GeV]"


def describe_selection(selection: Mapping[str, Any]) -> dict[str, str]:
    """Return the facts that say which jets a report is about. `selection` is that entry of metrics.json."""
    class_cuts = "; ".join(f"{name}: {text}" for name, text in selection["class_cuts"].items())
    return {
        "Collection": ", ".join(selection["collections"]) or "given as arrays",
        "Label": ", ".join(selection["label"]) or class_cuts or "given with the inputs",
        "Cut": selection["cut"] or "none",
        "Weight": selection["weight"] or "none",
        "Mass": selection["mass"] or "the ungroomed jet mass",
    }
