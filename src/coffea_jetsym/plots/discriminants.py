"""The figures that evaluation and comparison reports share. `results` holds the metrics of discriminants by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .panels import escape_label
from .style import create_report_figure, use_log_scale

type Results = Mapping[str, Mapping[str, Any]]

_MAX_FAMILY_COUNT = 15
_MAX_INSIDE_ENTRY_COUNT = 4
_LINE_STYLES = "-", "--", "-."
_COLOUR_COUNT = 10
_LEGEND_ROW_HEIGHT = 0.075  # as a fraction of the axes


def plot_roc_curves(results: Results, file_stem: str, title: str) -> Figure:
    """Plot the rejection against the signal efficiency, with 68% bands. A curve is dotted where few jets pass."""
    outside_row_count = -(-len(results) // 2) * (len(results) > _MAX_INSIDE_ENTRY_COUNT)
    figure, axes = create_report_figure(file_stem, "ROC curves", title, 4.8 + 0.25 * outside_row_count)
    max_rejection = 10.0
    for index, (label, result) in enumerate(results.items()):
        curve, colour = {name: np.array(values) for name, values in result["roc"].items()}, f"C{index}"
        with np.errstate(divide="ignore"):
            rejection = 1 / np.where(curve["background_efficiency"] > 0, curve["background_efficiency"], np.nan)
        efficiency, is_measured = curve["signal_efficiency"], curve["has_enough_jets"]
        axes.plot(efficiency, rejection, ":", color=colour, linewidth=1.2)
        axes.plot(
            efficiency,
            np.where(is_measured, rejection, np.nan),
            _LINE_STYLES[index // _COLOUR_COUNT % len(_LINE_STYLES)],
            color=colour,
            label=f"{escape_label(label)} (AUC {result['auc']:.3f})",
        )
        band = (1 / curve[name].clip(min=1e-12) for name in ("upper", "lower"))
        axes.fill_between(efficiency, *band, is_measured, color=colour, alpha=0.22, linewidth=0)
        max_rejection = np.nanmax(rejection, initial=max_rejection)
    use_log_scale(axes)
    axes.set(xlabel="Signal efficiency", ylabel="Background rejection", xlim=(0, 1))
    axes.set_ylim(1, max_rejection ** _get_headroom(0 if outside_row_count else len(results) / 2))
    axes.grid()
    if outside_row_count:
        figure.legend(loc="outside lower center", ncols=2, columnspacing=1)
    elif results:
        axes.legend(loc="upper right")
    return figure


def plot_distribution(
    distribution: Mapping[str, Any],
    training: Mapping[str, Any] | None,
    *,
    name: str,
    class_names: tuple[str, str],
    axis_label: str,
) -> Figure:
    """Plot a discriminant for the signal and background `class_names`, with the `training` jets as points."""
    figure, axes = create_report_figure(f"discriminant_{name}", f"The discriminant of {name}", name)
    edges = np.array(distribution["edges"])
    for kind, class_name, colour in zip(("signal", "background"), class_names, ("C0", "C2"), strict=True):
        label = escape_label(class_name)
        _draw_histogram(axes, distribution[kind], edges, colour, f"{label}, test" if training else label)
        if training:
            values = training[kind]["fractions"], training[kind]["errors"]
            style = {"fmt": "o", "markersize": 4, "elinewidth": 1, "color": colour}
            axes.errorbar((edges[1:] + edges[:-1]) / 2, *values, label=f"{label}, training", **style)
    axes.set(xlabel=escape_label(axis_label), ylabel="Fraction of jets", xlim=edges[[0, -1]])
    _add_legend_above_data(axes, 2 + 2 * bool(training))
    return figure


def plot_efficiency_by_pt(results: Results, kind: str, title: str) -> Figure:
    """Plot the efficiency of `kind`, which is "signal" or "background", in bins of pT."""
    figure, axes = create_report_figure(f"{kind}_efficiency_by_pt", f"The {kind} efficiency against pT", title)
    for index, (label, result) in enumerate(results.items()):
        edges = np.array(result["efficiency_by_pt"]["edges"])
        value, lower, upper = (
            np.array(result["efficiency_by_pt"][kind][name]) for name in ("efficiency", "lower", "upper")
        )
        positions = _get_staggered_positions(edges, index, len(results))
        errors = np.clip([value - lower, upper - value], 0, None), [positions - edges[:-1], edges[1:] - positions]
        axes.errorbar(positions, value, *errors, fmt="o", markersize=5, elinewidth=1.1, label=escape_label(label))
    axes.set(xlabel=r"Jet $p_{T}$ [GeV]", ylabel=f"{kind.capitalize()} efficiency")
    _add_legend_above_data(axes, len(results))
    return figure


def plot_mass_dependence(results: Results, title: str, axis_label: str) -> Figure:
    """Plot the background's mass spectrum before any cut and after the cut on each discriminant."""
    figure, axes = create_report_figure("sculpting", "The background's mass before and after the cuts", title)
    first = next(iter(results.values()))["mass_dependence"]
    edges = np.array(first["edges"])
    axes.stairs(first["all"]["fractions"], edges, fill=True, color="0.87", label="Before the cut")
    for index, (label, result) in enumerate(results.items()):
        histogram, colour = result["mass_dependence"]["passing"], f"C{index}"
        axes.stairs(histogram["fractions"], edges, color=colour, linewidth=1.8, label=escape_label(label))
        positions = _get_staggered_positions(edges, index, len(results))
        axes.errorbar(positions, histogram["fractions"], histogram["errors"], fmt="none", color=colour, elinewidth=0.8)
    axes.set(xlabel=escape_label(axis_label), ylabel="Fraction of background jets", xlim=edges[[0, -1]])
    _add_legend_above_data(axes, len(results) + 1)
    return figure


