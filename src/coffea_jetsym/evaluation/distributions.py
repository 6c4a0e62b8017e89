"""Histograms of a discriminant for signal and background. A tagger stores those of its training jets."""

from typing import Self

import numpy as np
from scipy.special import expit

from .._utils.options import Options
from .labelled_jets import LabelledJets, draw_rows_per_class, get_class_index
from .metrics import BIN_COUNT, compute_bin_edges, iterate_discriminants

_MAX_STORED_CLASS_COUNT = 11  # the background and the signal classes that a report plots
_MIN_STORED_JET_COUNT, _MAX_STORED_JET_COUNT = 2000, 6000


class Histogram(Options):
    """The fraction of the total weight in each bin, and its statistical error."""

    fractions: tuple[float, ...]
    errors: tuple[float, ...]

    @classmethod
    def fill_bins(cls, values: np.ndarray, weight: np.ndarray, edges: np.ndarray) -> Self:
        """Fill the bins `edges`. The first and last bin include the underflow and overflow."""
        bin_index = np.searchsorted(edges[1:-1], values, side="right")
        weight = weight / (weight.sum() or 1)
        sums, variances = (np.bincount(bin_index, weight**power, len(edges) - 1) for power in (1, 2))
        return cls(fractions=sums.round(6).tolist(), errors=np.sqrt(variances).round(6).tolist())


class ScoreDistribution(Options):
    """The histograms of one discriminant."""

    edges: tuple[float, ...]
    signal: Histogram
    background: Histogram

    @classmethod
    def from_scores(cls, score: np.ndarray, is_signal: np.ndarray, weight: np.ndarray) -> Self:
        """Histogram `score` over the range that holds 99% of its finite values."""
        finite_scores = score[np.isfinite(score)]
        return cls._from_edges(
            compute_bin_edges(finite_scores if len(finite_scores) else np.zeros(1)), score, is_signal, weight
        )

    @classmethod
    def from_log_ratios(cls, log_ratio: np.ndarray, is_signal: np.ndarray, weight: np.ndarray) -> Self:
        """Histogram p_signal / (p_signal + p_background) from 0 to 1."""
        return cls._from_edges(np.arange(BIN_COUNT + 1) / BIN_COUNT, expit(log_ratio), is_signal, weight)

    @classmethod
    def _from_edges(cls, edges: np.ndarray, score: np.ndarray, is_signal: np.ndarray, weight: np.ndarray) -> Self:
        signal, background = (Histogram.fill_bins(score[mask], weight[mask], edges) for mask in (is_signal, ~is_signal))
        return cls(edges=edges.tolist(), signal=signal, background=background)


def select_stored_jets[Jets: LabelledJets](sample: Jets, background: str) -> Jets:
    """Return the jets of a training sample that are scored for the stored distributions.

    They are about a tenth of the sample, so that scoring them adds little to the time of a training.
    """
    jet_count = np.clip(len(sample.label) // 10, _MIN_STORED_JET_COUNT, _MAX_STORED_JET_COUNT)
    class_indices = list(dict.fromkeys([get_class_index(sample, background), *range(len(sample.classes))]))
    return sample[draw_rows_per_class(sample, class_indices[:_MAX_STORED_CLASS_COUNT], int(jet_count))]


def compute_score_distributions(
    probabilities: np.ndarray, sample: LabelledJets, background: str
) -> dict[str, ScoreDistribution]:
    """Return the distribution of the discriminant against `background` for each signal class with jets."""
    return {
        name: ScoreDistribution.from_log_ratios(score, is_signal, sample.weight[mask])
        for name, mask, score, is_signal in iterate_discriminants(probabilities, sample, background)
    }
