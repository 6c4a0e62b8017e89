"""Unpadded tables of one model input for many jets, in memory or on disk."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np
import xxhash

_MAPPED_BLOCK_BYTES = 2**26
_CHECKSUM_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class StoredArray:
    """A raw array on disk. It is memory-mapped one block at a time, which bounds the process's resident memory."""

    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        if (index[1:] < index[:-1]).any():
            sorted_index, inverse = np.unique(index, return_inverse=True)
            return self[sorted_index][inverse]
        result = np.empty((len(index), *self.shape[1:]), self.dtype)
        block_row_count = max(1, _MAPPED_BLOCK_BYTES // (prod(self.shape[1:]) * self.dtype.itemsize))
        for start, stop in pairwise(
            np.searchsorted(index, np.arange(0, self.shape[0] + block_row_count, block_row_count))
        ):
            if start < stop:
                mapped = np.memmap(self.path, self.dtype, "r", shape=self.shape)
                result[start:stop] = np.asarray(mapped).take(index[start:stop], axis=0)
        return result


@dataclass(frozen=True)
class Table:
    """One row of `values` per jet or, with `offsets`, a range of rows. A selection copies no values until `load`."""

    values: np.ndarray | StoredArray
    offsets: np.ndarray | None = None
    jet_indices: np.ndarray | None = None
    columns: list[int] | None = None

    def __len__(self) -> int:
        if self.jet_indices is not None:
            return len(self.jet_indices)
        return self.values.shape[0] if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, index: np.ndarray | slice) -> Table:
        if self.jet_indices is None and not isinstance(index, slice) and index.dtype != bool:
            return replace(self, jet_indices=index)
        return replace(self, jet_indices=self._resolved_jet_indices[index])

    def select_columns(self, columns: list[int]) -> Table:
        return replace(self, columns=columns if self.columns is None else [self.columns[column] for column in columns])

    @property
    def _resolved_jet_indices(self) -> np.ndarray:
        return np.arange(len(self)) if self.jet_indices is None else self.jet_indices

    @property
    def counts(self) -> np.ndarray:
        """The number of rows of each jet."""
        jet_indices = self._resolved_jet_indices
        return (
            np.ones(len(jet_indices), np.int64)
            if self.offsets is None
            else self.offsets[jet_indices + 1] - self.offsets[jet_indices]
        )

    @property
    def nbytes(self) -> int:
        """The number of bytes that `load` allocates for the values."""
        return int(self.counts.sum()) * prod(self.values.shape[1:]) * self.values.dtype.itemsize

    def compute_checksum(self) -> str:
        """Return a hash of all selected values and row counts, reading them in blocks of bounded size."""
        checksum = xxhash.xxh3_128(self.counts.astype(np.int64).tobytes())
        for index in np.array_split(np.arange(len(self)), self.nbytes // _CHECKSUM_BLOCK_BYTES + 1):
            checksum.update(self[index].load()[0].tobytes())
        return checksum.hexdigest()

    def load(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a contiguous copy of the selected values, and their offsets if the table is ragged."""
        rows, offsets = self._resolved_jet_indices, None
        if self.offsets is not None:
            counts = self.counts
            offsets = np.concatenate([[0], np.cumsum(counts)])
            rows = np.repeat(self.offsets[rows] - offsets[:-1], counts)
            rows += np.arange(len(rows))
        values = self.values[rows]
        return values if self.columns is None else values.take(self.columns, axis=1), offsets
