"""Write a report: its page, each figure as a PDF, and each ROC plot as a PNG."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .._utils.files import read_text, write_atomically
from ..errors import JetsymError
from ..plots.figures import render_pdf, render_png
from ..plots.style import use_report_style
from .html import Section, render_page

PAGE_FILE = "report.html"
_MAX_STEM_LENGTH = 50


def write_report_files(
    output_directory: Path, title: str, create_sections: Callable[[], Sequence[Section]], *, warning: str = ""
) -> None:
    """Write the report in mplhep's style, and remove the figure files that only the page that it replaces had."""
    contents, pdfs = dict[str, bytes](), {}
    with use_report_style():
        sections = create_sections()
        for figure in (figure for section in sections for figure in section.figures):
            stem = re.sub(r"\W+", "_", str(figure.get_gid()))[:_MAX_STEM_LENGTH]
            while f"{stem}.pdf".casefold() in map(str.casefold, contents):
                stem += "_"
            contents[f"{stem}.pdf"] = render_pdf(figure)
            pdfs[figure] = f"{stem}.pdf", contents[f"{stem}.pdf"]
            figure.set_layout_engine("none")  # the PNG reuses the layout
            if stem.startswith("roc"):
                contents[f"{stem}.png"] = render_png(figure)
        contents[PAGE_FILE] = render_page(title, sections, warning=warning, pdfs=pdfs).encode()
    stale_names = _list_figure_files(output_directory / PAGE_FILE) - contents.keys()
    for name in stale_names:
        (output_directory / name).unlink(missing_ok=True)
    for name, content in contents.items():
        with write_atomically(output_directory / name) as temporary_path:
            temporary_path.write_bytes(content)


def _list_figure_files(page_path: Path) -> set[str]:
    """Return the names of the files that were written with the page at `page_path`, from its download links."""
    with suppress(JetsymError):
        stems = re.findall(r'<a download="(\w+)\.pdf"', read_text(page_path))
        return {f"{stem}.pdf" for stem in stems} | {f"{stem}.png" for stem in stems if stem.startswith("roc")}
    return set()
