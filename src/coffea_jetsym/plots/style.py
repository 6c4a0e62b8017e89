"""The style of the figures in evaluation and comparison reports: mplhep's, scaled to half the width of a page."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullFormatter

from .figures import create_figure

_SIZES: dict[str, Any] = {
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],  # the second has the glyphs that the first lacks
    "font.size": 14,
    "axes.linewidth": 1.1,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "legend.fontsize": 11,
    "legend.title_fontsize": 11,
    "lines.linewidth": 1.8,
    "grid.alpha": 0.6,
    **{f"{axis}tick.{name}": size for axis in "xy" for name, size in (("major.size", 7), ("minor.size", 3.5))},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the style in place of the user's, and restore that on exit. Create and render figures inside the block."""
    import mplhep  # it imports pyplot, which only a report should pay for

    colours = {"axes.prop_cycle": cycler(color=matplotlib.color_sequences["petroff10"])}
    with matplotlib.style.context([mplhep.style.ROOT, _SIZES, colours], after_reset=True):
        yield


def create_report_figure(file_stem: str, description: str, title: str = "", height: float = 4.8) -> tuple[Figure, Any]:
    """Return a figure and its axes. `file_stem` becomes the figure's gid, which names its PDF."""
    figure, axes = create_figure(description, 6.0, height)
    figure.set_gid(file_stem)
    axes.set_title(title, parse_math=False)
    return figure, axes


def use_log_scale(axes: Any) -> None:
    """Make the y axis logarithmic, with plain numbers as its labels."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
