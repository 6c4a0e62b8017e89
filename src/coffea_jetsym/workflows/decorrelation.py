"""From a tagger and background files to new threshold maps."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from .._utils.files import lock_output, validate_path
from .._utils.options import Options
from .._utils.staleness import require_writable
from ..datasets.source import Source
from ..errors import JetsymError
from ..evaluation.thresholds import DEFAULT_EFFICIENCIES, fit_thresholds, get_min_background_count
from ..training import METADATA_FILE, Tagger
from .keywords import expand_keywords
from .source_keywords import SOURCE_KEYWORDS
from .tagger_sample import load_tagger, load_tagger_sample


class _WorkingPoints(Options):
    efficiencies: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = Field(min_length=1)


def decorrelate_tagger(
    tagger: Tagger | str | PathLike[str],
    source: Source,
    *,
    efficiencies: Iterable[float] | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> Tagger:
    """Fit a tagger's threshold maps to the background jets of labelled files.

    The collection, PUPPI setting, label, weight, cut and mass default to those of the training.

    Args:
        tagger: A tagger, or its directory.
        source: The labelled jets.
        efficiencies: The background efficiencies. By default, those of 0.5, 0.3, 0.1, 0.05, 0.01 and 0.001 that there
            are enough jets for.
        output: A directory to save the result in. If it is the directory `tagger`, that is updated atomically.
        overwrite: Replace another tagger in `output`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        A copy of the tagger with the new maps. Without `output`, save it to keep them.

    Raises:
        JetsymError: If an option or an input is invalid, an efficiency needs more background jets, or `output` holds
            another tagger.

    Examples:
        >>> mapped = jetsym.decorrelate(tagger, "examples/data/quark_gluon.root", efficiencies=[0.1], progress=False)
        >>> [threshold_map.efficiency for threshold_map in mapped.card.thresholds]
        [0.1]
    """
    requested = _WorkingPoints(efficiencies=efficiencies).efficiencies
    if output is None:
        return _fit_maps(load_tagger(tagger, device), source, requested)
    path = Path(validate_path("output", output), METADATA_FILE)
    is_in_place = isinstance(tagger, str | PathLike) and Path(tagger).resolve() == path.parent.resolve()
    require_writable(path, overwrite=overwrite or is_in_place)
    with lock_output(path.parent, name=path.name):  # taken before loading, so that no newer training is overwritten
        result = _fit_maps(load_tagger(tagger, device), source, requested)
        result.save(path.parent)
    return result


def _fit_maps(tagger: Tagger, source: Source, requested: tuple[float, ...] | None) -> Tagger:
    sample, background = load_tagger_sample(tagger, source), tagger.card.background
    sample = sample[sample.label == sample.classes.index(background)]
    maps = fit_thresholds(tagger.predict(sample), sample, background, requested or DEFAULT_EFFICIENCIES)
    for efficiency in set(requested or DEFAULT_EFFICIENCIES[:1]) - {threshold_map.efficiency for threshold_map in maps}:
        raise JetsymError(
            f"A threshold map for efficiency={efficiency:g} needs {get_min_background_count(efficiency):,} jets of the "
            f"class {background}, and there are {np.count_nonzero(sample.weight):,}. "
            "Add background files, or leave that efficiency out."
        )
    labelling = tagger.card.labelling | {"mass": source.label_options.mass or tagger.mass}
    return tagger.but(thresholds=maps, labelling=labelling)


decorrelate = expand_keywords(decorrelate_tagger, "decorrelate", source=SOURCE_KEYWORDS)
