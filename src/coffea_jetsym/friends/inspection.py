"""What a run knows about its inputs before it computes anything."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ..execution.inputs import Input
from ..execution.inspection import InputFile


class InputState(BaseModel):
    """The results of inspecting an input that the plan and the report need."""

    identity: str
    entry_count: int
    read_settings: dict[str, Any]
    details: dict[str, Any]
    """The keys of the input's entry in the report that describe its jets."""
    request_key: str | None
    """A digest of the options with which it was inspected. None if the state must not be reused."""
    stamp: str | None
    """The size and timestamps. None if they cannot show that the input is unchanged."""


class Checkpoint(BaseModel):
    """The record of a finished input, with which a later run can keep its friend file without opening either file."""

    input: InputState
    counts: dict[str, Any]
    output_stamp: str


@dataclass(frozen=True)
class Inspection:
    """The inputs of a run. The mappings are by URL, in the order of `inputs`."""

    inputs: list[Input]
    """The usable inputs and the skipped ones. Outputs of jetsym are omitted."""
    states: dict[str, InputState]
    """Has every usable input."""
    files: dict[str, InputFile]
    """The inputs that were opened."""
    finished: dict[str, Checkpoint]
    """The inputs whose options, content and friend file are unchanged."""
    skipped: dict[str, str]
    """The runner's `skip_reasons`, which grow during the run."""
