"""The file and the entry range that an array of NanoEvents was read from."""

import os
from typing import Any, NamedTuple, Self

import awkward as ak
from coffea.nanoevents.util import key_to_tuple

from ...errors import JetsymError
from ...execution.inputs import Input


class EventSource(NamedTuple):
    """The entries `start` to `stop` of an input."""

    url: str | None
    """None if coffea was given an open file, or a Parquet file as a `Path`, whose name it does not keep."""
    tree: str | None
    entry_count: int
    """The number of entries in the whole file."""
    start: int
    stop: int

    @classmethod
    def from_events(cls, events: Any) -> Self:
        """Describe the range that coffea read. `events.metadata` is optional, so this asks the events' factory."""
        factory = events.attrs.get("@events_factory") if isinstance(events, ak.Array) else None
        if factory is None or not events.fields or events.ndim != 1:
            raise JetsymError(
                "events must be the NanoEvents that a coffea Runner or NanoEventsFactory returned, because other "
                "arrays do not record their file. For plain branch names, open the file with schemaclass=BaseSchema."
            )
        uuid, tree_path, entry_range = key_to_tuple(factory._partition_key)
        start, stop = map(int, entry_range.split("-"))
        start = min(start, stop)
        table = factory._mapping._column_source(uuid, tree_path)
        if hasattr(table, "num_entries"):
            return cls(_normalize_url(table.file.file_path), normalize_tree(tree_path), table.num_entries, start, stop)
        if not hasattr(table, "openfile"):  # preloaded arrays
            return cls(None, None, table.metadata["num_rows"], start, stop)
        stream = table.openfile
        is_local = stream is not None and "file" in stream.fs.protocol
        url = stream and (stream.path if is_local else stream.fs.unstrip_protocol(stream.path))
        return cls(_normalize_url(url), None, table.file.metadata.num_rows, start, stop)

    @property
    def label(self) -> str:
        """The input's name in messages."""
        return self.url or "the events' file"


def normalize_tree(path: str) -> str:
    """Convert `/Events;1` to `Events`."""
    return path.partition(";")[0].strip("/")


def _normalize_url(path: object) -> str | None:
    return Input.from_name(os.fspath(path)).url if isinstance(path, str | os.PathLike) else None
