"""Plots of a jet with its reference jets, as in Figs. 2 and 3 of the JRM paper."""

from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ..observables import jrm, reference_jet
from ..observables.jrm import JRM
from ..observables.validation import convert_to_list
from .panels import MAX_PANEL_COUNT, centre_single_jet, create_panel_grid


def reference_jets(
    jet: ak.Array,
    *,
    radius: float | None = None,
    n: int | Iterable[int] = (2, 3, 4, 8),
    kappa: float = 1.0,
    beta: float = 1.0,
    ring: str = "mean",
) -> Figure:
    """Plot one jet's particles (area ∝ pT), the fitted ring, and a line from each particle to its nearest point.

    Args:
        jet: The particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `jet`.
        n: The number of points on the ring; one value or several.
        kappa: The exponent of the pT fractions.
        beta: The exponent of the distances.
        ring: The ring radius: `"mean"` is r̄ = Σ z r, and `"edge"` is R.

    Returns:
        A figure with one panel per value of `n`.

    Raises:
        JetsymError: If `jet` is not exactly one valid jet, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> len(jetsym.plots.reference_jets(parts[0], radius=0.4, n=(2, 3)).axes)
        2
    """
    specs = [JRM(point_count, kappa, beta, ring=ring) for point_count in convert_to_list("n", n, MAX_PANEL_COUNT)]
    point_counts, centred_jet = list(dict.fromkeys(spec.n for spec in specs)), centre_single_jet(jet, radius)
    options: dict[str, Any] = {"radius": radius, "n": point_counts, "kappa": kappa, "beta": beta, "ring": ring}
    values, ring_parameters = (
        np.ravel(ak.to_list(ak.unzip(function(jet, **options)))) for function in (jrm, reference_jet)
    )
    assert centred_jet.radius is not None
    particles = centred_jet.x + 1j * centred_jet.y
    ring_radius = ring_parameters[0] if ring == "mean" else centred_jet.radius
    axis_limit = 1.12 * max(ring_radius, abs(particles).max(), centred_jet.radius / 20)

    figure, panels = create_panel_grid("A jet and its reference jets", len(point_counts), 4, (3.2, 3.4))
    for axes, point_count, value, theta in zip(panels, point_counts, values, ring_parameters[1:], strict=True):
        points = ring_radius * np.exp(1j * (theta + 2 * np.pi * np.arange(point_count) / point_count))
        segments = np.stack([particles, points[abs(particles[:, None] - points).argmin(axis=1)]], axis=1)
        axes.add_collection(
            LineCollection(list(np.stack([segments.real, segments.imag], axis=-1)), colors="0.78", lw=0.5, zorder=1)
        )
        axes.add_patch(Circle((0, 0), ring_radius, fill=False, color="deeppink", lw=0.7, ls="--"))
        axes.add_patch(Circle((0, 0), centred_jet.radius, fill=False, color="0.5", lw=0.7, ls=":"))
        axes.scatter(
            centred_jet.x,
            centred_jet.y,
            s=2 + 1200 * centred_jet.z,
            color="seagreen",
            alpha=0.6,
            lw=0,
            label="particles",
        )
        axes.scatter(points.real, points.imag, s=24, color="deeppink", edgecolors="white", lw=0.5, label="reference")
        axes.set(
            xlim=(-axis_limit, axis_limit), ylim=(-axis_limit, axis_limit), aspect="equal", xlabel="Δη", ylabel="Δφ"
        )
        axes.set_title(rf"JRM$_{{{point_count}}}^{{\,{kappa:g},{beta:g}}}$ = {value:.3g}")
    for handle in panels[0].legend(fontsize=8, loc="upper right").legend_handles:
        handle.set_sizes([24])
    return figure
