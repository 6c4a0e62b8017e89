"""Formatting and output functions for the reports of both studies."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from .._utils.files import write_atomically
from ..reports.html import Section, render_page
from .results import TrialResult

NOT_RUN = "not run"


def compute_mean_and_std(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and sample standard deviation of the finite `values`. Each is NaN if there are too few."""
    finite_values = [value for value in values if np.isfinite(value)]
    mean = float(np.mean(finite_values)) if finite_values else np.nan
    return mean, float(np.std(finite_values, ddof=1)) if len(finite_values) > 1 else np.nan


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.{int(seconds < 10 * unit_seconds)}f} {unit}"
    return f"{seconds:.0f} s"


def format_hardware(results: Iterable[TrialResult]) -> str:
    """Return the distinct combinations of device and job count in `results`."""
    descriptions = (
        result.hardware.removeprefix("NVIDIA ") + (f", {result.jobs} jobs" if result.jobs > 1 else "")
        for result in results
    )
    return "; ".join(dict.fromkeys(descriptions))


def render_markdown(sections: Iterable[Section]) -> str:
    """Return the `sections` that have a table as Markdown."""
    lines = []
    for section in sections:
        if section.table:
            header, *body = ([str(cell).replace("|", r"\|") for cell in row] for row in section.table)
            table = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
            lines += [f"## {section.title}", "", section.text, "", *table, ""]
    return "\n".join(lines)


def write_report_files(output_directory: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the tables of `sections` to table.md, and the complete sections to report.html."""
    for name, text in (
        ("table.md", f"# {title}\n\n{render_markdown(sections)}"),
        ("report.html", render_page(title, sections)),
    ):
        with write_atomically(output_directory / name) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
