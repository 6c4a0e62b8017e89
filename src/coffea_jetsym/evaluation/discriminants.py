"""The metrics of discriminants on the same signal and background jets, with a paired bootstrap over events."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from .curves import Ranking, Roc, rank_scores
from .dependence import measure_efficiency_by_pt, measure_mass_dependence
from .labelled_jets import LabelledJets
from .limits import CONFIDENCE_LEVEL, compute_rejection_limit, has_enough_jets

REJECTION_PERCENTAGES = {"rejection_30": 30, "rejection_50": 50, "rejection_70": 70}
"""The signal efficiency of each reported rejection."""
CUT_PERCENTAGE = 50
"""The signal efficiency of the cut whose dependence on pT and mass is measured."""

_SIGNAL_EFFICIENCIES = np.arange(101) / 100  # indexed by percentage
_MAX_RELATIVE_ERROR = 0.5
_REPLICA_COUNT_RANGE = 50, 400
_RESAMPLED_JET_COUNT = 20_000_000  # summed over replicas, unless that gives too few of them


@dataclass(frozen=True)
class _Replicas:
    """A discriminant's metrics in each bootstrap replica."""

    auc: np.ndarray
    background_efficiency: np.ndarray
    """Indexed as [replica, signal efficiency in percent]."""

    def compute_quantile(self, quantile: float) -> np.ndarray:
        """Return that quantile of the background efficiency for each signal efficiency."""
        if not len(self.auc):
            return np.full(len(_SIGNAL_EFFICIENCIES), np.nan)
        return np.quantile(self.background_efficiency, quantile, axis=0)

    def compute_linearised_metric(self, name: str, value: float) -> np.ndarray:
        """Return the metric `name` per replica, up to a constant. A rejection is linearised: 1 / 0 would diverge."""
        return self.auc if name == "auc" else -(value**2) * self.background_efficiency[:, REJECTION_PERCENTAGES[name]]


def compare_discriminants(
    scores: Mapping[str, np.ndarray], is_signal: np.ndarray, jets: LabelledJets
) -> dict[str, Any]:
    """Measure each of `scores`, in which signal is high. `jets` holds signal and background of positive total weight.

    Returns:
        `taggers`: the metrics of each score, by name. `differences`: for each pair, the metrics of `tagger` minus
        those of the earlier `reference`, with their `errors`. A difference is None if either value is only a limit.
    """
    rankings = {name: rank_scores(score) for name, score in scores.items()}
    replicas, results = _resample_events(rankings, is_signal, jets), {}
    for name, ranking in rankings.items():
        roc = Roc.from_ranking(ranking, is_signal, jets.weight)
        passes = scores[name] >= roc.threshold[_find_efficiency_indices(roc)[CUT_PERCENTAGE]]
        results[name] = _measure_roc(roc, replicas[name]) | {
            "efficiency_by_pt": measure_efficiency_by_pt(passes, is_signal, jets),
            "mass_dependence": measure_mass_dependence(passes[~is_signal], jets[~is_signal]),
        }
    differences = [
        _compute_metric_differences(name, reference, results, replicas) for reference, name in combinations(scores, 2)
    ]
    return {"taggers": results, "differences": differences}


def _find_efficiency_indices(roc: Roc) -> np.ndarray:
    """Return the first point of `roc` that reaches each of `_SIGNAL_EFFICIENCIES`."""
    return np.searchsorted(np.maximum.accumulate(roc.signal), _SIGNAL_EFFICIENCIES)


def _resample_events(
    rankings: Mapping[str, Ranking], is_signal: np.ndarray, jets: LabelledJets
) -> dict[str, _Replicas]:
    """Weight each event by a Poisson number that is the same for all discriminants. One event gives no replicas."""
    event_keys, event_index = np.unique(jets.event, return_inverse=True)
    replica_count = int(np.clip(_RESAMPLED_JET_COUNT // len(jets), *_REPLICA_COUNT_RANGE)) * (len(event_keys) > 1)
    generator, rows = np.random.default_rng(0), {name: list[np.ndarray]() for name in rankings}
    for _ in range(replica_count):
        weight = jets.weight * generator.poisson(1, len(event_keys))[event_index]
        if weight @ is_signal > 0 and weight @ ~is_signal > 0:
            for name, ranking in rankings.items():
                roc = Roc.from_ranking(ranking, is_signal, weight)
                rows[name].append(np.append(roc.auc, roc.background[_find_efficiency_indices(roc)]))
    tables = {name: np.reshape(values, (-1, 1 + len(_SIGNAL_EFFICIENCIES))) for name, values in rows.items()}
    return {name: _Replicas(table[:, 0], table[:, 1:]) for name, table in tables.items()}


def _compute_std(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def _measure_roc(roc: Roc, replicas: _Replicas) -> dict[str, Any]:
    """Return the AUC and the rejections, their `errors` and `limits`, and the curve with its 68% band."""
    indices, values = _find_efficiency_indices(roc), {"auc": roc.auc}
    for name, percentage in REJECTION_PERCENTAGES.items():
        efficiency = float(roc.background[indices[percentage]])
        values[name] = 1 / efficiency if efficiency > 0 else np.nan
    errors = {name: _compute_std(replicas.compute_linearised_metric(name, value)) for name, value in values.items()}
    limits, upper_efficiency = {}, replicas.compute_quantile(CONFIDENCE_LEVEL)
    for name, percentage in REJECTION_PERCENTAGES.items():
        if not has_enough_jets(roc, indices[percentage]) or errors[name] > _MAX_RELATIVE_ERROR * values[name]:
            # The replicas add the uncertainty of the threshold, which dominates if there are few signal jets.
            counting_efficiency = 1 / compute_rejection_limit(roc, indices[percentage])
            limits[name] = float(1 / np.fmax(counting_efficiency, upper_efficiency[percentage]))
    curve = {
        "signal_efficiency": roc.signal[indices].tolist(),
        "background_efficiency": roc.background[indices].tolist(),
        "lower": replicas.compute_quantile(0.16).tolist(),
        "upper": replicas.compute_quantile(0.84).tolist(),
        "has_enough_jets": [has_enough_jets(roc, index) for index in indices],
    }
    return {**values, "errors": errors, "limits": limits, "roc": curve}


def _compute_metric_differences(
    name: str, reference: str, results: Mapping[str, Any], replicas: Mapping[str, _Replicas]
) -> dict[str, Any]:
    values: dict[str, float | None] = dict.fromkeys(("auc", *REJECTION_PERCENTAGES))
    errors = dict(values)
    for metric in values.keys() - results[name]["limits"].keys() - results[reference]["limits"].keys():
        first, second = (
            replicas[key].compute_linearised_metric(metric, results[key][metric]) for key in (name, reference)
        )
        values[metric], errors[metric] = (
            results[name][metric] - results[reference][metric],
            _compute_std(first - second),
        )
    return {"tagger": name, "reference": reference, **values, "errors": errors}
