"""From several taggers, stored discriminants and labelled files to one table and one ROC plot."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .._utils.hashing import compute_digest
from .._utils.logging import logger
from ..datasets.labels import format_class_name
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..errors import JetsymError, make_unknown_name_error
from ..evaluation.labelled_jets import get_class_index
from ..expressions import parse_expression
from ..reports.comparison import create_sections
from ..reports.files import write_report_files
from ..training import METADATA_FILE, Tagger, find_background
from .comparison_metrics import Comparison, OutputIndices, select_classes
from .comparison_sample import find_output_index, load_common_jets, resolve_label_options
from .evaluation_output import lock_metrics_file, require_same_results, write_metrics
from .keywords import expand_keywords
from .source_keywords import SOURCE_KEYWORDS
from .tagger_metrics import describe_selection
from .tagger_sample import load_tagger

FORMAT = 1


@dataclass(frozen=True)
class Discriminant:
    """An expression for a stored score. Unlike a plain string, it is never taken for a tagger's directory."""

    expression: str


def run_comparison(
    taggers: Mapping[str, Tagger | Discriminant | str | PathLike[str]],
    source: Source,
    *,
    signal: str | None = None,
    background: str | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Measure taggers and stored discriminants on exactly the same jets, with paired-bootstrap differences.

    The label, weight, cut and mass default to those of the taggers' trainings.

    Args:
        taggers: By name: a tagger, its directory, or a per-jet expression that is high for signal, such as
            `"particleNet_WvsQCD"` or `"-tau2 / tau1"`.
        source: The labelled jets.
        signal: The signal class. By default, each class besides the background that all taggers have, in turn.
        background: The background class. By default, that of the first tagger.
        output: A directory for metrics.json, report.html, roc.png and each plot as a PDF.
        overwrite: Replace results in `output` that are of other taggers or of other jets.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The content of metrics.json. `result["signals"][signal]` has the metrics of the `taggers` by name, and the
        `differences` of each pair.

    Raises:
        JetsymError: If an option or an input is invalid, a tagger lacks the signal or background class, the trainings
            differ in a cut or weight that is not set here, or `output` holds other results.

    Examples:
        >>> result = jetsym.compare_taggers(
        ...     {"count": "-n_particles", "network": tagger}, "examples/data/quark_gluon.root", progress=False
        ... )
        >>> (pair,) = result["signals"]["quark"]["differences"]
        >>> pair["tagger"], pair["reference"], pair["errors"]["auc"] < 0.01
        ('network', 'count', True)
    """
    models, expressions = _resolve_entries(taggers, device)
    label_options = resolve_label_options(models, source)
    source = replace(source, label_options=label_options)
    with lock_metrics_file(output) as path:
        jets = load_common_jets(models, expressions, source)
        outputs = {
            name: {key: find_output_index(tagger, key, label_options) for key in jets.sample.classes}
            for name, tagger in models.items()
        }
        background, signals = _resolve_classes(jets.sample, models, outputs, signal, background)
        if expressions and len(signals) > 1:
            raise JetsymError(
                f"The expression {next(iter(expressions))} separates one class from {background}, and the jets have "
                f"the classes {', '.join(signals)}. Choose one with --signal."
            )
        entries = [(name, expressions.get(name) or models[name].fingerprint) for name in taggers]
        key = {"comparison": compute_digest(entries, signals, background), "sample": jets.sample.fingerprint}
        require_same_results(path, key, overwrite=overwrite)
        comparison = Comparison(list(taggers), models, expressions, jets, outputs, background, signals)
        result = {"format": FORMAT, **key, "selection": describe_selection(jets.sample, label_options)}
        result |= comparison.compute_metrics()
        if warning := _describe_problems(result):
            logger.warning(warning)
        if path:
            write_report_files(path.parent, "Comparison of taggers", partial(create_sections, result), warning=warning)
            write_metrics(path, result)
    return result


compare_taggers = expand_keywords(run_comparison, "compare_taggers", source=SOURCE_KEYWORDS)


def _resolve_entries(entries: Mapping[str, Any], device: str) -> tuple[dict[str, Tagger], dict[str, str]]:
    """Return the loaded taggers and the validated expressions of `entries`."""
    if not (isinstance(entries, Mapping) and entries and all(isinstance(name, str) and name for name in entries)):
        raise JetsymError("taggers must map one or more non-empty names to taggers, their directories or expressions.")
    taggers, expressions = {}, {}
    for name, entry in entries.items():
        if isinstance(entry, str) and not Path(entry, METADATA_FILE).is_file():
            entry = Discriminant(entry)
        if isinstance(entry, Discriminant):
            try:
                parse_expression(entry.expression)
            except JetsymError as error:
                raise JetsymError(f"{name} is neither a tagger's directory nor a valid expression: {error}") from None
            expressions[name] = entry.expression
        else:
            taggers[name] = load_tagger(entry, device)
    return taggers, expressions


def _resolve_classes(
    sample: Sample, taggers: Mapping[str, Tagger], outputs: OutputIndices, signal: object, background: object
) -> tuple[str, list[str]]:
    """Return the background and the signal classes. Each has jets in `sample`, and an output in every tagger."""
    signal_name, background_name = (
        None if name is None else sample.classes[get_class_index(sample, format_class_name(str(name)))]
        for name in (signal, background)
    )
    candidates = [name for name, count in sample.class_counts.items() if count and name != signal_name]
    if background_name is None:
        preferred = [
            key
            for name, tagger in taggers.items()
            for key in candidates
            if outputs[name][key] == tagger.classes.index(tagger.card.background)
        ]
        background_name = preferred[0] if preferred else find_background(tuple(candidates)) or sample.classes[0]
    if background_name == signal_name:
        raise JetsymError(f"The signal and the background are both {signal_name}. A comparison needs two classes.")
    signals = [signal_name] if signal_name else [name for name in candidates if name != background_name]
    signals = [key for key in signals if all(indices[key] is not None for indices in outputs.values())] or signals
    for name, tagger in taggers.items():
        for key in (background_name, *signals):
            if outputs[name][key] is None:
                error = make_unknown_name_error("class", key, tagger.classes, where=f"the tagger {name}")
                raise JetsymError(f"{error} Use --rename, or choose classes with --signal and --background.")
            if key != background_name and outputs[name][key] == outputs[name][background_name]:
                raise JetsymError(f"The tagger {name} has one output for {key} and {background_name}. Use --signal.")
    select_classes(sample, [background_name, *signals]).require_classes()
    return background_name, signals


def _describe_problems(metrics: Mapping[str, Any]) -> str:
    problems = []
    if names := [repr(name) for name, tagger in metrics["taggers"].items() if tagger.get("files_trained_on")]:
        problems.append(
            f"These files were used to train {' and '.join(names)}. "
            "Unless a cut excludes the training jets, the metrics are too good."
        )
    for name, tagger in metrics["taggers"].items():
        if tagger["unscored_jets"]:
            problems.append(f"{name!r} has no score for {tagger['unscored_jets']:,} jets, which are left out for all.")
        results = [comparison["taggers"][name] for comparison in metrics["signals"].values()]
        if "expression" in tagger and results[0]["auc"] + 3 * results[0]["errors"]["auc"] < 0.5:
            problems.append(f"{name!r} is lower for signal than for background. Compare -({tagger['expression']}).")
    return " ".join(problems)
