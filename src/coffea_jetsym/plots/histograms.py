"""Histograms of observables for each class."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.figure import Figure

from ..errors import JetsymError
from ..observables.validation import convert_input_errors
from .panels import MAX_PANEL_COUNT, create_panel_grid, escape_label, flatten_values, get_class_masks

_BIN_COUNT = 50


def distributions(values: ak.Array | Mapping[str, Any], labels: Any = None, *, weights: Any = None) -> Figure:
    """Plot a histogram of each field, with each class normalised to 1.

    Args:
        values: A record array, or a mapping from names to arrays, with one number per jet in each field.
        labels: The class of each jet. By default, all jets are in one class.
        weights: The weight of each jet. The default is 1.

    Returns:
        A figure with one panel per field.

    Raises:
        JetsymError: If there are no jets, no fields or more than 60, or the arrays do not have one value per jet.

    Examples:
        >>> figure = jetsym.plots.distributions({"tau21": [0.2, 0.3, 0.7]}, ["W", "W", "QCD"])
        >>> figure.axes[0].get_xlabel()
        'tau21'
    """
    with convert_input_errors("values must be a record array or a mapping from names to arrays."):
        names = list(values) if isinstance(values, Mapping) else ak.fields(values)
    if not 0 < len(names) <= MAX_PANEL_COUNT:
        raise JetsymError(
            f"A figure shows 1 to {MAX_PANEL_COUNT} distributions, not {len(names)}. Select fewer fields."
        )
    columns = {name: flatten_values(f"values[{name!r}]", values[name]) for name in names}
    jet_count = len(columns[names[0]])
    if not jet_count:
        raise JetsymError("There are no jets to draw.")
    if any(len(columns[name]) != jet_count or ak.fields(values[name]) for name in names):
        raise JetsymError("Each field must have one number per jet. For images, use plots.average_images.")
    class_masks = get_class_masks(labels, jet_count)
    weights = np.ones(jet_count) if weights is None else flatten_values("weights", weights, jet_count)

    figure, panels = create_panel_grid("Distributions by class", len(names), 6 if len(names) > 12 else 3, (3.4, 2.7))
    for axes, (name, column) in zip(panels, columns.items(), strict=True):
        is_finite = np.isfinite(column)
        edges, scale = _choose_bins(column[is_finite])
        for label, class_mask in class_masks.items():
            mask = class_mask & is_finite
            heights = np.histogram(column[mask], edges, weights=weights[mask])[0] / (weights[mask].sum() or 1)
            axes.stairs(heights, edges, label=escape_label(label), lw=1.3)
        axes.set(xscale=scale, xlim=edges[[0, -1]], xlabel=escape_label(name))
    figure.supylabel("Fraction of jets", size="medium")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=min(len(class_masks), 7),
        frameon=False,
    )
    return figure


def _choose_bins(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Return bin edges between the 0.1% and 99.9% quantiles, and the axis scale: "log" if the values span decades."""
    low, median, high = np.quantile(values, [0.001, 0.5, 0.999], method="nearest") if len(values) else (0, 0, 0)
    if low == high:
        return np.array([low - 0.5, low + 0.5]), "linear"
    if not (values % 1).any():  # integer data: each bin covers the same number of integers
        step = (high - low) // _BIN_COUNT + 1
        return np.arange(low - 0.5, high + step, step), "linear"
    if low >= 0 and median > 0 and high > 10 * median:
        return np.geomspace(np.quantile(values[values > 0], 0.001), high, _BIN_COUNT + 1), "log"
    return np.linspace(low, high, _BIN_COUNT + 1), "linear"
