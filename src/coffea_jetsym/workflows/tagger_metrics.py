"""The entries of metrics.json that evaluations and comparisons share."""

from typing import Any

from ..datasets.labels import LabelOptions
from ..datasets.sample import Sample
from ..evaluation.distributions import ScoreDistribution
from ..training import Tagger


def describe_selection(sample: Sample, label_options: LabelOptions) -> dict[str, Any]:
    """Return the jet collections of `sample`, and its label or class cuts, cut, weight and mass."""
    options = label_options.model_dump(mode="json", include={"label", "class_cuts", "cut", "weight", "mass"})
    return {"collections": sorted({name for name, _ in sample.collections}), **options}


def describe_inputs(tagger: Tagger) -> dict[str, list[str]]:
    """Return the names of the tagger's inputs of each kind. A named expression is NAME = EXPRESSION."""
    names_by_kind = {kind: list(names) for kind, names in tagger.inputs.columns.items()}
    for kind in names_by_kind.keys() & {"jet_inputs", "particle_inputs"}:
        pairs = dict(getattr(tagger.inputs, kind)).items()
        names_by_kind[kind] = [name if name == text else f"{name} = {text}" for name, text in pairs]
    return names_by_kind


def count_training_files(tagger: Tagger, sample: Sample) -> int:
    """Return the number of files of `sample` that `tagger` was trained on."""
    return len(set(sample.sources) & set(tagger.card.training.sources if tagger.card.training else ()))


def get_training_distribution(tagger: Tagger, signal: str, background: str) -> ScoreDistribution | None:
    """Return the discriminant of the training jets, or None if `tagger` stores none for these classes."""
    record = tagger.card.training
    return record.distributions.get(signal) if record and background == tagger.card.background else None


def describe_distributions(test: ScoreDistribution, training: ScoreDistribution | None) -> dict[str, Any]:
    return {
        "distribution": test.model_dump(mode="json"),
        "training_distribution": training.model_dump(mode="json") if training else None,
    }
