"""Generate the command reference from --help, and the front page from the README."""

import contextlib
import io
from pathlib import Path

from coffea_jetsym.cli.main import build_app


def on_page_markdown(markdown, **_):
    if "<!-- readme -->" in markdown:
        return (Path(__file__).parent.parent / "README.md").read_text("utf-8").replace("](docs/", "](")
    if "<!-- commands -->" in markdown:
        return markdown.replace(
            "<!-- commands -->", "\n".join(_format_help(command.name) for command in build_app().registered_commands)
        )
    return markdown


def _format_help(command):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        build_app()([command, "--help"], prog_name="jetsym", standalone_mode=False, terminal_width=100)
    return f"## {command}\n\n```text\n{text.getvalue()}```\n"
