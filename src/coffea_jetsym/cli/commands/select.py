"""`jetsym select`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..common_options import (
    OverwriteFlag,
    define_flag,
    define_output_flag,
)
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source
    from ...workflows.plan import TrainingOptions


@add_training_flags
def run_command(
    *,
    output: Annotated[
        Path | None, define_output_flag("FILE.toml", "Also write the features as a --config file.")
    ] = None,
    count: Annotated[int | None, define_flag("N", "The number of features to keep.")] = None,
    strength: Annotated[
        float | None, define_flag("X", "The weight of the penalty on the gates.", "--strength", "--lambda")
    ] = None,
    threshold: Annotated[
        float | None, define_flag("X", "Without --count, the smallest gate value that is kept.")
    ] = None,
    overwrite: OverwriteFlag = False,
    source: Source,
    training: TrainingOptions,
) -> None:
    """Select the most useful features with LASSO gates.

    The candidates are --features, by default jrm,nsub,efp. The result is printed in the form that --features takes.
    """
    from ...workflows import select_features

    kept = select_features(
        source, training, count=count, strength=strength, threshold=threshold, output=output, overwrite=overwrite
    )
    typer.echo(",".join(kept.fields))
