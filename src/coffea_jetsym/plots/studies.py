"""The figures of the image study: test metrics by model, and validation AUC during training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .figures import create_figure


class MetricSeries(NamedTuple):
    """One (mean, standard deviation) pair per tick, measured and published. A missing pair is NaN."""

    label: str
    measured: Sequence[tuple[float, float]]
    published: Sequence[tuple[float, float]]


class TrainingCurve(NamedTuple):
    """The elapsed seconds and the validation AUC after each epoch of one training."""

    label: str
    seconds: Sequence[float]
    auc: Sequence[float]
    best_epoch: int
    """Counted from 1."""
    colour_index: int
    """An index into matplotlib's colour sequence tab20c."""


def plot_metric_comparison(
    all_series: Sequence[MetricSeries], tick_labels: Sequence[str], metric_label: str, *, connect_points: bool
) -> Figure:
    """Plot measured values as filled markers and published ones as hollow markers, with error bars.

    With `connect_points`, the ticks are ordered values and lines connect them. Otherwise they are model names, which
    are rotated to fit.
    """
    figure, axes = create_figure(f"{metric_label} of each model", height=4.0 if connect_points else 4.8)
    linestyle = "-" if connect_points else ""
    for index, series in enumerate(all_series):
        positions = np.arange(len(tick_labels)) + 0.3 * (index + 0.5) / len(all_series) - 0.15
        style = {"color": f"C{index}", "marker": "o", "capsize": 2}
        axes.errorbar(positions, *np.transpose(series.measured), linestyle=linestyle, label=series.label, **style)
        axes.errorbar(positions + 0.06, *np.transpose(series.published), linestyle="", mfc="white", alpha=0.6, **style)
    tick_style = {} if connect_points else {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(tick_labels)), tick_labels, **tick_style)
    axes.set(ylabel=metric_label, xlim=(-0.5, len(tick_labels) - 0.5))
    _add_grid_and_legend(figure, axes)
    return figure


def plot_training_curves(curves: Sequence[TrainingCurve], title: str, *, by_time: bool) -> Figure:
    """Plot the validation AUC against the time, if `by_time`, or the epoch, with a marker at each best epoch."""
    figure, axes = create_figure(f"Validation AUC during training on {title}", height=4.8)
    for curve in curves:
        positions = curve.seconds if by_time else np.arange(len(curve.auc)) + 1
        colour = matplotlib.color_sequences["tab20c"][curve.colour_index]
        axes.plot(positions, curve.auc, label=curve.label, color=colour, marker="o", markevery=[curve.best_epoch - 1])
    best_aucs = [max(curve.auc) for curve in curves]
    axes.set_ylim(max(axes.get_ylim()[0], min(best_aucs) - 0.06), max(best_aucs) + 0.005)
    if by_time:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
    else:
        axes.locator_params("x", integer=True)
    axes.set(xlabel="Seconds of training" if by_time else "Epoch", ylabel="Validation AUC", title=title)
    _add_grid_and_legend(figure, axes)
    return figure


def _add_grid_and_legend(figure: Figure, axes: Any) -> None:
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
