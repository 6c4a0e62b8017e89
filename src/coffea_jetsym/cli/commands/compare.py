"""`jetsym compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...errors import JetsymError, require_extra
from ..common_options import DeviceFlag, OutputDirectoryFlag, OverwriteFlag, define_flag
from ..config import parse_pairs
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source


@add_training_flags
def run_command(
    *,
    output: OutputDirectoryFlag,
    tagger: Annotated[list[str] | None, define_flag("NAME=MODEL", "A tagger's directory. Repeatable.")] = None,
    discriminant: Annotated[
        list[str] | None, define_flag("NAME=EXPRESSION", "A stored score that is high for signal. Repeatable.")
    ] = None,
    signal: Annotated[str | None, define_flag("CLASS", "The signal class. By default, each class in turn.")] = None,
    background: Annotated[str | None, define_flag("CLASS", "By default, that of the first tagger.")] = None,
    device: DeviceFlag = "auto",
    overwrite: OverwriteFlag = False,
    source: Source,
) -> None:
    """Compare taggers and stored discriminants on the same jets.

    Writes metrics.json, report.html and the plots. The label, weight, cut and mass default to the trainings'.
    """
    with require_extra("train"):
        from ...reports.comparison import create_difference_table, create_result_table
        from ...workflows.comparison import Discriminant, run_comparison

    entries: dict[str, Any] = {name: Path(model) for name, model in parse_pairs(tagger or [], "--tagger")}
    for name, expression in parse_pairs(discriminant or [], "--discriminant"):
        if name in entries:
            raise JetsymError(f"{name} names both a --tagger and a --discriminant. Rename one.")
        entries[name] = Discriminant(expression)
    if not entries:
        raise JetsymError("There is nothing to compare. Give --tagger NAME=MODEL or --discriminant NAME=EXPRESSION.")
    metrics = run_comparison(
        entries, source, signal=signal, background=background, output=output, overwrite=overwrite, device=device
    )
    counts, background = metrics["jets_by_class"], metrics["background"]
    for name, comparison in metrics["signals"].items():
        typer.echo(f"{name} ({counts[name]:,} jets) against {background} ({counts[background]:,} jets)")
        _print_table(create_result_table(comparison) + create_difference_table(comparison))
    typer.echo(f"Report: {output / 'report.html'}\nMetrics: {output / 'metrics.json'}")


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        typer.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]))
