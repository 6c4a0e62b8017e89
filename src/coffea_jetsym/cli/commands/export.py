"""`jetsym export`."""

from pathlib import Path
from typing import Annotated

import typer

from ..common_options import (
    ModelArgument,
    OverwriteFlag,
    add_common_flags,
    define_output_flag,
)


@add_common_flags
def run_command(
    model: ModelArgument,
    output: Annotated[Path, define_output_flag("FILE.onnx", "The file to write.")],
    overwrite: OverwriteFlag = False,
) -> None:
    """Write a tagger as ONNX, checked with onnxruntime.

    FILE.onnx.json describes its inputs, and FILE.reference.npz holds example inputs and outputs.
    """
    from ...training import Tagger, export

    difference = export(Tagger.load(model, device="cpu"), output, overwrite=overwrite)
    typer.echo(f"Wrote {output}. onnxruntime's scores are within {difference:.1e} of the tagger's.")
