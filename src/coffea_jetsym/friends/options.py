"""The options that determine the location, names and format of a run's friend files."""

import re
from pathlib import Path
from typing import Any

from pydantic import field_validator

from .._utils.files import validate_path
from .._utils.options import Options
from ..errors import JetsymError, make_unknown_name_error
from ..ntuples.formats import is_remote
from .writers import WRITERS


class OutputOptions(Options):
    """The friend file of an input is `<output>/[<dataset>/]<stem>.<name>.<format>`."""

    output: str
    """The output directory, as an absolute path or an fsspec URL."""
    name: str
    format: str
    overwrite: bool
    """Whether to replace outputs that were made with other settings."""

    @field_validator("output", mode="before")
    @classmethod
    def _resolve_output(cls, output: Any) -> str:
        if is_remote(text := re.sub("^file://", "", validate_path("output", output))):
            if "?" in text:
                raise JetsymError(f"output={text} has a query. Put credentials in fsspec's configuration.")
            return re.sub(r"(?<=[^:/])/$", "", text)
        if (path := Path(text).resolve()).exists() and not path.is_dir():
            raise JetsymError(f"output={text} must be a directory, but is a file. Choose another path.")
        return str(path)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise JetsymError(
                f"name={name!r} goes into file names: use letters, digits, _, -, + and . only, "
                "and start with a letter or digit."
            )
        return name

    @field_validator("format")
    @classmethod
    def _validate_format(cls, format: str) -> str:
        if format not in WRITERS:
            raise make_unknown_name_error("output format", format, WRITERS)
        return format
