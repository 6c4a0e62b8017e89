"""The tables and sections of a comparison report. `metrics` is the content of its metrics.json."""

from collections.abc import Mapping
from typing import Any

from ..evaluation.dependence import DIVERGENCE_BIN_COUNT
from ..plots.discriminants import plot_mass_dependence, plot_roc_curves
from ..plots.evaluation import MAX_PLOTTED_CLASS_COUNT
from . import discriminants
from .formatting import describe_selection, format_inputs, format_mass_label, format_metric, format_result
from .html import Section

_METRIC_TITLES = {"auc": "AUC", **discriminants.REJECTION_TITLES}


def create_result_table(comparison: Mapping[str, Any]) -> list[list[str]]:
    """Return a row for each tagger of `comparison`, an entry of `metrics["signals"]`."""
    rows = [
        [name, *(format_result(metric, result) for metric in _METRIC_TITLES)]
        for name, result in comparison["taggers"].items()
    ]
    return [["Tagger", *_METRIC_TITLES.values()], *rows]


def create_difference_table(comparison: Mapping[str, Any]) -> list[list[str]]:
    """Return a row for each pair of taggers of `comparison`. A single tagger gives no table."""
    rows = [
        [f"{pair['tagger']} − {pair['reference']}", *(_format_difference(metric, pair) for metric in _METRIC_TITLES)]
        for pair in comparison["differences"]
    ]
    return [["Difference", *_METRIC_TITLES.values()], *rows] if rows else []


def _format_difference(metric: str, pair: Mapping[str, Any]) -> str:
    return "+" * ((pair[metric] or 0) > 0) + format_result(metric, pair).replace("-", "−")


def create_sections(metrics: Mapping[str, Any]) -> list[Section]:
    """Return the sections. With several signal classes, only their ROC curves and tables are shown."""
    sections = [_create_setup_section(metrics)]
    is_single = len(metrics["signals"]) == 1
    for index, (signal, comparison) in enumerate(metrics["signals"].items()):
        title, figures = f"{signal} against {metrics['background']}", []
        if index < MAX_PLOTTED_CLASS_COUNT:
            file_stem = "roc" if is_single else f"roc_{signal}"
            figures.append(plot_roc_curves(comparison["taggers"], file_stem, title))
        sections.append(
            Section(title, discriminants.REJECTION_TEXT * (index == 0), create_result_table(comparison), figures)
        )
        if table := create_difference_table(comparison):
            text = (
                "The bootstrap is paired: each replica resamples the same events for all taggers, so the fluctuations "
                "that they share cancel. It leaves out the variation between trainings. A limit has no difference."
            )
            sections.append(
                Section("Differences" if is_single else f"Differences for {signal}", text * (index == 0), table)
            )
        if is_single:
            sections += _create_detail_sections(metrics, signal)
    importances = {name: tagger["importance"] for name, tagger in metrics["taggers"].items() if "importance" in tagger}
    return sections + discriminants.create_importance_sections(importances)


def _create_setup_section(metrics: Mapping[str, Any]) -> Section:
    class_counts = ", ".join(f"{name}: {count:,}" for name, count in metrics["jets_by_class"].items())
    facts = [("Jets", f"{metrics['jets']:,} ({class_counts})"), *describe_selection(metrics["selection"]).items()]
    for name, tagger in metrics["taggers"].items():
        if "expression" in tagger:
            description = f"the expression {tagger['expression']}"
        else:
            description = f"{tagger['architecture']} network; {format_inputs(tagger['inputs'])}"
        if tagger["unscored_jets"]:
            description += f". It has no score for {tagger['unscored_jets']:,} jets, which are left out for all"
        facts.append((name, description))
    return Section("Jets and taggers", "Every tagger is measured on exactly the same jets.", facts=facts)


def _create_detail_sections(metrics: Mapping[str, Any], signal: str) -> list[Section]:
    results = metrics["signals"][signal]["taggers"]
    figures = [
        discriminants.plot_discriminant(
            name, result, signal, metrics["background"], metrics["taggers"][name].get("expression", "")
        )
        for name, result in results.items()
    ]
    table = [["Tagger", "Divergence (bits)", "Statistical floor (bits)"]]
    for name, result in results.items():
        table.append([name, *(format_metric(key, result["mass_dependence"][key]) for key in ("divergence", "floor"))])
    text = (
        "The Jensen-Shannon divergence between the mass spectra of the background jets that pass the cut and of those "
        f"that fail it, in {DIVERGENCE_BIN_COUNT} bins of equal weight. The floor is what a cut that is independent of "
        "the mass would give on average with this many jets. The plot's outer bins include the overflow."
    )
    figure = plot_mass_dependence(results, discriminants.CUT_TITLE, format_mass_label(metrics["selection"]))
    return [
        discriminants.create_distribution_section(figures),
        discriminants.create_pt_section(results),
        Section("Mass sculpting", text, table, [figure]),
    ]
