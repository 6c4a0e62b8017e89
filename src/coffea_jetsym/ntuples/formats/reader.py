"""The interface of every file format: a table of named columns, read by entry range."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from typing import IO, Any

import awkward as ak

from ..columns import Columns, canonicalise_name
from ..errors import convert_read_errors
from .hashing import hash_stream

PROVENANCE_KEY = "jetsym"
"""The key under which an output records how it was made."""


def index_by_canonical_name[Column](columns: Iterable[tuple[str, Column]]) -> dict[str, Column]:
    """Map canonical names to `columns`. On a collision, prefer the first exact spelling, or else the first column."""
    index: dict[str, Column] = {}
    exact_names = set()
    for name, column in columns:
        canonical_name = canonicalise_name(name)
        if canonical_name not in index or (name == canonical_name and name not in exact_names):
            index[canonical_name] = column
        exact_names.add(name)
    return index


class FileReader(ABC):
    """An open input file."""

    kind: str
    names: Collection[str]
    """The canonical column names."""
    entry_count: int
    tree: str | None = None
    provenance: str | None = None
    """The value of `PROVENANCE_KEY`, in a file that jetsym wrote."""

    def __init__(self, url: str, file: IO[bytes], tree: str | None, resources: ExitStack) -> None:
        """Open `file`. On success, take ownership of `resources`, which closes `file`."""
        self.url = url
        self._resources = resources
        self._open_file(file, tree)
        self._resources = resources.pop_all()

    @staticmethod
    def hash_content(file: IO[bytes]) -> bytes:
        """Return bytes that change with the content of `file`. A format with its own checksums overrides this."""
        return hash_stream(file)

    @staticmethod
    def find_linked_files(url: str, file: IO[bytes]) -> list[str]:
        """Return the paths of the other files that hold data of this one."""
        return []

    @abstractmethod
    def _open_file(self, file: IO[bytes], tree: str | None) -> None: ...

    @abstractmethod
    def _read_column(self, name: str, start: int, stop: int) -> Any: ...

    @abstractmethod
    def estimate_value_count(self, name: str) -> int:
        """Return an estimate of the number of values in the whole column `name`."""

    def get_split_boundaries(self, names: Iterable[str]) -> Sequence[int]:
        """Return the entries at which `names` can be split without decoding twice; empty if any entry will do."""
        return ()

    def get_title(self, name: str) -> str:
        return ""

    def get_columns(self, start: int, stop: int) -> Columns:
        """Return the lazily read columns of entries `start` to `stop`."""

        def read_column(name: str) -> ak.Array:
            with convert_read_errors(self.url):
                array = ak.Array(self._read_column(name, start, stop))
                if len(array) != stop - start:
                    raise EOFError(f"{name} has {len(array)} of the entries {start} to {stop}")
            return array["refs"] if "refs" in array.fields else array

        return Columns(self.names, read_column, self.get_title)

    def close(self) -> None:
        self._resources.close()
