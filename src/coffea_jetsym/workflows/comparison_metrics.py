"""The metrics of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..datasets.sample import Sample
from ..evaluation.discriminants import compare_discriminants
from ..evaluation.distributions import ScoreDistribution
from ..evaluation.thresholds import compute_log_ratio
from ..training import Tagger, measure_importance
from .comparison_sample import CommonJets
from .tagger_metrics import count_training_files, describe_distributions, describe_inputs, get_training_distribution

type OutputIndices = Mapping[str, Mapping[str, int | None]]
"""By tagger and by class of the jets, the index of the tagger's output for that class, or None."""


def select_classes(sample: Sample, classes: Sequence[str]) -> Sample:
    """Return the jets of `classes`, with labels that index `classes`."""
    label = np.array([classes.index(name) if name in classes else -1 for name in sample.classes])[sample.label]
    return replace(sample, classes=tuple(classes), label=label)[label >= 0]


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    """The keys of `taggers` and `expressions`, in the user's order."""
    taggers: Mapping[str, Tagger]
    expressions: Mapping[str, str]
    jets: CommonJets
    outputs: OutputIndices
    background: str
    signals: list[str]

    def compute_metrics(self) -> dict[str, Any]:
        classes = [self.background, *self.signals]
        sample = select_classes(self.jets.sample, classes)
        is_used = np.isin(self.jets.sample.label, [self.jets.sample.classes.index(name) for name in classes])
        scores = {name: values[is_used] for name, values in self.jets.expression_values.items()}
        descriptions: dict[str, Any] = {name: {"expression": text} for name, text in self.expressions.items()}
        for name, tagger in self.taggers.items():
            output_indices = np.array([self.outputs[name][key] for key in classes])
            tagger_sample = replace(
                self.jets.tagger_samples[name][is_used], classes=tagger.classes, label=output_indices[sample.label]
            )
            scores[name] = tagger.predict(tagger_sample)[:, output_indices]
            descriptions[name] = {
                "fingerprint": tagger.fingerprint,
                "architecture": tagger.card.architecture,
                "inputs": describe_inputs(tagger),
                "files_trained_on": count_training_files(tagger, sample),
                "importance": measure_importance(tagger, tagger_sample),
            }
        return {
            "background": self.background,
            "jets": len(sample),
            "jets_by_class": sample.class_counts,
            "dropped": sample.dropped,
            "taggers": {
                name: descriptions[name] | {"unscored_jets": self.jets.unscored_counts[name]} for name in self.names
            },
            "signals": {signal: self._compare_on_class(sample, scores, signal) for signal in self.signals},
        }

    def _compare_on_class(self, sample: Sample, scores: Mapping[str, np.ndarray], signal: str) -> dict[str, Any]:
        """Compare on `signal`. `scores` has each expression's values and each tagger's probabilities by class."""
        index = sample.classes.index(signal)
        mask = np.isin(sample.label, (0, index))
        jets, is_signal = sample[mask], sample.label[mask] == index
        values = {
            name: compute_log_ratio(scores[name][mask, index], scores[name][mask, 0])
            if name in self.taggers
            else scores[name][mask]
            for name in self.names
        }
        comparison = compare_discriminants(values, is_signal, jets)
        for name, result in comparison["taggers"].items():
            if tagger := self.taggers.get(name):
                distribution = ScoreDistribution.from_log_ratios(values[name], is_signal, jets.weight)
                signal_name, background = (
                    tagger.classes[self.outputs[name][key] or 0] for key in (signal, self.background)
                )
                result |= describe_distributions(
                    distribution, get_training_distribution(tagger, signal_name, background)
                )
            else:
                result |= describe_distributions(
                    ScoreDistribution.from_scores(values[name], is_signal, jets.weight), None
                )
        return comparison
