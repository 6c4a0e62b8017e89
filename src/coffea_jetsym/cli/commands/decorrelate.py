"""`jetsym decorrelate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import require_extra
from ..common_options import DeviceFlag, ModelArgument, OverwriteFlag, define_flag, define_output_flag
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source


@add_training_flags
def run_command(
    model: ModelArgument,
    *,
    output: Annotated[Path | None, define_output_flag("DIR", "Save a copy here, and leave MODEL unchanged.")] = None,
    efficiency: Annotated[
        list[float] | None,
        define_flag("FRACTION", "A background efficiency. Repeatable. By default, the usual ones that the jets allow."),
    ] = None,
    device: DeviceFlag = "auto",
    overwrite: OverwriteFlag = False,
    source: Source,
) -> None:
    """Fit cuts that do not sculpt the background's mass.

    Replaces the threshold maps in MODEL. The collection, label, weight, cut and mass default to the training's.
    """
    with require_extra("train"):
        from ...workflows.decorrelation import decorrelate_tagger

    output = output or model
    tagger = decorrelate_tagger(
        model, source, efficiencies=efficiency or None, output=output, overwrite=overwrite, device=device
    )
    efficiencies = ", ".join(dict.fromkeys(f"{threshold_map.efficiency:g}" for threshold_map in tagger.card.thresholds))
    typer.echo(
        f"Threshold maps in {tagger.mass or 'the jet mass'} and pT, for the background efficiencies {efficiencies}. "
        f"The tagger is in {output}"
    )
