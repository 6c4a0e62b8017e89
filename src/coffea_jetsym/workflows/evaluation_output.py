"""Write the files of an evaluation, and the metrics of a comparison or a cross-validation."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np

from .._utils.files import lock_output, validate_path, write_json
from .._utils.staleness import can_reuse, require_writable
from ..datasets.sample import Sample
from ..datasets.summary import describe_sample
from ..plots.attention import plot_attention
from ..plots.evaluation import MAX_PLOTTED_CLASS_COUNT
from ..reports import evaluation as report
from ..reports.files import write_report_files
from ..reports.html import Section
from ..training import Tagger, compute_attention, has_attention

TRAINED_ON_WARNING = (
    "The tagger was trained on these files. Unless a cut excludes its training jets, the metrics are too good."
)
_METRICS_FILE = "metrics.json"
_ATTENTION_JET_COUNT = 32  # per class


@contextmanager
def lock_metrics_file(output: str | PathLike[str] | None) -> Iterator[Path | None]:
    """Lock metrics.json in the directory `output` and yield its path, or yield None if `output` is None."""
    if output is None:
        yield None
        return
    path = Path(validate_path("output", output), _METRICS_FILE)
    require_writable(path, overwrite=True)
    with lock_output(path.parent, name=path.name):
        yield path


def require_same_results(path: Path | None, key: Mapping[str, str], *, overwrite: bool) -> None:
    """Raise if `path` holds metrics whose entries differ from `key`, unless `overwrite` is set."""
    if path:
        stored_key = None
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(path.read_bytes())
            stored_key = {name: stored[name] for name in key}
        can_reuse(path, stored_key=stored_key, key=key, overwrite=overwrite)


def write_metrics(path: Path, metrics: dict[str, Any]) -> None:
    """Write `metrics` as JSON, with null in place of NaN and infinity."""
    write_json(path, _replace_non_finite(metrics))


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _replace_non_finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_report(output_directory: Path, tagger: Tagger, sample: Sample, metrics: dict[str, Any]) -> None:
    """Write report.html and its plots."""
    metadata = tagger.card

    def create_sections() -> list[Section]:
        sections = report.create_sections(metrics, describe_sample(sample))
        if has_attention(tagger):
            sections.append(_create_attention_section(tagger, sample))
        if metadata.training:
            sections.append(report.create_training_section(metadata.training.model_dump(), metadata.settings))
        return sections

    title = f"The {metadata.architecture} tagger for R = {tagger.radius:g} jets"
    warning = TRAINED_ON_WARNING if metrics["files_trained_on"] else ""
    write_report_files(output_directory, title, create_sections, warning=warning)


def _create_attention_section(tagger: Tagger, sample: Sample) -> Section:
    class_indices = np.unique(sample.label)[:MAX_PLOTTED_CLASS_COUNT]
    subsets = [sample[sample.label == index].at_most(_ATTENTION_JET_COUNT) for index in class_indices]
    results = [compute_attention(tagger, subset.tables) for subset in subsets]
    images = np.stack([result.images.mean(axis=0) for result in results])
    maps = np.stack([result.maps.mean(axis=0) for result in results])
    labels = [f"class {sample.classes[index]}" for index in class_indices]
    text = f"The mean pT of up to {_ATTENTION_JET_COUNT} jets of each class, and the mean attention of each layer."
    with matplotlib.style.context("default"):  # the small panels have no room for the report's ticks and fonts
        figure = plot_attention(images, maps, results[0].width, labels)
    figure.set_gid("attention")
    return Section("Attention", text, figures=[figure])
