"""The sections of an evaluation report. `metrics` is the content of metrics.json."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..plots.discriminants import plot_roc_curves
from ..plots.evaluation import MAX_PLOTTED_CLASS_COUNT, plot_confusion_matrix, plot_learning_curves, plot_mass_spectra
from . import discriminants
from .formatting import describe_selection, format_inputs, format_limit, format_mass_label, format_metric, format_result
from .html import Section

_CUT_TITLES = {"plain": "Fixed cut", "mapped": "Threshold map"}


def create_sections(metrics: Mapping[str, Any], sample_description: str) -> list[Section]:
    background, plotted = (
        metrics["background"],
        dict(islice(metrics["against_background"].items(), MAX_PLOTTED_CLASS_COUNT)),
    )
    sections = [
        _create_summary_section(metrics, sample_description),
        _create_class_section(metrics, plotted),
    ]
    if plotted:
        figures = [discriminants.plot_discriminant(name, result, name, background) for name, result in plotted.items()]
        sections += [
            _create_working_point_section(metrics),
            discriminants.create_distribution_section(figures),
            discriminants.create_pt_section(plotted),
            _create_sculpting_section(metrics),
        ]
    return sections + discriminants.create_importance_sections({"": metrics["importance"]})


def _create_summary_section(metrics: Mapping[str, Any], sample_description: str) -> Section:
    test_sets = metrics["test_sets"]
    auc_title = "AUC" if len(metrics["classes"]) == 2 else "Mean AUC against the rest"
    table = [["", "All jets", f"Mean ± spread of {test_sets['sets']} test sets of {test_sets['jets']:,} jets"]]
    for name, title in {"auc": auc_title, "accuracy": "Accuracy", "balanced_accuracy": "Mean class accuracy"}.items():
        spread = format_metric(name, test_sets["mean"][name], test_sets["std"][name])
        table.append([title, format_result(name, metrics), spread])
    facts = {
        "Sample": sample_description,
        **describe_selection(metrics["selection"]),
        "Inputs": format_inputs(metrics["inputs"]),
    }
    return Section("Summary", table=table, facts=list(facts.items()))


def _create_class_section(metrics: Mapping[str, Any], plotted: Mapping[str, Any]) -> Section:
    background, rejection_titles = metrics["background"], discriminants.REJECTION_TITLES
    titles = {
        "auc": f"AUC against {background}",
        **{name: rejection_titles[name] for name in ("rejection_30", "rejection_50")},
    }
    table = [["Class", "Jets", "Accuracy", "AUC against the rest", *titles.values()]]
    for class_name, values in metrics["per_class"].items():
        errors = metrics["errors"]["per_class"].get(class_name, {})
        cells = [format_metric(name, values[name], errors.get(name)) for name in ("accuracy", "auc")]
        cells += [format_result(name, metrics["against_background"].get(class_name)) for name in titles]
        table.append([class_name, f"{metrics['jets_by_class'][class_name]:,}", *cells])
    text = (
        f"The AUC against the rest uses p(class) on all jets. The AUC against {background}, the rejections and the ROC "
        f"curves use p(class) / (p(class) + p({background})) on those two classes. {discriminants.REJECTION_TEXT}"
    )
    figures = [
        plot_roc_curves(plotted, "roc", f"Against {background}" if plotted else f"There are no jets of {background}"),
        plot_confusion_matrix(np.array(metrics["confusion"]), metrics["classes"]),
    ]
    return Section("Classes", text, table, figures)


def _create_working_point_section(metrics: Mapping[str, Any]) -> Section:
    table = [["Signal", "Threshold", "Signal efficiency", "Background efficiency", "Rejection"]]
    for signal, points in metrics["working_points"].items():
        for point in points:
            cells = [format_metric(name, point[name]) for name in ("signal_efficiency", "background_efficiency")]
            limit = point.get("rejection_limit")
            rejection = format_limit(limit) if limit else format_metric("rejection", point["rejection"])
            table.append([signal, f"{point['threshold']:.6g}", *cells, rejection])
    text = "A jet passes if p(signal) / (p(signal) + p(background)) reaches the threshold."
    return Section("Working points", text, table)


def _create_sculpting_section(metrics: Mapping[str, Any]) -> Section:
    table = [["Signal", "Cut", "Background efficiency", "Signal efficiency", "Divergence (bits)"]]
    for signal, sculpting in metrics["sculpting"].items():
        for cut in sculpting["cuts"]:
            for kind in (kind for kind in _CUT_TITLES if kind in cut):
                names = "background_efficiency", "signal_efficiency", "divergence"
                cells = [format_metric(name, cut[kind][name]) for name in names]
                table.append([signal, f"{_CUT_TITLES[kind]}, {cut['efficiency'] * 100:g}%", *cells])
    axis_label = format_mass_label(metrics["selection"])
    figures = [
        _plot_sculpting(signal, sculpting, axis_label)
        for signal, sculpting in islice(metrics["sculpting"].items(), MAX_PLOTTED_CLASS_COUNT)
    ]
    text = (
        "How much a cut changes the background's mass spectrum: the Jensen-Shannon divergence between jets that pass "
        "and those that fail. A threshold map, saved with the tagger, keeps the efficiency constant in mass and pT."
    )
    return Section("Mass sculpting", text, table, figures)


def _plot_sculpting(signal: str, sculpting: Mapping[str, Any], axis_label: str) -> Figure:
    """Plot the cut that is closest to 10% background efficiency, preferring those that have a threshold map."""
    cut = min(sculpting["cuts"], key=lambda cut: ("mapped" not in cut, abs(cut["efficiency"] - 0.1)))
    spectra = {title: cut[kind]["spectrum"] for kind, title in _CUT_TITLES.items() if kind in cut}
    return plot_mass_spectra(
        sculpting["mass_edges"],
        sculpting["spectrum"],
        spectra,
        signal=signal,
        efficiency=cut["efficiency"],
        axis_label=axis_label,
    )


def create_training_section(record: Mapping[str, Any], model_settings: Mapping[str, Any]) -> Section:
    """Describe a training. `record` is the entry `training` of tagger.json."""
    history = record["history"]
    curves = {name: [epoch[name] for epoch in history] for name in ("training_loss", "loss", "auc")}
    losses = {"Training": curves["training_loss"], "Validation": curves["loss"]}
    if "penalised_loss" in history[0]:
        losses["Validation, with DisCo"] = [epoch["penalised_loss"] for epoch in history]
    figures = [
        plot_learning_curves("Loss", losses, record["best_epoch"]),
        plot_learning_curves("AUC", {"Validation": curves["auc"]}, record["best_epoch"]),
    ]
    settings = ", ".join(f"{name} = {value}" for name, value in {**model_settings, **record["recipe"]}.items())
    text = (
        f"{sum(record['jets'].values()):,} training and {sum(record['validation_jets'].values()):,} validation jets, "
        f"{len(history)} epochs in {history[-1]['seconds']:.0f} s. Settings: {settings}."
    )
    return Section("Training", text, figures=figures)
