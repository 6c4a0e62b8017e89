"""`jetsym features`."""

from typing import TYPE_CHECKING

from ..common_options import ChargedOnlyFlag, FeaturesFlag, InputsArgument, MinPtFlag
from ..friend_options import FriendFlags, add_friend_flags

if TYPE_CHECKING:
    from ...execution import ExecutionOptions
    from ...ntuples import ReadOptions


@add_friend_flags
def run_command(
    inputs: InputsArgument,
    features: FeaturesFlag = None,
    min_pt: MinPtFlag = None,
    charged_only: ChargedOnlyFlag = None,
    *,
    friend_flags: FriendFlags,
    layout_options: ReadOptions,
    execution: ExecutionOptions,
) -> None:
    """Compute observables, or `--features images`, into a friend file for each input.

    Running the same command again resumes it.
    """
    from ...observables import Features

    selection = Features(features or "jrm", min_pt=min_pt or 0.0, charged_only=bool(charged_only))
    friend_flags.write_friend_files(inputs, layout_options, execution, features=selection)
