"""Plots of the average Lund plane of each class, and of a groomed jet."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ..errors import JetsymError, make_unknown_name_error
from ..kernels import map_blocks
from ..kernels.clustering import MASS2
from ..kernels.declustering import DELTA, KT
from ..observables import centre_particles
from ..observables.clustering import get_declusterings, get_jet_momenta
from ..observables.evaluation import validate_radius
from ..observables.groomers import split_groomer
from .panels import centre_single_jet, create_panel_grid, escape_label, flatten_values, get_class_masks

_BIN_WIDTH = 0.25
_LUND_EDGES = np.arange(-1, 7.01, _BIN_WIDTH), np.arange(-4, 7.01, _BIN_WIDTH)  # ln(1/Δ) and ln(kT / GeV)


def lund_plane(parts: ak.Array, labels: Any = None, *, weights: Any = None) -> Figure:
    """Plot the mean density of primary Lund declusterings for each class, with a shared colour scale.

    Args:
        parts: An array whose innermost lists are the particles of one jet. Invalid jets are omitted.
        labels: The class of each jet. By default, all jets are in one class.
        weights: The weight of each jet. The default is 1.

    Returns:
        A figure with one panel per class, in ln(1/Δ) from −1 to 7 and ln(kT / GeV) from −4 to 7.

    Raises:
        JetsymError: If `parts` is invalid, no jet is valid, or `labels` or `weights` is not one value per jet.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> jetsym.plots.lund_plane(parts, ["quark"]).axes[0].get_title()
        'quark'
    """
    return plot_lund_densities(*sum_lund_planes_by_class(parts, labels, weights))


def sum_lund_planes_by_class(
    parts: ak.Array, labels: Any, weights: Any
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return each class's weighted histogram of declusterings, and each class's sum of weights."""
    jets = centre_particles(parts, fields=["mass"])

    def decluster_block(start: int, stop: int) -> np.ndarray:
        offsets, values, *_ = get_declusterings(jets[start:stop])
        return np.column_stack([np.repeat(np.arange(start, stop), np.diff(offsets)), values[:, [DELTA, KT]]])

    rows = np.concatenate([np.empty((0, 3)), *map_blocks(decluster_block, jets.offsets)])
    jet_indices, delta, kt = rows[rows[:, 1] > 0].T
    jet_indices = jet_indices.astype(int)
    coordinates = -np.log(delta), np.log(kt * jets.sum_pt[jet_indices])
    weights = jets.is_valid * (1.0 if weights is None else flatten_values("weights", weights, len(jets)))
    sums, totals = {}, {}
    for name, class_mask in get_class_masks(labels, len(jets)).items():
        sums[name] = np.histogram2d(*coordinates, _LUND_EDGES, weights=(weights * class_mask)[jet_indices])[0]
        totals[name] = float(weights @ class_mask)
    return sums, totals


def plot_lund_densities(sums: Mapping[str, np.ndarray], totals: Mapping[str, float]) -> Figure:
    """Plot `sums[name] / totals[name]` per unit area for each class with a positive total weight."""
    densities = {name: sums[name] / totals[name] / _BIN_WIDTH**2 for name in sums if totals[name] > 0}
    if not densities:
        raise JetsymError("There are no usable jets to draw.")
    max_density = max(density.max() for density in densities.values()) or 1
    figure, panels = create_panel_grid("Primary Lund plane", len(densities), 4, (4.0, 3.6))
    for axes, (name, density) in zip(panels, densities.items(), strict=True):
        mesh = axes.pcolormesh(*_LUND_EDGES, np.ma.masked_equal(density.T, 0), vmin=0, vmax=max_density)
        axes.set(xlabel="ln(1 / Δ)", ylabel="ln(kT / GeV)", title=escape_label(name))
    figure.colorbar(mesh, ax=panels, label="declusterings per jet and unit area")
    return figure


def groomed_jet(jet: ak.Array, *, groomer: str = "sd", radius: float | None = None) -> Figure:
    """Plot one jet's particles (area ∝ pT), with those that a groomer removes in grey.

    Args:
        jet: The particles of one jet.
        groomer: A grooming suffix, such as `"sd"`, `"sd_z0p2_b1"` or `"trim"`.
        radius: The jet radius R. The default is the one that `constituents` stored in `jet`.

    Returns:
        A figure with one panel. Its title gives the invariant mass before and after grooming.

    Raises:
        JetsymError: If `jet` is not exactly one valid jet, `groomer` is invalid, or it needs an unknown radius.

    Examples:
        >>> parts = ak.zip({"pt": [[60.0, 1.0, 40.0]], "eta": [[0.0, 0.7, 0.2]], "phi": 0.0})
        >>> jetsym.plots.groomed_jet(parts[0]).axes[0].get_title()
        'sd: mass 11.7 → 9.8 GeV'
    """
    label = str(groomer).removeprefix("_")
    if not (split := split_groomer(f"jet_{label}")) or split[0] != "jet":
        raise make_unknown_name_error("groomer", groomer, ["sd", "sd_z0p2_b1", "trim", "trim_r0p3_f0p03"])
    centred_jet = centre_single_jet(jet, radius, fields=["mass"])
    validate_radius(jet, radius, split[1].needs_radius)
    mask = split[1].compute_mask(centred_jet)
    masses = [
        np.sqrt(get_jet_momenta(jets)[0, MASS2]) * jets.sum_pt[0] if jets.is_valid[0] else 0
        for jets in (centred_jet, centred_jet.select_particles(mask))
    ]
    figure, (axes,) = create_panel_grid("A groomed jet", 1, 1, (4.6, 4.6))
    for selection, colour, name in ((~mask, "0.65", "removed"), (mask, "seagreen", "kept")):
        x, y, z = (values[selection] for values in (centred_jet.x, centred_jet.y, centred_jet.z))
        axes.scatter(x, y, s=6 + 1500 * z, color=colour, alpha=0.7, lw=0, label=f"{name}: {len(z)}")
    if centred_jet.radius:
        axes.add_patch(Circle((0, 0), centred_jet.radius, fill=False, color="0.5", lw=0.7, ls=":"))
    limit = 1.12 * max(float(np.abs([centred_jet.x, centred_jet.y]).max()), centred_jet.radius or 0.01)
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal", xlabel="Δη", ylabel="Δφ")
    axes.set_title(f"{label}: mass {masses[0]:.1f} → {masses[1]:.1f} GeV")
    for handle in axes.legend(fontsize=8, loc="upper right").legend_handles:
        handle.set_sizes([24])
    return figure
