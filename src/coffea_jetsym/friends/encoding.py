"""The workers' share of writing: encode a chunk, store it beside the outputs if possible, and join stored chunks.

Workers write only in the run's scratch directory, and the client renames a finished file to its final name. A worker
that outlives its client therefore cannot replace a friend file.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash

from ..errors import JetsymError
from ..execution.inspection import InputFile
from ..execution.tasks import Task
from .counts import Counts
from .job import ChunkResult
from .provenance import Provenance
from .storage import Storage
from .writers import WRITERS
from .writers.interface import EncodedRows

MARKER_NAME = "marker"
"""The empty file in a scratch directory by which a worker recognises it. Object stores have no empty directories."""


class EncodedChunk(NamedTuple):
    """A chunk's compressed rows, which are either in `data` or in the file `stored_name`."""

    counts: Counts
    format_index: Any
    """The writer's index for joining. None if the chunk is a complete friend file."""
    data: np.ndarray | None
    """An array, because dask transfers those without copying."""
    stored_name: str | None = None
    checksum: int = 0


@dataclass(frozen=True)
class FriendEncoder:
    """Encodes and joins the chunks of friend files. It is sent to the workers."""

    storage: Storage
    name: str
    format: str
    settings: dict[str, Any]
    """The job's settings."""
    scratch_name: str | None = None
    """The directory in which workers store chunks. If None, they return the bytes."""

    def encode_task(self, task: Task, result: ChunkResult) -> EncodedChunk:
        """Encode `result`, and store it if this worker can write to the scratch directory."""
        is_whole_file = task.stop - task.start == task.file.entry_count
        provenance = self._format_provenance(task.file, result.counts) if is_whole_file else None
        chunk = self.encode_result(result, task.file.tree, provenance)
        if self.can_reach_scratch():
            with suppress(JetsymError):  # if the disk is full, the client's own write reports that
                return self.store_chunk(chunk)
        return chunk

    def encode_result(self, result: ChunkResult, tree: str | None, provenance: str | None = None) -> EncodedChunk:
        data, format_index = WRITERS[self.format].encode_rows(result.rows, tree or "jets", provenance)
        return EncodedChunk(result.counts, format_index, np.frombuffer(data, np.uint8))

    def store_chunk(self, chunk: EncodedChunk) -> EncodedChunk:
        """Write `chunk` under a new name, so that two executions of one task do not interfere."""
        assert chunk.data is not None
        name = f"{self.scratch_name}/{secrets.token_hex(8)}"
        with self.storage.write_atomically(name, sync=chunk.format_index is None) as stream:
            stream.write(chunk.data.data)
        return chunk._replace(data=None, stored_name=name, checksum=xxhash.xxh3_64_intdigest(chunk.data.data))

    def join_chunks(self, stream: IO[bytes], file: InputFile, chunks: Iterable[EncodedChunk], count: int) -> Counts:
        """Write the friend file of `file` from its `count` chunks, one at a time, and return its counts."""
        counts = Counts()

        def load_chunks() -> Iterator[EncodedRows]:
            nonlocal counts
            for chunk in chunks:
                counts = counts.add_counts(chunk.counts)
                yield self._load_data(chunk), chunk.format_index

        WRITERS[self.format].join_chunks(
            stream, load_chunks(), count, file.tree or "jets", lambda: self._format_provenance(file, counts)
        )
        return counts

    def _load_data(self, chunk: EncodedChunk) -> memoryview:
        if chunk.data is not None:
            return chunk.data.data
        assert chunk.stored_name is not None
        data = self.storage.read_bytes(chunk.stored_name)
        if data is None or xxhash.xxh3_64_intdigest(data) != chunk.checksum:
            raise JetsymError(
                f"A worker wrote {self.storage.get_url(chunk.stored_name)}, but it is now missing or damaged. "
                "Run the same command again."
            )
        return memoryview(data)

    def _format_provenance(self, file: InputFile, counts: Counts) -> str:
        settings = self.settings | file.get_read_settings()
        provenance = Provenance.create(settings, file.url, file.identity, counts._asdict())
        provenance.name = self.name
        return provenance.format_json()

    def can_reach_scratch(self) -> bool:
        return self.scratch_name is not None and _has_marker(self.storage, self.scratch_name)


@lru_cache
def _has_marker(storage: Storage, scratch_name: str) -> bool:
    """Cached, so that a worker waits for an unreachable server only once per run."""
    return storage.read_stamp(f"{scratch_name}/{MARKER_NAME}") is not None


class JoinTask(NamedTuple):
    """The stored `chunks` of `file`, to be joined in the scratch file `joined_name`."""

    encoder: FriendEncoder
    file: InputFile
    chunks: Sequence[EncodedChunk]
    joined_name: str

    def __str__(self) -> str:
        return f"joining the chunks of {self.file.url}"

    def sum_counts(self) -> Counts:
        return reduce(Counts.add_counts, (chunk.counts for chunk in self.chunks), Counts())


def run_join_task(task: JoinTask) -> bool:
    """Join and remove the chunks, and return whether the joined file exists. dask may run a task more than once."""
    encoder, storage = task.encoder, task.encoder.storage
    if not encoder.can_reach_scratch():
        return False
    with suppress(JetsymError), storage.write_atomically(task.joined_name) as stream:
        encoder.join_chunks(stream, task.file, task.chunks, len(task.chunks))
    if storage.read_stamp(task.joined_name) is None:
        return False
    remove_stored_chunks(storage, task.chunks)
    return True


def remove_stored_chunks(storage: Storage, chunks: Iterable[EncodedChunk]) -> None:
    for chunk in chunks:
        if chunk.stored_name is not None:
            storage.remove_file(chunk.stored_name)
