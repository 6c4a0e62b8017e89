"""Attention maps over jet images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..errors import JetsymError
from .images import draw_pixels

_MAX_JET_COUNT = 20
_PANELS_PER_ROW = 7


def plot_attention(images: np.ndarray, maps: np.ndarray, width: float, labels: Sequence[str] | None = None) -> Figure:
    """Plot the pT of each of `images` (jets, channels, η, φ), then each layer of `maps` (jets, layers, η, φ).

    Each attention map has its own colour scale, from its minimum to its maximum.
    """
    jet_count, layer_count = maps.shape[:2]
    if not 0 < jet_count <= _MAX_JET_COUNT:
        raise JetsymError(f"An attention plot shows 1 to {_MAX_JET_COUNT} jets, not {jet_count}. Select fewer.")
    rows_per_jet = -(-layer_count // (_PANELS_PER_ROW - 1))
    column_count = -(-layer_count // rows_per_jet)
    figure = Figure((1.5 * (column_count + 1) + 1, 1.6 * rows_per_jet * jet_count + 0.5), dpi=110, layout="constrained")
    figure.set_label("Attention by layer over the jet image")
    panels = figure.subplots(jet_count * rows_per_jet, column_count + 1, squeeze=False).reshape(
        jet_count, rows_per_jet, column_count + 1
    )
    for jet, (image, jet_maps) in enumerate(zip(images, maps, strict=True)):
        image_axes, layer_axes = panels[jet, 0, 0], panels[jet, :, 1:].ravel()
        draw_pixels(image_axes, np.ma.masked_less_equal(image[:2].sum(axis=0), 0), width, norm=LogNorm(1e-4, 1))
        image_axes.set(xlabel="Δη", ylabel="Δφ")
        image_axes.set_title(labels[jet] if labels else f"Jet {jet}", size=9, parse_math=False)
        image_axes.tick_params(labelsize=7)
        for layer, (axes, values) in enumerate(zip(layer_axes, jet_maps, strict=False)):
            mappable = draw_pixels(axes, values, width, cmap="magma")
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"Layer {layer + 1}", size=9)
        for axes in (*panels[jet, 1:, 0], *layer_axes[layer_count:]):
            axes.set_axis_off()
    colorbar = figure.colorbar(
        mappable, ax=panels.ravel().tolist(), shrink=min(1, 2 / (rows_per_jet * jet_count)), label="Attention"
    )
    colorbar.set_ticks([mappable.norm.vmin or 0, mappable.norm.vmax or 1], labels=["least", "most"])
    return figure
