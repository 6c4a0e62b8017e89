"""Inspect an input once, before any computation: detect its jet collection and plan its chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import JetsymError
from ..ntuples import Collection, InputFileError, ReadOptions
from ..ntuples.columns import Columns
from ..ntuples.errors import attribute_errors_to, convert_read_errors
from ..ntuples.formats import FileReader, compute_identity
from ..ntuples.formats.stamps import Stamp, read_stamp
from ..ntuples.layouts import choose_collection
from .file_access import call_with_retries, open_cached_reader
from .inputs import Input
from .metadata import Metadata
from .placeholder import create_placeholder_collection

_TARGET_CHUNK_PARTICLE_COUNT = 1_000_000
_MAX_TARGET_ENTRY_COUNT = 50_000
_MAX_UNSPLIT_BASKET_ENTRY_COUNT = 70_000
_PROBE_ENTRY_COUNT = 200
_MIN_PROBE_ENTRY_COUNT = 10
_SEARCH_ENTRY_COUNT = 10_000


@dataclass(frozen=True)
class InputFile:
    """An inspected input."""

    url: str
    stem: str
    dataset: str | None
    tree: str | None
    entry_count: int
    identity: str
    collections: tuple[Collection, ...]
    """Sorted by name."""
    chunk_offsets: tuple[int, ...]
    """The first entry of each chunk, followed by the entry count."""
    stamp: Stamp
    """Read before `identity` was computed."""
    has_layout: bool = True
    """False for a file without entries or usable jet branches. Its collections are the template's, or placeholders."""
    template: InputFile | None = None
    """The input whose branches, with zero entries, are read instead of this one's."""

    @property
    def collection(self) -> Collection:
        """The first collection. Only friend files can have several."""
        return self.collections[0]

    def get_read_settings(self) -> dict[str, Any]:
        """Return the settings that determine which particles are read, as JSON values."""
        if len(self.collections) == 1:
            return self.collection.get_read_settings() | {"tree": self.tree}
        settings = {collection.name: collection.get_read_settings() for collection in self.collections}
        event_weights = [values.pop("event_weight") for values in settings.values()]
        return {"jets": list(settings), "collections": settings, "event_weight": event_weights[0], "tree": self.tree}

    metadata: Metadata = field(default_factory=dict, hash=False)
    """`Input.metadata`: that of the file's datasets in the fileset, such as `xsec`."""


def inspect_file(
    collection_options: Sequence[ReadOptions], chunk_size: int | None, input_spec: Input
) -> InputFile | None:
    """Return the description of `input_spec`, with a collection for each of `collection_options`.

    Return None for an output of jetsym. Remote reads are retried.
    """
    return call_with_retries(input_spec.url, partial(_inspect_file_once, collection_options, chunk_size, input_spec))


def assign_templates(files: Sequence[InputFile]) -> list[InputFile]:
    """Assign the first detected layout to the files that have none, so that all outputs have the same branches."""
    template = next((file for file in files if file.has_layout), None)
    return [
        file if file.has_layout or not template else replace(file, collections=template.collections, template=template)
        for file in files
    ]


def _inspect_file_once(
    collection_options: Sequence[ReadOptions], chunk_size: int | None, input_spec: Input
) -> InputFile | None:
    url = input_spec.url
    stamp = read_stamp(url)
    identity = compute_identity(url)
    reader = open_cached_reader(url, collection_options[0].tree or input_spec.tree, identity)
    if reader.provenance is not None:
        return None
    columns = reader.get_columns(0, min(reader.entry_count, _PROBE_ENTRY_COUNT))
    has_layout = True
    try:
        with attribute_errors_to(url):
            collections = [choose_collection(columns, read_options) for read_options in collection_options]
            collections = [item.resolve_from_data(_find_probe(reader, item, columns)) for item in collections]
            for collection in collections if reader.entry_count == 0 else ():
                collection.select_particles(columns)  # raises if the empty columns have no types
    except InputFileError as error:
        if reader.entry_count or error.is_unreadable:
            raise
        collections, has_layout = list(map(create_placeholder_collection, collection_options)), False
    return InputFile(
        url=url,
        stem=input_spec.stem,
        dataset=input_spec.dataset,
        tree=reader.tree,
        entry_count=reader.entry_count,
        identity=identity,
        collections=_merge_collections(url, collections),
        chunk_offsets=_plan_chunk_offsets(reader, collections[0], chunk_size),
        stamp=stamp,
        has_layout=has_layout,
        metadata=input_spec.metadata,
    )


