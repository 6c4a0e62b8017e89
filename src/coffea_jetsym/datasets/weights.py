"""Convert the weights of a sample's jets to training weights."""

import numpy as np

from ..errors import JetsymError
from .sample import Sample

_JETS_PER_CELL = 200
_MAX_BIN_COUNT = 30


def compute_training_weights(
    sample: Sample, *, cancel_negative: bool, reweight: tuple[str, ...], balance: bool
) -> np.ndarray:
    """Return the weights, with mean 1, after cancelling negative ones, equalising spectra and balancing classes."""
    weight, class_count = sample.weight.astype(np.float64), len(sample.classes)
    if cancel_negative and (weight < 0).any():
        weight = _cancel_negative_weights(weight, _assign_cells(sample, ("pt", "mass")) * class_count + sample.label)
    if reweight:
        weight = _equalise_spectra(weight, sample, _assign_cells(sample, reweight))
    if balance:
        weight = weight / np.bincount(sample.label, weight)[sample.label]
    return weight / weight.mean()


def _assign_cells(sample: Sample, variables: tuple[str, ...]) -> np.ndarray:
    """Return each jet's cell index in a quantile grid over `variables`. The smallest class sets the bin count."""
    bin_count = int(
        np.clip((min(sample.class_counts.values()) / _JETS_PER_CELL) ** (1 / len(variables)), 2, _MAX_BIN_COUNT)
    )
    cell_index = np.zeros(len(sample), np.int64)
    for variable in variables:
        values = getattr(sample, variable)
        cell_index = cell_index * bin_count + np.searchsorted(
            np.quantile(values, np.arange(1, bin_count) / bin_count), values
        )
    return cell_index


def _cancel_negative_weights(weight: np.ndarray, cell_index: np.ndarray) -> np.ndarray:
    """Return `abs(weight)`, scaled so that each cell keeps its signed sum, or gets 0 if that sum is negative.

    With signed weights the loss has no lower bound: misclassifying a jet of negative weight reduces it without limit.
    """
    signed_sums, absolute_sums = np.bincount(cell_index, weight), np.bincount(cell_index, np.abs(weight))
    return np.abs(weight) * _divide_clipped(signed_sums, absolute_sums)[cell_index]


def _equalise_spectra(weight: np.ndarray, sample: Sample, cell_index: np.ndarray) -> np.ndarray:
    """Reweight every class to the cell-wise minimum of the classes' spectra, which keeps all weights bounded."""
    sums = np.zeros((len(sample.classes), cell_index.max() + 1))
    np.add.at(sums, (sample.label, cell_index), weight)
    spectra = sums / sums.sum(axis=1, keepdims=True)
    common_spectrum = spectra.min(axis=0).clip(min=0)
    if not common_spectrum.any():
        raise JetsymError("The classes' spectra do not overlap, so they cannot be equalised. Omit --reweight.")
    return weight * _divide_clipped(common_spectrum / common_spectrum.sum(), spectra)[sample.label, cell_index]


def _divide_clipped(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `max(numerator, 0) / denominator`, or 0 where `denominator` is not positive."""
    return np.divide(numerator.clip(min=0), denominator, out=np.zeros_like(denominator), where=denominator > 0)
