"""`jetsym generate`."""

from pathlib import Path
from typing import Annotated

import typer

from ..common_options import (
    OverwriteFlag,
    QuietFlag,
    add_common_flags,
    define_flag,
    define_output_flag,
)


@add_common_flags
def run_command(
    sample: Annotated[str, typer.Argument(metavar="quark-gluon|multiprong", help="The sample to simulate.")],
    *,
    output: Annotated[Path, define_output_flag("FILE.root", "The file to write.")],
    count: Annotated[int, define_flag("JETS", "The number of jets, over all classes.", "--count", "-n")] = 10_000,
    seed: Annotated[int, define_flag("N", "Samples with different seeds share no event.")] = 0,
    workers: Annotated[int, define_flag("N", "The number of processes. It does not change the jets.")] = 1,
    overwrite: OverwriteFlag = False,
    quiet: QuietFlag = False,
) -> None:
    """Simulate either paper's sample with Pythia.

    Running the same command again resumes it.
    """
    from ...simulation import generate

    record = generate(
        sample, count=count, output=output, seed=seed, workers=workers, overwrite=overwrite, progress=not quiet
    )
    rename_flags = " ".join(f"--rename {label}={name}" for label, name in enumerate(record["classes"]))
    flags = f"--radius {record['radius']} --label label {rename_flags}"
    typer.echo(f"{count:,} jets are in {output}. Read them with: {flags}")
