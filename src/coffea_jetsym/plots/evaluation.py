"""The figures that only an evaluation report has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .panels import escape_label
from .style import create_report_figure

MAX_PLOTTED_CLASS_COUNT = 10


def plot_confusion_matrix(matrix: np.ndarray, classes: Sequence[str]) -> Figure:
    figure, axes = create_report_figure("confusion", "Confusion matrix")
    figure.colorbar(axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1), label="Fraction of the true class")
    axes.set_xlabel("Predicted class", loc="center")
    axes.set_ylabel("True class", loc="center")
    axes.tick_params(which="both", length=0)
    if len(classes) <= MAX_PLOTTED_CLASS_COUNT:
        is_crowded = len(classes) * max(map(len, classes)) > 30
        tick_style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(len(classes)), classes, **tick_style)
        axes.set_yticks(range(len(classes)), classes)
        for (row, column), value in np.ndenumerate(matrix):
            text, color = f"{value:.2f}" if np.isfinite(value) else "–", "white" if value > 0.5 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=min(14, 80 / len(classes)))
    return figure


def plot_mass_spectra(
    mass_edges: Sequence[float],
    uncut_spectrum: Sequence[float],
    cut_spectra: Mapping[str, Sequence[float]],
    *,
    signal: str,
    efficiency: float,
    axis_label: str,
) -> Figure:
    """Plot the background's normalised mass spectrum before any cut and after each of at most two cuts."""
    description = f"The background's mass after cuts for class {signal}"
    title = f"Cut for {signal}, at {efficiency * 100:g}% background efficiency"
    figure, axes = create_report_figure(f"sculpting_{signal}", description, title)

    def draw_spectrum(sums: Sequence[float], label: str, **style: Any) -> None:
        axes.stairs(np.array(sums) / (sum(sums) or 1), mass_edges, label=label, **style)

    draw_spectrum(uncut_spectrum, "Before the cut", fill=True, color="0.87")
    for (label, spectrum), color in zip(cut_spectra.items(), ("C2", "C0"), strict=False):
        draw_spectrum(spectrum, label, color=color, linewidth=1.8)
    axes.set(
        xlabel=escape_label(axis_label), ylabel="Fraction of background jets", xlim=(mass_edges[0], mass_edges[-1])
    )
    axes.legend()
    return figure


def plot_learning_curves(metric_name: str, curves: Mapping[str, Sequence[float]], best_epoch: int) -> Figure:
    """Plot each of `curves` against the epoch, counted from 1."""
    figure, axes = create_report_figure(f"training_{metric_name.lower()}", f"{metric_name} by epoch", height=3.6)
    for label, values in curves.items():
        axes.plot(range(1, len(values) + 1), values, ".-", label=label)
    axes.axvline(best_epoch, color="0.5", linestyle=":", label="Kept epoch")
    axes.set(xlabel="Epoch", ylabel=metric_name)
    axes.locator_params("x", integer=True)
    axes.legend()
    return figure
