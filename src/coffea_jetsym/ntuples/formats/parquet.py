"""Parquet files, with flat columns such as `FatJet_pt` or with nested records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import JetsymError
from ..columns import compute_offsets
from .reader import PROVENANCE_KEY, FileReader, index_by_canonical_name

_BATCH_SIZE = 4096


@dataclass
class _Cursor:
    """A read position in a column. Streaming bounds the memory use even if one row group spans the file."""

    batches: Iterator[pa.RecordBatch]
    position: int
    unread_batch: pa.RecordBatch | None = None

    def read_batches(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        while self.position < stop:
            batch = next(self.batches) if self.unread_batch is None else self.unread_batch
            consumed_count = min(len(batch), stop - self.position)
            if self.position + consumed_count > start:
                yield batch[max(start - self.position, 0) : consumed_count]
            self.unread_batch = batch[consumed_count:] if consumed_count < len(batch) else None
            self.position += consumed_count


def _list_leaf_paths(data_type: pa.DataType, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the field path of each physical Parquet column, in file order."""
    data_type = getattr(data_type, "storage_type", data_type)
    if pa.types.is_struct(data_type):
        for field in data_type:
            yield from _list_leaf_paths(field.type, (*path, field.name))
    elif data_type.num_fields:
        yield from _list_leaf_paths(data_type.field(0).type, path)
    else:
        yield path


class ParquetReader(FileReader):
    kind = "Parquet"

    def _open_file(self, file: IO[bytes], tree: str | None) -> None:
        self._file = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        metadata = self._file.metadata
        self.entry_count = metadata.num_rows
        self._row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        paths = [path for field in self._file.schema_arrow for path in _list_leaf_paths(field.type, (field.name,))]
        self.names = self._columns = index_by_canonical_name(
            ("_".join(filter(None, path)).removesuffix("_refs"), (index, path)) for index, path in enumerate(paths)
        )
        self._cursors: dict[str, _Cursor] = {}
        if provenance := (metadata.metadata or {}).get(PROVENANCE_KEY.encode()):
            self.provenance = provenance.decode()

    def estimate_value_count(self, name: str) -> int:
        return sum(group.column(self._columns[name][0]).num_values for group in self._row_groups)

    def _read_column(self, name: str, start: int, stop: int) -> Any:
        index, path = self._columns[name]
        column = self._file.schema.column(index).path
        if start == stop:
            table = self._file.read_row_groups([], columns=[column])
        else:
            group_offsets = compute_offsets(np.array([group.num_rows for group in self._row_groups]))
            group = int(np.searchsorted(group_offsets, start, side="right")) - 1
            cursor = self._cursors.pop(name, None)
            if cursor is None or not group_offsets[group] <= cursor.position <= start:
                batches = self._file.iter_batches(
                    _BATCH_SIZE, range(group, len(self._row_groups)), [column], use_threads=False
                )
                cursor = _Cursor(batches, int(group_offsets[group]))
            table = pa.Table.from_batches(list(cursor.read_batches(start, stop)))
            self._cursors[name] = cursor
        values = table.column(0).combine_chunks()
        try:
            array = ak.from_arrow(values)
        except (AssertionError, TypeError, ValueError, NotImplementedError) as error:
            raise JetsymError(f"The column {name} has a type that awkward cannot read: {values.type}.") from error
        return array[path[1:]] if path[1:] else array
