"""Progress display: a live bar in a terminal or notebook, and a periodic line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_LOG_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(description: str, total: int, *, unit: str, enabled: bool = True) -> Iterator[Callable[..., None]]:
    """Show progress on standard error, and yield the callback `advance(amount=1, note="")`."""
    console = Console(stderr=True)
    count_format = "{task.completed:,}/{task.total:,} {task.fields[unit]}"
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn(count_format, markup=False),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not enabled,
        refresh_per_second=2,
    )
    task = bar.add_task(description, total=total, unit=unit, note="")
    last_log_time = time.monotonic()

    def advance(amount: int = 1, note: str = "") -> None:
        nonlocal last_log_time
        bar.update(task, advance=amount, note=note)
        is_interactive = console.is_terminal or console.is_jupyter
        if enabled and not is_interactive and time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            console.out(description, count_format.format(task=bar.tasks[0]), note, highlight=False)
            last_log_time = time.monotonic()

    with bar:
        try:
            yield advance
        except BaseException:
            bar.live.transient = True  # erase the bar before the error is printed
            raise
