"""Render sections of text, tables and figures as one self-contained HTML page."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
from matplotlib.figure import Figure

from ..plots.figures import render_png


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[object]] = ()
    """The first row is the header."""
    figures: Sequence[Figure] = ()
    """A figure's label is its alt text."""
    facts: Sequence[tuple[str, str]] = ()
    """Pairs of a term and its description."""


def render_page(
    title: str,
    sections: Sequence[Section],
    *,
    warning: str = "",
    pdfs: Mapping[Figure, tuple[str, bytes]] | None = None,
) -> str:
    """Return an HTML document with embedded figures, and links to their `pdfs` (name, content). Text is escaped."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.filters |= {"png": render_png, "base64": lambda content: base64.b64encode(content).decode()}
    template = environment.get_template("page.html")
    return template.render(title=title, sections=sections, warning=warning, pdfs=pdfs or {})


def format_measurement(
    value: float | None, error: float | None = None, *, digits: int = 4, percent: bool = False
) -> str:
    """Return "value ± error". A missing or non-finite `error` is left out, and such a `value` gives a dash."""
    if value is None or not math.isfinite(value):
        return "–"
    numbers = [number for number in (value, error) if number is not None and math.isfinite(number)]
    return " ± ".join(f"{number * (100 if percent else 1):.{digits}f}" for number in numbers) + "%" * percent
