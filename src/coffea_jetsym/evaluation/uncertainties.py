"""The statistical uncertainties of the metrics, from test sets, folds or a bootstrap over events."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import JetsymError
from ..observables.validation import validate_integer
from .labelled_jets import LabelledJets
from .metrics import performance

MAX_TEST_SET_COUNT = 1000
_MAX_TEST_SET_SIZE = 10**12
_MAX_BOOTSTRAP_JET_COUNT = 50_000


def _aggregate_metrics(results: Sequence[Any], statistic: Callable[[list[float]], Any]) -> Any:
    """Apply `statistic` to each metric across several `results` of `performance`, keeping their nested structure."""
    if not isinstance(results[0], dict):
        return float(statistic(list(results))) if len(results) > 1 else np.nan
    names = dict.fromkeys(name for result in results for name in result)
    return {
        name: _aggregate_metrics([result[name] for result in results if name in result], statistic) for name in names
    }


def compute_spread(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the `mean` and standard deviation `std` of several `results` of `performance`, and the list as `each`."""
    std = _aggregate_metrics(results, lambda values: np.std(values, ddof=1))
    return {"mean": _aggregate_metrics(results, np.mean), "std": std, "each": list(results)}


def evaluate_test_sets(
    probabilities: np.ndarray,
    sample: LabelledJets,
    background: str,
    *,
    set_count: int = 10,
    jet_count: int | None = None,
) -> dict[str, Any]:
    """Return `compute_spread` over `set_count` test sets of complete events, with about `jet_count` jets in each.

    By default, the sample is divided equally. The sets are disjoint if the sample is large enough, and are otherwise
    drawn with replacement. The result's `method` is "disjoint" or "bootstrap" accordingly.
    """
    set_count = validate_integer("The number of test sets", set_count, 1, MAX_TEST_SET_COUNT)
    if not len(sample):
        raise JetsymError("The sample has no jets to draw test sets from.")
    set_fraction = 1 / set_count
    if jet_count is not None:
        set_fraction = validate_integer("jet_count", jet_count, 1, _MAX_TEST_SET_SIZE) / len(sample)
    _, event_index = np.unique(sample.event, return_inverse=True)
    event_count, generator = event_index.max() + 1, np.random.default_rng(0)
    is_disjoint = set_fraction <= 1 / set_count
    set_index = generator.permutation(event_count) // max(1, int(set_fraction * event_count))
    results = []
    for index in range(set_count):
        draw_counts = (set_index == index if is_disjoint else generator.poisson(set_fraction, event_count))[event_index]
        test_set = sample.with_weights(sample.weight * draw_counts)[draw_counts > 0]
        if len(test_set):
            results.append(performance(probabilities[draw_counts > 0], test_set, background))
    if event_count < 2 or not results:  # one event has no spread: every draw of it gives the same metrics
        results = [performance(probabilities, sample, background)]
    return {
        "method": "disjoint" if is_disjoint else "bootstrap",
        "jets": round(set_fraction * len(sample)),
        **compute_spread(results),
    }


def estimate_standard_errors(probabilities: np.ndarray, sample: LabelledJets, background: str) -> dict[str, Any]:
    """Return the standard error of each metric of `performance` due to the sample's size, by an event bootstrap."""
    jet_count = min(len(sample), _MAX_BOOTSTRAP_JET_COUNT)
    results = evaluate_test_sets(probabilities, sample, background, set_count=30, jet_count=jet_count)["each"]
    return _aggregate_metrics(results, lambda values: np.std(values, ddof=1) * np.sqrt(jet_count / len(sample)))
