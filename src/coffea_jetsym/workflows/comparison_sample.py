"""Read labelled files for several taggers and expressions, and keep the jets that all of them score."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .._utils.logging import logger
from ..datasets.inputs import InputRequirements
from ..datasets.labels import LabelOptions, find_class_index, format_class_name
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..errors import JetsymError
from ..training import Tagger
from .tagger_sample import inherit_label_options


@dataclass(frozen=True)
class CommonJets:
    """The same jets in the same order, with each tagger's inputs and each expression's values."""

    sample: Sample
    tagger_samples: dict[str, Sample]
    expression_values: dict[str, np.ndarray]
    unscored_counts: dict[str, int]
    """For each tagger and expression, the number of jets that only others have a score for."""


def resolve_label_options(taggers: Mapping[str, Tagger], source: Source) -> LabelOptions:
    """Return the label options of `source`, with defaults from the first tagger that recorded each of them."""
    inherited = {name: inherit_label_options(tagger, source) for name, tagger in taggers.items()}
    expressions = {}
    for option in ("cut", "weight", "event_weight", "mass"):
        name_by_text = {text: name for name, options in inherited.items() if (text := getattr(options, option))}
        flag = option.replace("_", "-")
        if len(name_by_text) > 1 and option != "mass":  # the mass changes no ROC curve
            choices = ", ".join(f"{text!r} for {name}" for text, name in name_by_text.items())
            raise JetsymError(f"The taggers' trainings differ in their {option}: {choices}. Set one with --{flag}.")
        expressions[option] = text = next(iter(name_by_text), None)
        if text and text != getattr(source.label_options, option) and source.execution.progress:
            logger.info("The %s %r of %s applies by default; --%s replaces it.", option, text, name_by_text[text], flag)
    candidates = [*inherited.values(), source.label_options]
    return next((options for options in candidates if options.has_labels), candidates[0]).but(**expressions)


def load_common_jets(taggers: Mapping[str, Tagger], expressions: Mapping[str, str], source: Source) -> CommonJets:
    """Return the jets of `source` that have valid inputs for all `taggers` and a value for all `expressions`."""
    spectators, samples = tuple(expressions.values()), {}
    for name, tagger in taggers.items():
        read_options = source.read_options.but(trained_on=tagger.trained_on)
        try:
            samples[name] = replace(source, read_options=read_options, spectators=spectators).sample(tagger.inputs)
        except JetsymError as error:
            raise JetsymError(f"Cannot read the jets for the tagger {name}: {error}") from error
    _validate_collections(samples)
    all_samples = [*samples.values()] or [replace(source, spectators=spectators).sample(InputRequirements())]
    jet_ids = [sample.tables["jet_id"].load()[0] for sample in all_samples]
    all_ids, first_rows = np.unique(np.concatenate(jet_ids), return_index=True)
    has_score = {name: np.isin(all_ids, ids) for name, ids in zip(samples, jet_ids, strict=False)}
    for index, name in enumerate(expressions):
        values = np.concatenate([_load_spectator(sample, index) for sample in all_samples])
        has_score[name] = ~np.isnan(values[first_rows])
    common_ids = all_ids[np.all(list(has_score.values()), axis=0)]
    if not len(common_ids):
        all_samples[0].require_classes()
        counts = ", ".join(f"{name}: {mask.sum():,}" for name, mask in has_score.items())
        raise JetsymError(f"No jet has a score from every tagger (scored jets: {counts}). Check the expressions.")
    # All samples are in file and entry order, so these subsets are aligned.
    subsets = [sample[np.isin(ids, common_ids)] for sample, ids in zip(all_samples, jet_ids, strict=True)]
    return CommonJets(
        subsets[0],
        dict(zip(samples, subsets, strict=False)),
        {name: _load_spectator(subsets[0], index) for index, name in enumerate(expressions)},
        {name: int((~mask).sum()) for name, mask in has_score.items()},
    )


def _load_spectator(sample: Sample, index: int) -> np.ndarray:
    return sample.tables[f"spectator_{index}"].load()[0]


def _validate_collections(samples: Mapping[str, Sample]) -> None:
    collections = {
        name: ", ".join(sorted({jets for jets, _ in sample.collections})) for name, sample in samples.items()
    }
    if len(set(collections.values())) > 1:
        choices = "; ".join(f"{name} reads {jets}" for name, jets in collections.items())
        raise JetsymError(f"The taggers are for different jets: {choices}. Choose one collection with --jets.")


def find_output_index(tagger: Tagger, class_name: str, label_options: LabelOptions) -> int | None:
    """Return the index of the tagger's output for a class of the jets, or None if it has no such output.

    A tagger that was trained on the same label may have renamed its values differently.
    """
    candidates, trained = [class_name], LabelOptions(**tagger.card.labelling)
    if (trained.label, trained.class_cuts) == (label_options.label, label_options.class_cuts):
        values = [value for value, name in label_options.rename.items() if format_class_name(name) == class_name]
        candidates += [format_class_name(trained.rename.get(value, value)) for value in values or [class_name]]
    for candidate in candidates:
        with suppress(JetsymError):
            return find_class_index(candidate, tagger.classes)
    return None
