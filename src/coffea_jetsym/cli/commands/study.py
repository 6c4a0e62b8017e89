"""`jetsym study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import JetsymError, make_unknown_name_error
from ..common_options import (
    OutputDirectoryFlag,
    OverwriteFlag,
    define_flag,
)
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source
    from ...workflows.plan import TrainingOptions

_FLAGS_BY_STUDY = {"jrm": ("folds",), "images": ("size", "test-jets")}


@add_training_flags
def run_command(
    paper: Annotated[str, typer.Argument(metavar="jrm|images", help="The paper to rerun.")],
    *,
    output: OutputDirectoryFlag,
    rows: Annotated[str | None, define_flag("NAMES", "Run only these rows, such as cnn,vit-2.")] = None,
    folds: Annotated[int | None, define_flag("K", "For jrm: the number of folds. By default, 10.")] = None,
    size: Annotated[
        list[int] | None, define_flag("JETS", "For images: the sample size. By default, 20000 and 200000. Repeatable.")
    ] = None,
    test_jets: Annotated[int | None, define_flag("JETS", "For images: the maximum number of test jets.")] = None,
    jobs: Annotated[int, define_flag("N", "The number of trainings that share the device.")] = 1,
    hours: Annotated[float | None, define_flag("H", "Start no training after this many hours.")] = None,
    take: Annotated[
        list[Path] | None, define_flag("DIR", "Import the rows of the same study from DIR. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the cost and report existing rows.")
    ] = False,
    overwrite: OverwriteFlag = False,
    source: Source,
    training: TrainingOptions,
) -> None:
    """Rerun a paper's tables and figures on labelled jets.

    It prints a cost estimate, and saves each row as it finishes. Running the same command again resumes it.
    --set MODEL.NAME=VALUE changes a setting of one model alone.
    """
    if paper not in _FLAGS_BY_STUDY:
        raise make_unknown_name_error("study", paper, _FLAGS_BY_STUDY)
    for flag, value in {"folds": folds, "size": size, "test-jets": test_jets}.items():
        if value not in (None, []) and flag not in _FLAGS_BY_STUDY[paper]:
            raise JetsymError(f"The {paper} study has no --{flag}. Leave it out.")
    from ...studies import ScheduleOptions, run_image_study, run_jrm_study

    schedule = ScheduleOptions(jobs=jobs, hours=hours, take=take, dry_run=dry_run, overwrite=overwrite)
    if paper == "jrm":
        run_jrm_study(source, training, schedule, output=output, rows=rows, folds=10 if folds is None else folds)
    else:
        run_image_study(source, training, schedule, output=output, rows=rows, sizes=size, test_jets=test_jets)
    typer.echo(f"Table: {output / 'table.md'}\nReport: {output / 'report.html'}")
