"""Inspect the input files of a sample, and derive the model inputs that they support."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._utils.logging import logger
from ..errors import JetsymError
from ..execution import ChunkRunner, InputFile
from ..ntuples import ReadOptions
from ..observables import Features
from .inputs import InputRequirements, Inputs


def inspect_nonempty_files(runner: ChunkRunner, file_references: Any, read_options: ReadOptions) -> list[InputFile]:
    """Open `file_references` and return the files that have entries. Empty files may lack any branch."""
    files = runner.inspect_files(file_references, read_options)
    if not any(file.entry_count for file in files):
        report_skipped_files(runner.skip_reasons)
        raise JetsymError(f"There are no jets: {files[0].url} and any other readable inputs have 0 entries.")
    return [file for file in files if file.entry_count]


def report_skipped_files(reason_by_url: Mapping[str, str]) -> None:
    for url, reason in reason_by_url.items():
        logger.warning("Skipped %s: %s", url, reason)


def resolve_inputs(
    requirements: InputRequirements | Inputs, features: Features | None, files: Sequence[InputFile]
) -> Inputs:
    """Resolve `requirements` for the radius and the common particle fields of `files`.

    If `requirements` is a tagger's `Inputs`, return it after validating the radius.
    """
    url_by_radius = {file.collection.radius: file.url for file in files}
    known_radii = {radius: url for radius, url in url_by_radius.items() if radius is not None}
    if isinstance(requirements, Inputs):
        for radius, url in known_radii.items():
            if not np.isclose(radius, requirements.radius):
                raise JetsymError(
                    f"The tagger is for jets of radius {requirements.radius:g}, and those in {url} have {radius:g}."
                )
        return requirements
    if None in url_by_radius:
        raise JetsymError(f"The jet radius in {url_by_radius[None]} is unknown. Set it with --radius.")
    if len(known_radii) > 1:
        descriptions = ", ".join(f"{radius:g} in {url}" for radius, url in known_radii.items())
        raise JetsymError(f"The jets differ in radius: {descriptions}. Use files of one radius.")
    common_fields = {"pt", *set.intersection(*(set(file.collection.fields) for file in files))}
    return Inputs.of(requirements, common_fields, radius=next(iter(known_radii)), features=features)
