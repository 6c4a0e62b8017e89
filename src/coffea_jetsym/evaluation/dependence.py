"""How a fixed cut on a discriminant depends on the jets' pT and mass."""

from typing import Any

import numpy as np

from .distributions import Histogram
from .labelled_jets import LabelledJets
from .metrics import compute_bin_edges, compute_js_divergence

_MAX_PT_BIN_COUNT = 8
_JETS_PER_PT_BIN = 200
DIVERGENCE_BIN_COUNT = 10


def measure_efficiency_by_pt(passes: np.ndarray, is_signal: np.ndarray, jets: LabelledJets) -> dict[str, Any]:
    """Return the pT bin `edges`, and the `signal` and `background` `efficiency` with its 68% Wilson interval."""
    smaller_class_size = min(np.count_nonzero(is_signal), np.count_nonzero(~is_signal))
    bin_count = int(np.clip(smaller_class_size // _JETS_PER_PT_BIN, 2, _MAX_PT_BIN_COUNT))
    edges = np.quantile(jets.pt, np.linspace(0, 1, bin_count + 1))
    bin_index = np.searchsorted(edges[1:-1], jets.pt, side="right")
    result: dict[str, Any] = {"edges": edges.tolist()}
    for name, weight in (("signal", jets.weight * is_signal), ("background", jets.weight * ~is_signal)):
        total, passing, variance = (
            np.bincount(bin_index, values, bin_count) for values in (weight, weight * passes, weight**2)
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # an empty bin has NaN
            efficiency, effective_count = passing / total, total**2 / variance
            count = effective_count * (fraction := efficiency.clip(0, 1))
            half_width = np.sqrt(count * (1 - fraction) + 0.25)
            lower, upper = ((count + 0.5 + sign * half_width) / (effective_count + 1) for sign in (-1, 1))
        result[name] = {"efficiency": efficiency.tolist(), "lower": lower.tolist(), "upper": upper.tolist()}
    return result


def measure_mass_dependence(passes: np.ndarray, background: LabelledJets) -> dict[str, Any]:
    """Compare the mass spectra of the `background` jets that pass a cut and of those that fail it.

    Returns:
        The Jensen-Shannon `divergence` in bits, in bins of equal weight; its `floor`, which is its expected value
        for a cut that is independent of the mass; and for plots, the bin `edges` and the spectra `all` and `passing`.
    """
    mass, weight = background.mass, background.weight
    quantiles = np.arange(1, DIVERGENCE_BIN_COUNT) / DIVERGENCE_BIN_COUNT
    bin_index = np.searchsorted(np.quantile(mass, quantiles, weights=np.abs(weight), method="inverted_cdf"), mass)
    spectra = [np.bincount(bin_index, weight * mask, DIVERGENCE_BIN_COUNT) for mask in (passes, ~passes)]
    with np.errstate(invalid="ignore", divide="ignore"):
        inverse_count = sum((weight[mask] ** 2).sum() / weight[mask].sum() ** 2 for mask in (passes, ~passes))
    # For close spectra, the divergence is a χ² times `inverse_count` / 8, in nats.
    floor = (len(np.unique(bin_index)) - 1) * inverse_count / (8 * np.log(2))
    edges = compute_bin_edges(mass)
    return {
        "divergence": compute_js_divergence(*spectra),
        "floor": float(np.minimum(floor, 1)),
        "edges": edges.tolist(),
        "all": Histogram.fill_bins(mass, weight, edges).model_dump(mode="json"),
        "passing": Histogram.fill_bins(mass[passes], weight[passes], edges).model_dump(mode="json"),
    }
