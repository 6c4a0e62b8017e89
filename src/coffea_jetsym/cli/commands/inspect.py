"""`jetsym inspect`."""

import json
import math
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import JetsymError
from ..common_options import (
    add_common_flags,
)
from ..formatting import format_count

if TYPE_CHECKING:
    from ...ntuples import Collection, ReadOptions
    from ...ntuples.summary import CollectionSummary, FileSummary

_MAX_LISTED_BRANCH_COUNT = 60


@add_common_flags
def run_command(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A path or URL. For a directory or list, its first file.")
    ],
    *,
    read_options: ReadOptions,
) -> None:
    """Show a file's layout and jet collections, and a command to run next."""
    from ...execution import find_inputs
    from ...ntuples.summary import summarise_file

    input_file = find_inputs(file, read_options.tree)[0]
    summary = summarise_file(input_file.url, read_options.model_copy(update={"tree": input_file.tree}))
    tree = f" {summary.tree}" if summary.tree else ""
    typer.echo(f"{input_file.url}\n{summary.kind}{tree}, {format_count(summary.entry_count, 'entry', 'entries')}")
    if summary.provenance:
        typer.echo(f"An output of jetsym:\n{json.dumps(json.loads(summary.provenance), indent=2)}")
        return
    if not summary.collections:
        listed = ", ".join(summary.branches[:_MAX_LISTED_BRANCH_COUNT])
        listed += ", ..." * (len(summary.branches) > _MAX_LISTED_BRANCH_COUNT)
        raise JetsymError(
            f"No jets with particles were found. Its branches: {listed}\n"
            "Plain NanoAOD has none before v15. For a layout of your own, name the branches:\n"
            f"  jetsym inspect {shlex.quote(_escape_path(file))} --branch pt=NAME --branch eta=NAME --branch phi=NAME"
        )
    typer.echo(f"Layout: {summary.collections[0].collection.layout}")
    for collection_summary in summary.collections:
        typer.echo(f"\n{collection_summary.collection.name}")
        for heading, text in _describe_collection(collection_summary, summary.sampled_entry_count):
            typer.echo(f"  {heading:<14}{text}")
    typer.echo(f"\nNext: {_suggest_command(file, summary, read_options)}")


def _describe_collection(summary: CollectionSummary, entry_count: int) -> Iterator[tuple[str, str]]:
    collection = summary.collection
    if summary.error_message:
        yield "unusable", summary.error_message
        return
    yield "radius", f"{collection.radius:g}" if collection.radius else "not known: give --radius"
    empty = f"; {summary.empty_jet_count:,} without particles" if summary.empty_jet_count else ""
    yield "jets", f"{summary.jet_count:,} in the first {format_count(entry_count, 'entry', 'entries')}{empty}"
    yield (
        "particles",
        f"{summary.particle_count / max(summary.jet_count, 1):.1f} per jet, with {', '.join(collection.fields)}",
    )
    yield "weights", _describe_weights(collection)
    yield "units", "MeV, read as GeV" if collection.branches.unit == "MeV" else "GeV"
    if summary.closure_medians is None or math.isnan(summary.closure_medians[0]):
        yield "closure", "not checked: there is no stored jet to compare with"
    else:
        ratio, distance = summary.closure_medians
        direction = "" if math.isnan(distance) else f", ΔR = {distance:.1g} from it"
        verdict = f"failed by {format_count(summary.failed_jet_count, 'jet')}" if summary.failed_jet_count else "passed"
        verdict = verdict if collection.closure else "not enforced"
        yield "closure", f"{verdict}: the median sum has {ratio:.4f} of its jet's pT{direction}"
    yield "event weight", collection.event_weight or "none"


def _describe_weights(collection: Collection) -> str:
    if collection.is_preweighted:
        return "PUPPI, applied in the file already"
    if collection.branches.weight is None:
        return "none"
    usage = {True: "applied", False: "not applied", None: "applied if the jets need it"}[collection.puppi]
    return f"{collection.branches.weight}, {usage}"


def _escape_path(path: str) -> str:
    """Return `path` in a form that the command line does not parse as an option."""
    return f"./{path}" if path.startswith("-") else path


def _suggest_command(file: str, summary: FileSummary, read_options: ReadOptions) -> str:
    usable = [item.collection for item in summary.collections if not item.error_message]
    if not usable:
        raise JetsymError(f"No collection of {file} can be used.")
    best = max(usable, key=lambda jets: (not jets.name.startswith("Gen"), jets.radius == 0.8, bool(jets.radius)))
    arguments = ["jetsym", "features", _escape_path(file), "-o", "out", "--jets", best.name]
    if read_options.tree:
        arguments += ["--tree", read_options.tree]
    if read_options.radius or not best.radius:
        arguments += ["--radius", f"{best.radius:g}" if best.radius else "R"]
    if read_options.puppi is not None:
        arguments.append("--puppi" if read_options.puppi else "--no-puppi")
    if read_options.closure is False:
        arguments.append("--no-closure")
    for role, name in (read_options.branches.model_dump(exclude_none=True) if read_options.branches else {}).items():
        arguments += ["--branch", f"{role}={name}"]
    return shlex.join(arguments)
