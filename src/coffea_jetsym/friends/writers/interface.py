"""The functions that the module of each output format defines."""

from collections.abc import Callable, Iterable
from typing import IO, Any, Protocol

import awkward as ak

type EncodedRows = tuple[memoryview, Any]
"""The bytes of a file, and the format's index of them. The index is None if the file has a provenance record."""


class Writer(Protocol):
    def encode_rows(self, rows: ak.Array, tree: str, provenance: str | None) -> EncodedRows:
        """Encode `rows` as a complete friend file, or, if `provenance` is None, as a chunk for `join_chunks`."""

    def join_chunks(
        self,
        stream: IO[bytes],
        chunks: Iterable[EncodedRows],
        chunk_count: int,
        tree: str,
        get_provenance: Callable[[], str],
    ) -> None:
        """Write one friend file to the empty, seekable `stream`. `get_provenance` is called after the last chunk."""
