"""From a tagger and labelled files to metrics and a report."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from .._utils.logging import logger
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..evaluation import metrics
from ..evaluation.discriminants import compare_discriminants
from ..evaluation.distributions import ScoreDistribution
from ..evaluation.uncertainties import MAX_TEST_SET_COUNT, estimate_standard_errors, evaluate_test_sets
from ..observables.validation import validate_integer
from ..training import Tagger, measure_importance
from .evaluation_output import TRAINED_ON_WARNING, lock_metrics_file, require_same_results, write_metrics, write_report
from .keywords import expand_keywords
from .source_keywords import SOURCE_KEYWORDS
from .tagger_metrics import (
    count_training_files,
    describe_distributions,
    describe_inputs,
    describe_selection,
    get_training_distribution,
)
from .tagger_sample import inherit_label_options, load_tagger, load_tagger_sample

FORMAT = 1


def evaluate_tagger(
    tagger: Tagger | str | PathLike[str],
    source: Source,
    *,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    test_sets: int = 10,
    device: str = "auto",
) -> dict[str, Any]:
    """Measure a tagger's performance on labelled jets.

    The collection, PUPPI setting, label, weight, cut and mass default to those of the training.

    Args:
        tagger: A tagger, or its directory.
        source: The labelled jets.
        output: A directory for metrics.json, report.html, roc.png and each plot as a PDF.
        overwrite: Replace an evaluation in `output` that is of another tagger or of other jets.
        test_sets: The number of disjoint subsets over which the spread of each metric is also given.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The content of metrics.json.

    Raises:
        JetsymError: If an option or an input is invalid, the jets do not fit the tagger, or `output` holds another
            evaluation.

    Examples:
        >>> result = jetsym.evaluate(tagger, "examples/data/quark_gluon.root", progress=False)
        >>> result["jets"], result["auc"] > 0.8
        (6000, True)
    """
    test_sets = validate_integer("test_sets", test_sets, 2, MAX_TEST_SET_COUNT)
    tagger = load_tagger(tagger, device)
    with lock_metrics_file(output) as path:
        sample = _load_test_sample(tagger, source)
        key = {"tagger": tagger.fingerprint, "sample": sample.fingerprint}
        # A current evaluation is written again, since `test_sets` or the threshold maps may differ.
        require_same_results(path, key, overwrite=overwrite)
        selection = describe_selection(sample, inherit_label_options(tagger, source))
        result = {"format": FORMAT, **key, "selection": selection, **_compute_metrics(tagger, sample, test_sets)}
        if path:
            write_report(path.parent, tagger, sample, result)
            write_metrics(path, result)
    return result


evaluate = expand_keywords(evaluate_tagger, "evaluate", source=SOURCE_KEYWORDS)


def _load_test_sample(tagger: Tagger, source: Source) -> Sample:
    """Return the sample, which needs at least two of the tagger's classes."""
    sample = load_tagger_sample(tagger, source)
    present_indices = np.flatnonzero(np.bincount(sample.label))
    present_classes = tuple(sample.classes[index] for index in present_indices)
    replace(sample, classes=present_classes, label=np.searchsorted(present_indices, sample.label)).require_classes()
    return sample


def _compute_metrics(tagger: Tagger, sample: Sample, test_set_count: int) -> dict[str, Any]:
    metadata, probabilities = tagger.card, tagger.predict(sample)
    scored = probabilities, sample, metadata.background
    curves = dict(metrics.compute_background_rocs(*scored))
    spread = evaluate_test_sets(*scored, set_count=test_set_count)
    trained_file_count = count_training_files(tagger, sample)
    if trained_file_count:
        logger.warning(TRAINED_ON_WARNING)
    return {
        "inputs": describe_inputs(tagger),
        "classes": list(sample.classes),
        "background": metadata.background,
        "jets": len(sample),
        "jets_by_class": sample.class_counts,
        "dropped": sample.dropped,
        "duplicate_jets": sample.duplicate_count,
        "files_trained_on": trained_file_count,
        **metrics.performance(*scored),
        "errors": estimate_standard_errors(*scored),
        "test_sets": {"sets": test_set_count, **{name: spread[name] for name in ("jets", "mean", "std")}},
        "confusion": metrics.compute_confusion_matrix(probabilities, sample).tolist(),
        "working_points": {name: metrics.find_working_points(roc) for name, roc in curves.items()},
        "sculpting": {name: metrics.measure_sculpting(*scored, name, metadata.thresholds) for name in curves},
        "against_background": dict(_measure_against_background(tagger, sample, probabilities)),
        "importance": measure_importance(tagger, sample),
    }


def _measure_against_background(
    tagger: Tagger, sample: Sample, probabilities: np.ndarray
) -> Iterator[tuple[str, dict[str, Any]]]:
    background = tagger.card.background
    for name, mask, score, is_signal in metrics.iterate_discriminants(probabilities, sample, background):
        result = compare_discriminants({name: score}, is_signal, sample[mask])["taggers"][name]
        distribution = ScoreDistribution.from_log_ratios(score, is_signal, sample.weight[mask])
        yield name, result | describe_distributions(distribution, get_training_distribution(tagger, name, background))
