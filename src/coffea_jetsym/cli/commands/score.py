"""`jetsym score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import JetsymError
from ..common_options import INPUTS_HELP
from ..friend_options import FriendFlags, add_friend_flags

if TYPE_CHECKING:
    from ...execution import ExecutionOptions
    from ...ntuples import ReadOptions

_ARGUMENTS_HELP = f"MODEL is a tagger's directory, and is optional with --tagger. INPUT: {INPUTS_HELP}"


@add_friend_flags
def run_command(
    arguments: Annotated[list[str], typer.Argument(metavar="MODEL INPUT", help=_ARGUMENTS_HELP)],
    *,
    friend_flags: FriendFlags,
    layout_options: ReadOptions,
    execution: ExecutionOptions,
) -> None:
    """Write the scores of one or several taggers into a friend file for each input.

    Running the same command again resumes it.
    """
    has_model = not friend_flags.tagger or _is_model(Path(arguments[0]))
    model, inputs = (arguments[0], arguments[1:]) if has_model else (None, arguments)
    if not inputs:
        raise JetsymError(f"No INPUT follows the MODEL {model}. Usage: jetsym score MODEL INPUT... -o DIR")
    friend_flags.write_friend_files(inputs, layout_options, execution, model=model)


def _is_model(path: Path) -> bool:
    return path.suffix in (".onnx", ".pt") or (path / "tagger.json").exists()
