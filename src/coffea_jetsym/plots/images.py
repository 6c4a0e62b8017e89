"""Plots of one jet's image, and of the average image of each class."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..errors import JetsymError
from ..observables import Image, centre_particles, compute_sparse_pixels
from ..observables.adapter import get_layout
from ..observables.evaluation import validate_inputs
from ..observables.image import CHANNELS, DEFAULT_PIXELS
from ..observables.particles import can_derive_field
from .panels import centre_single_jet, create_panel_grid, escape_label, flatten_values, get_class_masks

_TITLES = {
    "pt": "pT fraction",
    "charged_pt": "charged pT fraction",
    "neutral_pt": "neutral pT fraction",
    "charged_count": "charged particles",
}
_DYNAMIC_RANGE = 1e5


def image(
    jet: ak.Array, *, radius: float | None = None, pixels: int = DEFAULT_PIXELS, width: float | None = None
) -> Figure:
    """Plot one jet's image: three channels if its particles have charges, and otherwise pT only.

    Args:
        jet: The particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `jet`.
        pixels: The number of pixels per side.
        width: The side length in η and φ. The default is 2R.

    Returns:
        A figure with one panel per channel.

    Raises:
        JetsymError: If `jet` is not exactly one valid jet, a parameter is invalid, or the width is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> jetsym.plots.image(parts[0], radius=0.4).axes[0].get_title()
        'pT fraction'
    """
    centre_single_jet(jet, radius)
    return average_images(jet, [""], radius=radius, pixels=pixels, width=width)


def average_images(
    parts: ak.Array,
    labels: Any = None,
    *,
    weights: Any = None,
    radius: float | None = None,
    pixels: int = DEFAULT_PIXELS,
    width: float | None = None,
) -> Figure:
    """Plot the mean image of each class, with shared colour scales. Invalid jets are omitted.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        labels: The class of each jet. By default, all jets are in one class.
        weights: The weight of each jet. The default is 1.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        pixels: The number of pixels per side.
        width: The side length in η and φ. The default is 2R.

    Returns:
        A figure with one row per class and one column per channel.

    Raises:
        JetsymError: If an argument is invalid, no jet is valid, or `labels` or `weights` is not one value per jet.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> jetsym.plots.average_images(parts, ["quark"], radius=0.4).axes[0].get_title()
        'quark: pT fraction'
    """
    return plot_class_averages(*sum_images_by_class(parts, labels, weights, radius, pixels, width))


def sum_images_by_class(
    parts: ak.Array,
    labels: Any,
    weights: Any,
    radius: float | None,
    pixels: int = DEFAULT_PIXELS,
    width: float | None = None,
) -> tuple[dict[str, np.ndarray], dict[str, float], float]:
    """Return each class's weighted sum of images, each class's sum of weights, and the image width."""
    spec = Image(pixels, width, "color" if can_derive_field(get_layout(parts).fields, "charge") else "pt")
    pixels = spec.pixels
    validate_inputs(parts, [spec], radius)
    jets = centre_particles(parts, radius, fields=spec.particle_fields)
    sparse_pixels = compute_sparse_pixels(jets, spec)
    flat_indices = sparse_pixels.row.astype(int) * pixels + sparse_pixels.column
    values = np.nan_to_num(sparse_pixels.values)
    weights = jets.is_valid * (1.0 if weights is None else flatten_values("weights", weights, len(jets)))
    sums, totals = {}, {}
    for name, class_mask in get_class_masks(labels, len(jets)).items():
        pixel_weights = np.repeat(weights * class_mask, np.diff(sparse_pixels.offsets))
        sums[name] = np.stack(
            [
                np.bincount(flat_indices, pixel_weights * channel, pixels**2).reshape(pixels, pixels)
                for channel in values.T
            ]
        )
        totals[name] = float(weights @ class_mask)
    return sums, totals, spec.get_width(jets.radius)


def plot_class_averages(sums: Mapping[str, np.ndarray], totals: Mapping[str, float], width: float) -> Figure:
    """Plot `sums[name] / totals[name]` for each class with a positive total weight."""
    means = {name: image_sum / totals[name] for name, image_sum in sums.items() if totals[name] > 0}
    if not means:
        raise JetsymError("There are no usable jets to draw.")
    stack = np.stack(list(means.values()))
    channels = next(names for names in CHANNELS.values() if len(names) == stack.shape[1])
    figure, panels = create_panel_grid("Jet images", len(means) * len(channels), len(channels), (3.9, 3.2))
    for index, axes in enumerate(panels):
        row, channel = divmod(index, len(channels))
        positive_values = stack[:, channel][stack[:, channel] > 0]
        max_value = positive_values.max(initial=0) or 1
        norm = LogNorm(
            np.clip(positive_values.min(initial=max_value), max_value / _DYNAMIC_RANGE, max_value / 10), max_value
        )
        figure.colorbar(draw_pixels(axes, np.ma.masked_less_equal(stack[row, channel], 0), width, norm=norm), ax=axes)
        axes.set(xlabel="Δη", ylabel="Δφ")
        axes.set_title(": ".join(filter(None, [escape_label(list(means)[row]), _TITLES[channels[channel]]])), size=10)
    return figure


def draw_pixels(axes: Any, values: np.ndarray, width: float, **style: Any) -> Any:
    """Draw `values[η, φ]` with η on the horizontal axis and the jet's centre at the origin."""
    low = -(len(values) // 2 + 0.5) * width / len(values)
    return axes.imshow(values.T, origin="lower", extent=(low, low + width) * 2, interpolation="nearest", **style)