def _find_probe(reader: FileReader, collection: Collection, columns: Columns) -> Columns:
    """Return the first entries, `columns`, or a later range if too few of them have jets to determine the settings."""
    if not collection.branches.jet_momentum:
        return columns

    def find_entries_with_jets(entries: Columns) -> np.ndarray:
        counts = entries.read_numbers(collection.branches.jet_momentum[0]).counts
        return np.flatnonzero(counts[0]) if counts else np.arange(_PROBE_ENTRY_COUNT)

    probe, best_count = columns, len(find_entries_with_jets(columns))
    for start in range(0, reader.entry_count, _SEARCH_ENTRY_COUNT) if reader.entry_count > _PROBE_ENTRY_COUNT else ():
        if best_count >= _MIN_PROBE_ENTRY_COUNT:
            break
        entries = reader.get_columns(start, min(start + _SEARCH_ENTRY_COUNT, reader.entry_count))
        if len(indices := find_entries_with_jets(entries)[:_PROBE_ENTRY_COUNT]) > best_count:
            probe, best_count = entries.select_entries(indices), len(indices)
    return probe


def _merge_collections(url: str, collections: Sequence[Collection]) -> tuple[Collection, ...]:
    """Return one collection per name. Several taggers may have selected the same one."""
    merged: dict[str, Collection] = {}
    for collection in collections:
        settings = merged.setdefault(collection.name, collection).get_read_settings()
        if keys := [key for key, value in collection.get_read_settings().items() if value != settings[key]]:
            raise JetsymError(
                f"{url}: The taggers were trained on {collection.name} with different settings ({', '.join(keys)}), "
                "and a run reads each collection once. Score them in separate runs, each with its own --name."
            )
    return tuple(merged[name] for name in sorted(merged))


def _plan_chunk_offsets(reader: FileReader, collection: Collection, chunk_size: int | None) -> tuple[int, ...]:
    """Return the offsets of chunks of about equal size. If `chunk_size` is None, they are aligned with baskets."""
    if reader.entry_count == 0:
        return (0, 0)
    if chunk_size is not None:
        return (0, *_split_range(0, reader.entry_count, chunk_size))
    with convert_read_errors(reader.url):
        particle_count, basket_offsets = (
            reader.estimate_value_count(collection.largest_branches[0]) * collection.stacked_branch_count,
            reader.get_split_boundaries(collection.largest_branches),
        )
    target_size = _TARGET_CHUNK_PARTICLE_COUNT * reader.entry_count // max(particle_count, 1)
    target_size = min(max(target_size, 1), _MAX_TARGET_ENTRY_COUNT)
    # Workers that share a basket each decode all of it, so a basket is split only if it exceeds `max_size`.
    max_size = min(3 * target_size, _MAX_UNSPLIT_BASKET_ENTRY_COUNT) if basket_offsets else target_size
    offsets = [0]
    for offset in map(int, basket_offsets or [reader.entry_count]):
        if offset - offsets[-1] > max_size:
            offsets += _split_range(offsets[-1], offset, target_size)
        elif offset - offsets[-1] > target_size * 2 / 3 or offset == reader.entry_count:
            offsets.append(offset)
    return tuple(offsets)


def _split_range(start: int, stop: int, max_size: int) -> list[int]:
    """Split `range(start, stop)` into equal chunks of at most `max_size` entries, and return their stop indices."""
    chunk_count = math.ceil((stop - start) / max_size)
    return [start + (stop - start) * index // chunk_count for index in range(1, chunk_count + 1)]
