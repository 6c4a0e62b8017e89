"""The metrics of a tagger on a labelled sample. All of them use the sample's signed weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import jensenshannon

from ..errors import JetsymError
from .curves import Roc, compute_summary_metrics
from .labelled_jets import LabelledJets, get_class_index
from .limits import compute_rejection_limit, has_enough_jets
from .thresholds import ThresholdMap, compute_log_ratio

SIGNAL_EFFICIENCIES = (0.3, 0.5, 0.7, 0.9)
BACKGROUND_EFFICIENCIES = (0.1, 0.01, 0.001)
BIN_COUNT = 20


def iterate_discriminants(
    probabilities: np.ndarray, sample: LabelledJets, background: str
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each non-empty signal class, with a mask of its jets and the background's.

    The mask is followed by those jets' ln(p_class / p_background), and by whether they are signal.
    """
    background_index, counts = get_class_index(sample, background), sample.class_counts
    for index, name in enumerate(sample.classes):
        if index != background_index and counts[name] and counts[background]:
            mask = (sample.label == index) | (sample.label == background_index)
            score = compute_log_ratio(probabilities[mask, index], probabilities[mask, background_index])
            yield name, mask, score, sample.label[mask] == index


def compute_background_rocs(
    probabilities: np.ndarray, sample: LabelledJets, background: str
) -> Iterator[tuple[str, Roc]]:
    """Yield each non-empty signal class with its ROC curve against `background`."""
    for name, mask, score, is_signal in iterate_discriminants(probabilities, sample, background):
        yield name, Roc.from_scores(score, is_signal, sample.weight[mask])


def performance(probabilities: np.ndarray, sample: LabelledJets, background: str) -> dict[str, Any]:
    """Compute the weighted classification metrics of `probabilities` on `sample`.

    Args:
        probabilities: An array of shape (jets, classes), as `tagger.predict(sample)` returns.
        sample: The labelled jets.
        background: The name of the class whose rejection is computed.

    Returns:
        A dictionary with `auc`, `accuracy`, `balanced_accuracy`, `loss` and `per_class`. That last entry has the
        `accuracy` and one-versus-rest `auc` of each class with jets and, for signal classes, `rejection_30` and
        `rejection_50`: the inverse background efficiency at 30% and 50% signal efficiency.

    Raises:
        JetsymError: If `probabilities` has another shape, or `background` is not a class of `sample`.

    Examples:
        >>> from coffea_jetsym.training import performance
        >>> from coffea_jetsym.workflows import Source
        >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
        >>> sample = source.sample(tagger.inputs)
        >>> metrics = performance(np.eye(2)[sample.label], sample, background="0")
        >>> metrics["auc"], metrics["accuracy"]
        (1.0, 1.0)
    """
    if (shape := np.shape(probabilities)) != (expected_shape := (len(sample), len(sample.classes))):
        raise JetsymError(f"probabilities has the shape {shape}, not {expected_shape}. Pass tagger.predict(sample).")
    label, weight = sample.label, sample.weight
    accuracies = np.diag(compute_confusion_matrix(probabilities, sample))
    per_class = {
        name: {
            "accuracy": float(accuracies[index]),
            "auc": Roc.from_scores(probabilities[:, index], label == index, weight).auc,
        }
        for index, (name, count) in enumerate(sample.class_counts.items())
        if count
    }
    for name, roc in compute_background_rocs(probabilities, sample, background):
        for percent in (30, 50):
            per_class[name][f"rejection_{percent}"] = _get_working_point(roc, roc.signal >= percent / 100)["rejection"]
    balanced_accuracy = float(np.nanmean(accuracies))
    return {
        **compute_summary_metrics(probabilities, label, weight),
        "balanced_accuracy": balanced_accuracy,
        "per_class": per_class,
    }


def compute_confusion_matrix(probabilities: np.ndarray, sample: LabelledJets) -> np.ndarray:
    """Return the matrix [true class, predicted class], with each row normalised to 1. An empty class has NaN."""
    class_count = len(sample.classes)
    cells = sample.label.astype(np.int64) * class_count + probabilities.argmax(axis=1)
    sums = np.bincount(cells, sample.weight, class_count**2).reshape(class_count, class_count)
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums / sums.sum(axis=1, keepdims=True)