def plot_importance(families: Mapping[str, Mapping[str, float]], name: str = "") -> Figure:
    """Plot the AUC loss of the most important `families` of the tagger `name`."""
    labels = list(families)[:_MAX_FAMILY_COUNT]
    file_stem, height = f"importance_{name}" if name else "importance", 1.4 + 0.36 * max(len(labels), 4)
    figure, axes = create_report_figure(file_stem, "Permutation importance", name, height)
    losses, errors = ([families[label][key] for label in labels] for key in ("auc_loss", "error"))
    axes.barh(range(len(labels)), losses, 0.65, xerr=errors, error_kw={"elinewidth": 1.1})
    axes.set_yticks(range(len(labels)), map(escape_label, labels))
    axes.tick_params("y", which="both", left=False, right=False)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Loss of AUC when shuffled", ylim=(len(labels) - 0.3, -0.7))
    axes.locator_params("x", nbins=5)
    return figure


def _draw_histogram(axes: Any, histogram: Mapping[str, Any], edges: np.ndarray, colour: str, label: str) -> None:
    fractions, errors = np.array(histogram["fractions"]), np.array(histogram["errors"])
    axes.stairs(fractions + errors, edges, baseline=fractions - errors, fill=True, color=colour, alpha=0.22)
    axes.stairs(fractions, edges, baseline=None, color=colour, linewidth=1.8, label=label)


def _get_staggered_positions(edges: np.ndarray, index: int, series_count: int) -> np.ndarray:
    """Return positions near the bin centres, offset so that the error bars of the series do not overlap."""
    return edges[:-1] + np.diff(edges) * (0.25 + 0.5 * (index + 0.5) / series_count)


def _get_headroom(legend_row_count: float) -> float:
    """Return the factor by which to extend a y axis, so that a legend does not cover the data."""
    return 1 / max(0.4, 0.95 - _LEGEND_ROW_HEIGHT * legend_row_count)


def _add_legend_above_data(axes: Any, entry_count: int) -> None:
    column_count = 1 + (entry_count > 3)
    axes.set_ylim(0, axes.get_ylim()[1] * _get_headroom(-(-entry_count // column_count)))
    axes.legend(loc="upper center", ncols=column_count, columnspacing=1)
