"""ROC curves, and the summary metrics that are computed after every epoch. Weights may be negative."""

from dataclasses import dataclass

import numpy as np

type Ranking = tuple[np.ndarray, np.ndarray]
"""The distinct scores in descending order after a leading infinity, and each jet's index into them."""


def rank_scores(score: np.ndarray) -> Ranking:
    values, rank = np.unique(-score, return_inverse=True)
    return np.append(np.inf, -values), rank + 1


@dataclass(frozen=True)
class Roc:
    """The signal and background efficiencies of `score >= threshold`, in descending order of `threshold`."""

    threshold: np.ndarray
    signal: np.ndarray
    background: np.ndarray
    background_variance: np.ndarray
    """The sum of the squared weights of the passing background jets, as fractions of the total weight."""

    @classmethod
    def from_scores(cls, score: np.ndarray, is_signal: np.ndarray, weight: np.ndarray) -> Roc:
        return cls.from_ranking(rank_scores(score), is_signal, weight)

    @classmethod
    def from_ranking(cls, ranking: Ranking, is_signal: np.ndarray, weight: np.ndarray) -> Roc:
        threshold, rank = ranking
        background_weight = weight * ~is_signal
        signal, background, variance = (
            np.bincount(rank, values, len(threshold)).cumsum()
            for values in (weight * is_signal, background_weight, np.square(background_weight, dtype=np.float64))
        )
        with np.errstate(invalid="ignore"):  # the efficiency of an empty signal or background is NaN
            return cls(threshold, signal / signal[-1], background / background[-1], variance / background[-1] ** 2)

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.signal, self.background))


def compute_mean_auc(probabilities: np.ndarray, label: np.ndarray, weight: np.ndarray) -> float:
    """Return the AUC for two classes, or the mean of the one-versus-rest AUCs for more."""
    class_indices = [1] if probabilities.shape[1] == 2 else np.unique(label)
    return float(
        np.mean([Roc.from_scores(probabilities[:, index], label == index, weight).auc for index in class_indices])
    )


def compute_summary_metrics(probabilities: np.ndarray, label: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    """Return the weighted `auc`, `accuracy` and cross-entropy `loss`."""
    true_class_probability = probabilities[np.arange(len(label)), label]
    return {
        "auc": compute_mean_auc(probabilities, label, weight),
        "accuracy": float(np.average(probabilities.argmax(axis=1) == label, weights=weight)),
        "loss": float(np.average(-np.log(true_class_probability.clip(min=1e-30)), weights=weight)),
    }
