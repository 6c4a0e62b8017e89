"""`jetsym evaluate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..common_options import (
    DeviceFlag,
    ModelArgument,
    OutputDirectoryFlag,
    OverwriteFlag,
    define_flag,
)
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source


@add_training_flags
def run_command(
    model: ModelArgument,
    *,
    output: OutputDirectoryFlag,
    test_sets: Annotated[int, define_flag("N", "Also give the spread over N disjoint subsets.")] = 10,
    device: DeviceFlag = "auto",
    overwrite: OverwriteFlag = False,
    source: Source,
) -> None:
    """Measure a tagger on labelled jets.

    Writes metrics.json, report.html and the plots. The collection, label, weight, cut and mass default to the
    training's.
    """
    from ...reports.formatting import format_metric
    from ...workflows import evaluate_tagger

    metrics = evaluate_tagger(model, source, output=output, overwrite=overwrite, test_sets=test_sets, device=device)
    auc, accuracy = (format_metric(name, metrics[name], metrics["errors"][name]) for name in ("auc", "accuracy"))
    typer.echo(f"AUC {auc}, accuracy {accuracy}, on {metrics['jets']:,} jets")
    typer.echo(f"ROC plot: {output / 'roc.png'}\nReport: {output / 'report.html'}\nMetrics: {output / 'metrics.json'}")
