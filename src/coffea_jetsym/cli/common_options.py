"""The flags that say how files are read, where the work runs and where the output goes."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..execution.forking import start_fork_server
from .config import parse_pairs
from .expansion import expand_flags

if TYPE_CHECKING:
    from ..execution import ExecutionOptions
    from ..ntuples import ReadOptions


def define_flag(metavar: str, help: str, *names: str) -> Any:
    """Return a typer option. `names` replace the flag name that is derived from the parameter."""
    return typer.Option(*names, metavar=metavar, help=help)


def define_output_flag(metavar: str, help: str) -> Any:
    return define_flag(metavar, help, "--output", "-o")


INPUTS_HELP = "Files, globs, directories, URLs, text lists or coffea filesets."
InputsArgument = Annotated[list[str], typer.Argument(metavar="INPUT", help=INPUTS_HELP)]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A tagger's directory, from `jetsym train`.")]
OutputDirectoryFlag = Annotated[Path, define_output_flag("DIR", "The output directory.")]
OverwriteFlag = Annotated[bool, define_flag("", "Replace outputs that were made with other settings.", "--overwrite")]
QuietFlag = Annotated[bool, define_flag("", "Show no progress.", "--quiet", "-q")]
DeviceFlag = Annotated[str, define_flag("auto|cpu|cuda|cuda:N|mps", "The torch device. auto is a GPU if there is one.")]
FeaturesFlag = Annotated[
    list[str] | None, define_flag("NAMES", "Feature sets (jrm, nsub, efp, basic...) and fields. By default, jrm.")
]
MinPtFlag = Annotated[float | None, define_flag("GEV", "Drop particles below this pT.")]
ChargedOnlyFlag = Annotated[bool | None, define_flag("", "Drop neutral particles.", "--charged-only")]


def _create_read_options(
    jets: Annotated[
        str | None, define_flag("NAME", "The jet collection. By default, a tagger's, or the only one, or FatJet.")
    ] = None,
    *,
    layout_options: ReadOptions,
) -> ReadOptions:
    return layout_options.but(jets=jets)


def _create_layout_options(
    tree: Annotated[str | None, define_flag("NAME", "The tree, if a file has several.")] = None,
    radius: Annotated[float | None, define_flag("R", "The jet radius, if the collection does not fix it.")] = None,
    puppi: Annotated[
        bool | None, define_flag("", "Apply PUPPI weights. By default, as in training, or as the jets were clustered.")
    ] = None,
    closure: Annotated[
        bool | None, define_flag("", "Compare the sum of each jet's particles with the jet. On by default.")
    ] = None,
    branch: Annotated[
        list[str] | None, define_flag("ROLE=BRANCH", "A branch of a custom layout, such as pt=trk_pt. Repeatable.")
    ] = None,
) -> ReadOptions:
    from ..ntuples import ReadOptions

    branches = dict(parse_pairs(branch, "--branch")) if branch else None
    return ReadOptions(tree=tree, radius=radius, puppi=puppi, closure=closure, branches=branches)


def _create_execution_options(
    workers: Annotated[int | None, define_flag("N", "Run on a local dask cluster of N processes.")] = None,
    scheduler: Annotated[str | None, define_flag("ADDRESS", "Run on the dask scheduler at this address.")] = None,
    chunk_size: Annotated[int | None, define_flag("N", "The maximum number of entries in one task.")] = None,
    skip_bad_files: Annotated[
        bool, define_flag("", "Skip unusable inputs, and list them.", "--skip-bad-files")
    ] = False,
    wait: Annotated[
        float | None, define_flag("SECONDS", "The timeout for a cluster without workers. By default, 600.")
    ] = None,
    quiet: QuietFlag = False,
) -> ExecutionOptions:
    flags = locals() | {"progress": not quiet}
    if workers and workers > 1:
        start_fork_server()
    from ..execution import ExecutionOptions

    return ExecutionOptions(**ExecutionOptions.select_fields(flags))


# `execution` is created first, so that the workers start while the rest is imported.
add_common_flags = partial(
    expand_flags,
    execution=_create_execution_options,
    read_options=_create_read_options,
    layout_options=_create_layout_options,
)
