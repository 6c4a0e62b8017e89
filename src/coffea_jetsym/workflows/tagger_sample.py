"""Read labelled files the way a tagger's training did, unless the user chose otherwise."""

import copy
from contextlib import suppress
from dataclasses import replace
from os import PathLike

import numpy as np

from .._utils.logging import logger
from ..datasets.labels import ARRAY_COLUMNS, LabelOptions, find_class_index, format_class_name
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..datasets.summary import describe_sample
from ..errors import JetsymError
from ..training import Tagger

_REMEDIES = {"cut": "--cut 1", "weight": "--weight 1", "mass": "--mass EXPRESSION"}
"""The expressions that are inherited from a tagger, each with the flag that overrides it."""


def load_tagger(tagger: Tagger | str | PathLike[str], device: str = "auto") -> Tagger:
    """Return `tagger`, or the tagger in that directory, on `device`."""
    if isinstance(tagger, str | PathLike):
        return Tagger.load(tagger, device=device)
    if not isinstance(tagger, Tagger):
        raise JetsymError(f"tagger must be a Tagger or the directory of a saved one, not {tagger!r}.")
    return tagger if device == "auto" else Tagger(tagger.card, copy.deepcopy(tagger.network), device=device)


def load_tagger_sample(tagger: Tagger, source: Source) -> Sample:
    """Return the jets of `source` with the inputs of `tagger`, and with labels that index its classes."""
    label_options, read_options = (
        inherit_label_options(tagger, source),
        source.read_options.but(trained_on=tagger.trained_on),
    )
    names = [name for name in _REMEDIES if getattr(label_options, name) != getattr(source.label_options, name)]
    inherited = " and ".join(f"{name} {getattr(label_options, name)!r}" for name in names)
    remark = (
        f"The training's {inherited} applies by default; {' or '.join(map(_REMEDIES.__getitem__, names))} replaces it."
    )
    if "mass" in names and label_options.mass == ARRAY_COLUMNS["mass"]:
        raise JetsymError("The tagger was trained with an array as mass=. Give these jets' mass as mass= or --mass.")
    try:
        sample = replace(source, label_options=label_options, read_options=read_options).sample(tagger.inputs)
    except JetsymError as error:
        if not inherited:
            raise
        raise JetsymError(f"{error} {remark}") from error
    if source.execution.progress:
        logger.info(f"{remark}\n{describe_sample(sample)}" if inherited else describe_sample(sample))
    class_indices = np.array([find_class_index(name, tagger.classes) for name in sample.classes], np.int16)
    return replace(sample, classes=tagger.classes, label=class_indices[sample.label])


def inherit_label_options(tagger: Tagger, source: Source) -> LabelOptions:
    """Return the label options of `source`, with the training's classes, renaming, weight, cut and mass as defaults."""
    trained, label_options = LabelOptions(**tagger.card.labelling), source.label_options
    array_label = (ARRAY_COLUMNS["label"],)
    if not (label_options.has_labels or source.classes or trained.label == array_label):
        label_options = label_options.but(label=trained.label, class_cuts=trained.class_cuts)
    has_same_labels = (label_options.label, label_options.class_cuts) == (trained.label, trained.class_cuts)
    has_same_labels |= label_options.has_labels and array_label in (label_options.label, trained.label)
    if trained.has_labels and has_same_labels and not label_options.rename:
        label_options = label_options.but(rename=_get_applied_renaming(tagger, trained), allow_unused_rename=True)
    inherited = {name: getattr(trained, name) for name in _REMEDIES if getattr(label_options, name) is None}
    # The training's arrays do not apply to other jets. Without a mass, the threshold maps would be misread.
    inherited = {name: text for name, text in inherited.items() if name == "mass" or text != ARRAY_COLUMNS[name]}
    if "weight" in inherited:
        inherited["event_weight"] = label_options.event_weight or trained.event_weight
    return label_options.but(**inherited)


def _get_applied_renaming(tagger: Tagger, trained: LabelOptions) -> dict[str, str]:
    """Return the entries that named a class. A tagger in format 1 may also record entries that had no effect."""
    renaming = {}
    for value, name in trained.rename.items():
        with suppress(JetsymError):
            find_class_index(format_class_name(name), tagger.classes)
            renaming[value] = name
    return renaming
