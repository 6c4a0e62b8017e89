"""The tables and plots of the image study's report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..datasets.sample import Sample
from ..datasets.summary import describe_sample
from ..plots.studies import MetricSeries, TrainingCurve, plot_metric_comparison, plot_training_curves
from ..reports.html import Section, format_measurement
from .formatting import NOT_RUN, compute_mean_and_std, format_duration, format_hardware, write_report_files
from .papers import IMAGE_ROWS, IMAGE_SIZES, Measurement
from .results import TrialResult

_METRIC_LABELS = {"auc": "Test AUC", "accuracy": "Test accuracy"}
# tab20c has four shades of each hue, and the models of one family share a hue.
_COLOUR_INDICES = dict(zip(IMAGE_ROWS, (16, 2, 1, 0, 6, 5, 4, 14, 12, 8, 10, 18), strict=True))
_UNFROZEN_BLOCK_COUNTS = (0, 2, 4)
_MISSING_MEASUREMENT = (np.nan, np.nan)

type ResultsBySize = dict[int, dict[str, TrialResult]]
"""Results by jet count, and then by row name."""


def write_report(output_directory: Path, sample: Sample, results: Sequence[TrialResult]) -> None:
    sections = [
        Section("Sample", f"{describe_sample(sample)}."),
        *create_table_sections(results),
        *_create_plot_sections(_group_by_size(results)),
    ]
    write_report_files(output_directory, "Image models", sections)


def _group_by_size(results: Sequence[TrialResult]) -> ResultsBySize:
    result_by_key = {(result.jets, result.name): result for result in results}
    return {
        size: {name: result_by_key[size, name] for name in IMAGE_ROWS if (size, name) in result_by_key}
        for size in sorted({result.jets for result in results})
    }


def create_table_sections(results: Sequence[TrialResult]) -> list[Section]:
    results_by_size = _group_by_size(results)
    metric_table = [["Model", "Jets", "AUC", "Paper", "Accuracy", "Paper", "Loss", "Paper"]]
    training_table = [["Model", "Jets", "Epochs", "Best epoch", "Parameters", "Test sets", "Time", "Hardware"]]
    for size in sorted({*IMAGE_SIZES, *results_by_size}):
        for name, row in IMAGE_ROWS.items():
            result, published = results_by_size.get(size, {}).get(name), row.get_published_metrics(size)
            if result or published:
                metric_table.append([row.title, f"{size:,}", *_format_metric_cells(result, published)])
            if result:
                training_table.append([row.title, f"{size:,}", *_format_training_cells(result)])
    metric_caption = "The paper's Table 2: the mean over ten test sets and their standard deviation."
    training_caption = "Jets are those for training and validation. The time covers pretraining, training and testing."
    return [
        Section("Results", metric_caption, metric_table),
        Section("Trainings", training_caption, training_table if results else ()),
        *_create_probe_sections(results),
    ]


def _format_metric_cells(result: TrialResult | None, published: dict[str, Measurement]) -> list[str]:
    cells = []
    for metric in ("auc", "accuracy", "loss"):
        placeholder = NOT_RUN if metric == "auc" else ""
        cells.append(format_measurement(*compute_mean_and_std(result.scores[metric])) if result else placeholder)
        cells.append(format_measurement(*published[metric]) if published else "")
    return cells


def _format_training_cells(result: TrialResult) -> list[str]:
    return [
        f"{result.epochs}" + (f" after {result.settings['moco.epochs']} of MoCo" if result.probe else ""),
        str(result.best_epoch),
        f"{result.parameters / 1e6:.2f}M",
        f"{len(result.scores['auc'])} × {result.test_jets:,}, {'bootstrap' if result.bootstrap else 'disjoint'}",
        format_duration(result.seconds),
        format_hardware([result]),
    ]


def _create_probe_sections(results: Sequence[TrialResult]) -> list[Section]:
    table = [
        [f"{result.jets:,}", format_measurement(result.probe["pretrained"]), format_measurement(result.probe["random"])]
        for result in results
        if result.probe
    ]
    caption = "The AUC of a logistic regression on the frozen encoder, before any training with labels."
    return [Section("Linear probe", caption, [["Jets", "After MoCo", "Random weights"], *table])] if table else []


def _create_plot_sections(results_by_size: ResultsBySize) -> list[Section]:
    caption = "Bars are the test sets' standard deviation. Hollow markers are the paper's."
    model_figures = _plot_comparisons(results_by_size, {"": list(IMAGE_ROWS)})
    depth_figures = _plot_comparisons(
        results_by_size,
        {
            f"{family}-Tiny": [f"{family.lower()}-{count}" for count in _UNFROZEN_BLOCK_COUNTS]
            for family in ("ViT", "Swin")
        },
        [f"{count} blocks" for count in _UNFROZEN_BLOCK_COUNTS],
    )
    moco_figures = _plot_comparisons(results_by_size, {"": ["swin-custom", "swin-moco"]}, ["None", "MoCo"])
    sections = [
        Section("Models (Fig. 6)", caption, figures=model_figures),
        Section(
            "AUC against time (Fig. 7)",
            "Times are comparable only between rows with equal hardware and job count. A dot marks the best epoch.",
            figures=[_plot_curves(size, results, by_time=True) for size, results in results_by_size.items()],
        ),
        Section(
            "AUC against epoch (Fig. 8)",
            figures=[_plot_curves(size, results, by_time=False) for size, results in results_by_size.items()],
        ),
        Section("Fine-tuning depth (Fig. 9)", caption, figures=depth_figures),
        Section("MoCo (Fig. 10)", caption, figures=moco_figures),
    ]
    return [
        section if section.figures else Section(section.title, f"These rows were {NOT_RUN}.") for section in sections
    ]


def _plot_comparisons(
    results_by_size: ResultsBySize, names_by_series: dict[str, list[str]], tick_labels: Sequence[str] = ()
) -> list[Figure]:
    """Return one figure per metric, or none if no row in `names_by_series` has a result.

    Each series lists the row name at each tick. With `tick_labels`, the points of a series are connected. Otherwise,
    the ticks show the rows' titles.
    """
    labels = tick_labels or [IMAGE_ROWS[name].title for name in next(iter(names_by_series.values()))]
    figures = []
    for metric, metric_label in _METRIC_LABELS.items():
        series = [
            MetricSeries(
                f"{title} {size:,} jets".strip(),
                [compute_mean_and_std(results[name].scores[metric] if name in results else []) for name in names],
                [IMAGE_ROWS[name].get_published_metrics(size).get(metric, _MISSING_MEASUREMENT) for name in names],
            )
            for title, names in names_by_series.items()
            for size, results in results_by_size.items()
            if results.keys() & names
        ]
        if series:
            figures.append(plot_metric_comparison(series, labels, metric_label, connect_points=bool(tick_labels)))
    return figures


def _plot_curves(size: int, results: dict[str, TrialResult], *, by_time: bool) -> Figure:
    curves = [
        TrainingCurve(
            IMAGE_ROWS[name].title,
            result.curve["seconds"],
            result.curve["auc"],
            result.best_epoch,
            _COLOUR_INDICES[name],
        )
        for name, result in results.items()
    ]
    return plot_training_curves(curves, f"{size:,} jets", by_time=by_time)
