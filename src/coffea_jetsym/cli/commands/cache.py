"""`jetsym cache`."""

from pathlib import Path
from typing import Annotated

import typer

from ...errors import JetsymError
from ..common_options import add_common_flags, define_flag
from ..formatting import format_count
from ..training_options import CacheFlag


@add_common_flags
def run_command(
    cache: CacheFlag = None,
    prune: Annotated[bool, define_flag("", "Remove the outdated and unfinished entries.", "--prune")] = False,
    older_than: Annotated[
        float | None, define_flag("DAYS", "With --prune, also remove entries unused for this long; 0 removes all.")
    ] = None,
    max_size: Annotated[
        float | None, define_flag("GB", "With --prune, also remove the least recently used entries above this size.")
    ] = None,
) -> None:
    """Show or prune the cache of samples and checkpoints.

    An entry that a running command uses is never removed.
    """
    from ...datasets.cache_entries import list_cache_entries, remove_cache_entry, select_prunable_entries
    from ...datasets.source import get_default_cache

    for flag, limit in (("--older-than", older_than), ("--max-size", max_size)):
        if limit is not None and not (prune and limit >= 0):
            raise JetsymError(f"{flag} needs --prune and a value of at least 0.")
    directory: Path = cache or get_default_cache()
    entries = list_cache_entries(directory)
    if prune:
        max_byte_count = None if max_size is None else max_size * 1e9
        prunable = list(select_prunable_entries(entries, max_idle_days=older_than, max_byte_count=max_byte_count))
        removed = [entry for entry in prunable if remove_cache_entry(entry)]
        entries = [entry for entry in entries if entry not in removed]
        in_use = f" Kept {len(prunable) - len(removed)} in use." if len(removed) < len(prunable) else ""
        typer.echo(f"Removed {_format_total([entry.byte_count for entry in removed])}.{in_use}")
    for entry in entries:
        size, age = f"{entry.byte_count / 1e6:,.1f} MB", f"{entry.idle_days:.1f} days idle"
        typer.echo(f"{entry.path.stem}  {entry.kind:<10} {size:>12} {age:>16}  {entry.description}".rstrip())
    typer.echo(f"{directory} holds {_format_total([entry.byte_count for entry in entries])}.")


def _format_total(byte_counts: list[int]) -> str:
    return f"{format_count(len(byte_counts), 'entry', 'entries')} ({sum(byte_counts) / 1e6:,.1f} MB)"
