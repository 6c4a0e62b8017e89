"""`jetsym train`."""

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
    output: Annotated[Path, define_output_flag("MODEL", "The directory to save the tagger in.")],
    arch: Annotated[
        str | None, define_flag("NAME", "dense (default), pfn (default with --particle-input), transformer, cnn...")
    ] = None,
    preset: Annotated[str | None, define_flag("paper", "Use the image paper's recipe.")] = None,
    start: Annotated[Path | None, define_flag("DIR", "Start from an encoder of `jetsym pretrain`.")] = None,
    folds: Annotated[int | None, define_flag("K", "Also cross-validate, into MODEL/folds.json.")] = None,
    keep_folds: Annotated[
        bool, define_flag("", "Save the K models. Each scores the events it was not trained on.", "--keep-folds")
    ] = False,
    overwrite: OverwriteFlag = False,
    source: Source,
    training: TrainingOptions,
) -> None:
    """Train a tagger on labelled jets.

    Running the same command again resumes it.
    """
    from ...workflows import train_tagger

    if preset:
        training = training.but(overrides=training.overrides | {"preset": preset})
    tagger = train_tagger(
        source, training, arch=arch, start=start, output=output, overwrite=overwrite, folds=folds, keep_folds=keep_folds
    )
    if keep_folds:
        typer.echo(f"The tagger of {folds} models is in {output}")
        return
    record = tagger.card.training
    assert record is not None
    best_epoch = record.history[record.best_epoch - 1]
    typer.echo(
        f"Validation AUC {best_epoch['auc']:.4f}, accuracy {best_epoch['accuracy']:.2%}, "
        f"at epoch {record.best_epoch} of {len(record.history)}. The tagger is in {output}"
    )
