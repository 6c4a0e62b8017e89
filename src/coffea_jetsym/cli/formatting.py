"""The text that a run prints when it ends."""

from posixpath import join
from typing import Any

import typer

_MAX_LISTED_FILE_COUNT = 5


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def print_report(report: dict[str, Any], name: str) -> None:
    """Print the totals of a run's report, its skipped files and its output paths."""
    files, skipped_files, output_directory = report["files"], report["skipped"], report["folder"]
    kept_count = sum(file["status"] == "kept" for file in files)
    collections = ", ".join(sorted(report["collections"]))
    jets, entries = format_count(report["jets"], "jet"), format_count(report["entries"], "entry", "entries")
    ending = f", of which {kept_count:,} already done." if kept_count else "."
    typer.echo(f"{jets} ({collections}) in {entries} of {format_count(len(files), 'file')}{ending}")
    if report["cut_jets"]:
        typer.echo(f"NaN for {format_count(report['cut_jets'], 'jet')} that failed the cuts.")
    if report["nan_jets"]:
        typer.echo(f"NaN for {format_count(report['nan_jets'], 'jet')} without usable particles.")
    if skipped_files:
        typer.echo(f"Skipped {format_count(len(skipped_files), 'file')}; the report lists each:", err=True)
    for file in skipped_files[:_MAX_LISTED_FILE_COUNT]:
        typer.echo(f"  {file['input']}: {file['reason']}", err=True)
        if "earlier_output" in file:
            typer.echo(
                f"    Its earlier output, {file['earlier_output']}, is {file['earlier_output_status']}.", err=True
            )
    typer.echo(f"Output: {join(output_directory, files[0]['output']) if len(files) == 1 else output_directory}")
    typer.echo(f"Report: {join(output_directory, name)}.report.json")
