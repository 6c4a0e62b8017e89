"""Create and render single-panel figures without pyplot, so that no window opens and no global state changes."""

import io
from typing import Any

from matplotlib.figure import Figure


def create_figure(description: str, width: float = 5.2, height: float = 4.0) -> tuple[Figure, Any]:
    """Return a figure and its axes. `description` becomes the figure's label, which a page uses as alt text."""
    figure = Figure((width, height), dpi=130, layout="constrained")
    figure.set_label(description)
    return figure, figure.subplots()


def render_png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()


def render_pdf(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="pdf", metadata={"CreationDate": None})
    return stream.getvalue()
