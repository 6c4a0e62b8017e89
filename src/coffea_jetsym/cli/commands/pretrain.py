"""`jetsym pretrain`."""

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
    output: Annotated[Path, define_output_flag("DIR", "The directory to save the encoder in.")],
    arch: Annotated[str, define_flag("NAME", "An image or particle model.")] = "swin-custom",
    overwrite: OverwriteFlag = False,
    source: Source,
    training: TrainingOptions,
) -> None:
    """Pretrain an encoder on unlabelled jets, with MoCo.

    `jetsym train --start DIR` starts from it. Labels are optional, and only a linear probe uses them.
    """
    from ...workflows import pretrain_encoder

    last_epoch = pretrain_encoder(source, training, arch=arch, output=output, overwrite=overwrite).history[-1]
    typer.echo(
        f"Loss {last_epoch['training_loss']:.3f}, {last_epoch['matched']:.1%} of the views matched, "
        f"after {last_epoch['epoch']:.0f} epochs. The encoder is in {output}"
    )