def find_working_points(roc: Roc) -> list[dict[str, float]]:
    """Return the cuts at `SIGNAL_EFFICIENCIES` and `BACKGROUND_EFFICIENCIES`, in descending order of threshold."""
    points = [_get_working_point(roc, roc.signal >= efficiency) for efficiency in SIGNAL_EFFICIENCIES]
    points += [_get_working_point(roc, roc.background >= efficiency) for efficiency in BACKGROUND_EFFICIENCIES]
    return sorted({point["threshold"]: point for point in points}.values(), key=lambda point: -point["threshold"])


def _get_working_point(roc: Roc, is_efficiency_reached: np.ndarray) -> dict[str, float]:
    """Return the threshold, efficiencies and rejection at the first point of `roc` where the mask is true.

    If few background jets pass, the result also has a `rejection_limit`.
    """
    index = int(is_efficiency_reached.argmax())
    background_efficiency = float(roc.background[index])
    return {
        "threshold": float(1 / (1 + np.exp(-roc.threshold[index]))),  # on p_class / (p_class + p_background)
        "signal_efficiency": float(roc.signal[index]),
        "background_efficiency": background_efficiency,
        "rejection": 1 / background_efficiency if background_efficiency > 0 else np.nan,
        **({} if has_enough_jets(roc, index) else {"rejection_limit": compute_rejection_limit(roc, index)}),
    }


def measure_sculpting(
    probabilities: np.ndarray, sample: LabelledJets, background: str, signal: str, maps: tuple[ThresholdMap, ...]
) -> dict[str, Any]:
    """Compare the background mass spectra after a constant cut and after the threshold map of equal efficiency.

    `divergence` is the Jensen-Shannon divergence in bits between the passing and failing spectra: 0 means no sculpting.

    Returns:
        The bin edges `mass_edges`, the inclusive background `spectrum`, and `cuts`: for each background efficiency,
        the efficiencies, `divergence` and `spectrum` of the `plain` cut and, if `maps` has one, the `mapped` cut.
    """
    columns = get_class_index(sample, signal), get_class_index(sample, background)
    is_signal, is_background = (sample.label == column for column in columns)
    score = compute_log_ratio(probabilities[:, columns[0]], probabilities[:, columns[1]])
    roc = Roc.from_scores(score, ~is_background, sample.weight * (is_signal | is_background))
    mass_edges = compute_bin_edges(sample.mass[is_background])

    def compute_spectrum(mask: np.ndarray) -> np.ndarray:
        return np.histogram(sample.mass[mask & is_background], mass_edges, weights=sample.weight[mask & is_background])[
            0
        ]

    def evaluate_cut(passes: np.ndarray) -> dict[str, Any]:
        return {
            "signal_efficiency": float(np.average(passes[is_signal], weights=sample.weight[is_signal])),
            "background_efficiency": float(np.average(passes[is_background], weights=sample.weight[is_background])),
            "divergence": compute_js_divergence(compute_spectrum(passes), compute_spectrum(~passes)),
            "spectrum": compute_spectrum(passes).tolist(),
        }

    map_by_efficiency = {
        threshold_map.efficiency: threshold_map for threshold_map in maps if threshold_map.signal == signal
    }
    cuts = []
    for efficiency in sorted({0.1, *map_by_efficiency}, reverse=True):
        threshold = roc.threshold[(roc.background >= efficiency).argmax()]
        cuts.append({"efficiency": efficiency, "plain": evaluate_cut(score >= threshold)})
        if efficiency in map_by_efficiency:
            cuts[-1]["mapped"] = evaluate_cut(score > map_by_efficiency[efficiency](sample.mass, sample.pt))
    return {"mass_edges": mass_edges.tolist(), "spectrum": compute_spectrum(is_background).tolist(), "cuts": cuts}


def compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return equal bins over the range that holds 99% of `values`."""
    return np.histogram_bin_edges([], BIN_COUNT, np.quantile(values, [0.005, 0.995]).tolist())


def compute_js_divergence(first_spectrum: np.ndarray, second_spectrum: np.ndarray) -> float:
    """Return the Jensen-Shannon divergence of two histograms in bits, or NaN if one is empty."""
    spectra = np.clip([first_spectrum, second_spectrum], 0, None)
    if not spectra.sum(axis=1).all():
        return np.nan
    return float(jensenshannon(*spectra, base=2) ** 2)
