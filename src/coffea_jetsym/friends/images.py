"""Sparse images in friend files.

A TTree has no lists of lists, so an entry holds one list of its jets' non-zero pixels (`FatJetImage_row`, ...), and
one pixel count per jet (`FatJet_nImage`).
"""

import os
from contextlib import closing
from numbers import Integral
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content, ListOffsetArray, NumpyArray, RecordArray

from .._utils.files import validate_path
from ..errors import JetsymError, make_unknown_name_error
from ..ntuples.columns import Array, compute_offsets
from ..ntuples.errors import convert_read_errors
from ..ntuples.formats import open_reader
from ..ntuples.particles import group_by_entry
from ..observables import Features, Image, dense_images
from ..observables.image import CHANNELS
from .provenance import Provenance


def _get_collection_suffix(field: str) -> str:
    """Convert `image_pt_px32` to `ImagePtPx32`, because NanoAOD's collection names have no underscores."""
    return "".join(word.capitalize() for word in field.split("_"))


def build_pixel_branches(
    collection_name: str, field: str, images: ListOffsetArray, jet_counts: Array | None
) -> tuple[dict[str, Content], dict[str, Content]]:
    """Return the per-jet pixel counts and the per-entry pixel lists of `images`, both keyed by branch name."""
    offsets = np.asarray(images.offsets)
    pixel_counts = NumpyArray(np.diff(offsets).astype(np.int32))
    entry_offsets = offsets if jet_counts is None else offsets[compute_offsets(jet_counts)]
    pixels = ListOffsetArray(ak.index.Index64(entry_offsets), images.content.copy(parameters=None))
    return {f"n{_get_collection_suffix(field)}": pixel_counts}, {
        collection_name + _get_collection_suffix(field): pixels
    }


def get_image_branches(collection_name: str, field: str, spec: Image) -> tuple[str, dict[str, str]]:
    """Return the branch of the pixel counts of the image `field`, and the branch of each field of its pixels."""
    suffix = _get_collection_suffix(field)
    pixel_fields = ("row", "column", *CHANNELS[spec.channels])
    return f"{collection_name}_n{suffix}", {name: f"{collection_name}{suffix}_{name}" for name in pixel_fields}


def find_image_specs(url: str, settings: dict[str, Any]) -> dict[str, Image]:
    """Return the spec of each image field in the `settings` of the friend file at `url`."""
    with convert_read_errors(url):
        specs = Features.model_validate(settings["features"]).specs if settings.get("features") else {}
    return {name: spec for name, spec in specs.items() if isinstance(spec, Image)}


def _select_image_spec(url: str, settings: dict[str, Any], field: str | None) -> tuple[str, Image]:
    """Return the name and spec of the image `field` in a friend file's `settings`, or of its first image."""
    if not (image_specs := find_image_specs(url, settings)):
        raise JetsymError(f"{url} contains no images. Write them with: jetsym features --features images")
    field = field or next(iter(image_specs))
    if not isinstance(field, str) or field not in image_specs:
        raise make_unknown_name_error("image", field, image_specs, where=url)
    return field, image_specs[field]


def _select_collection_name(url: str, recorded: str | list[str], jets: str | None) -> str:
    names = [recorded] if isinstance(recorded, str) else recorded
    if jets is None and len(names) > 1:
        raise JetsymError(f"{url} has images of {' and '.join(names)}. Choose a collection with jets=.")
    if jets is not None and jets not in names:
        raise make_unknown_name_error("jet collection", jets, names, where=url)
    return jets or names[0]


def read_images(
    path: str | os.PathLike[str],
    *,
    jets: str | None = None,
    field: str | None = None,
    dense: bool = False,
    entry_start: int | None = None,
    entry_stop: int | None = None,
) -> ak.Array:
    """Read the images in a friend file.

    Args:
        path: A file that `jetsym features --features images` wrote.
        jets: The jet collection. Required only if the file has several.
        field: The image field, such as "image_pt". By default, the first in the file.
        dense: Whether to return `channels * pixels * pixels` per jet (62 kB by default) instead of a list of its
            non-zero pixels.
        entry_start: The index of the first entry to read.
        entry_stop: The index after the last entry to read.

    Returns:
        The images in the layout of `jetsym.images`, with the outer axes of the input's jets.

    Raises:
        JetsymError: If `path` cannot be read or has no image `field` of `jets`, or if an entry index is not an integer.

    Examples:
        >>> report = jetsym.run("nano.root", "images", output="images", progress=False)
        >>> images = jetsym.read_images("images/nano.features.root", entry_stop=10)
        >>> len(images), images.fields[:2]
        (10, ['row', 'column'])
    """
    for parameter, value in (("entry_start", entry_start), ("entry_stop", entry_stop)):
        if not isinstance(value, Integral | None):
            raise JetsymError(f"{parameter} must be an integer or None, not {value!r}.")
    url = validate_path("path", path)
    with closing(open_reader(url)) as reader:
        settings = provenance.settings if (provenance := Provenance.parse(reader.provenance)) else {}
        field, image_spec = _select_image_spec(url, settings, field)
        collection_name = _select_collection_name(url, settings["jets"], jets)
        start, stop, _ = slice(entry_start, entry_stop).indices(reader.entry_count)
        columns = reader.get_columns(start, max(start, stop))
        count_branch, pixel_branches = get_image_branches(collection_name, field, image_spec)
        jet_counts, pixel_counts = columns.read_numbers(count_branch)
        values = [NumpyArray(columns.read_numbers(branch).values) for branch in pixel_branches.values()]
    pixels = RecordArray(values, list(pixel_branches), parameters={"pixels": image_spec.pixels})
    sparse = ak.Array(group_by_entry(jet_counts[0] if jet_counts else None, group_by_entry(pixel_counts, pixels)))
    return dense_images(sparse) if dense else sparse
