"""Cross-validation: the metrics of taggers on folds that they were not trained on, and a tagger of all folds."""

from collections.abc import Callable, Sequence
from typing import Any

from ..datasets.sample import Sample
from ..evaluation.metrics import performance
from ..evaluation.uncertainties import compute_spread
from ..observables.validation import validate_integer
from .fitting import calibrate_tagger
from .folds import FoldNetworks
from .metadata import MAX_FOLD_COUNT
from .tagger import Tagger


def validate_fold_count(fold_count: object) -> int:
    return validate_integer("folds", fold_count, 2, MAX_FOLD_COUNT)


def fit_fold(sample: Sample, fit_tagger: Callable[[Sample], Tagger], fold_index: int, fold_count: int) -> Tagger:
    """Return a tagger trained on the events outside fold `fold_index`."""
    is_held_out = sample.assign_folds(fold_count) == fold_index
    sample[is_held_out].require_classes(f"Fold {fold_index + 1} of {fold_count}")
    return fit_tagger(sample[~is_held_out])


def evaluate_fold(sample: Sample, tagger: Tagger, fold_index: int, fold_count: int) -> dict[str, Any]:
    """Return the `performance` of `tagger` on the events of fold `fold_index`."""
    held_out = sample[sample.assign_folds(fold_count) == fold_index]
    return performance(tagger.predict(held_out), held_out, tagger.card.background)


def cross_validate(sample: Sample, fit_tagger: Callable[[Sample], Tagger], fold_count: int = 10) -> dict[str, Any]:
    """Train and evaluate one tagger per fold, and return `compute_spread` of their metrics."""
    folds = [(index, fold_count) for index in range(validate_fold_count(fold_count))]
    return compute_spread([evaluate_fold(sample, fit_fold(sample, fit_tagger, *fold), *fold) for fold in folds])


def combine_folds(sample: Sample, taggers: Sequence[Tagger], key: str, device: str = "auto") -> Tagger:
    """Return one tagger of the results of `fit_fold`. Its threshold maps are fitted to all of `sample`."""
    metadata, members = taggers[0].card, [tagger.single_network for tagger in taggers]
    # No model scores its own training jets, so an evaluation on the `sources` needs no warning.
    record = metadata.training and metadata.training.but(key=key, sources=())
    networks = FoldNetworks.from_training_jets(members, sample.get_jet_hashes(), sample.assign_folds(len(taggers)))
    tagger = Tagger(metadata.but(fold_count=len(taggers), training=record), networks, device=device)
    return calibrate_tagger(tagger, sample, sample)
