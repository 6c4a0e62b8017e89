"""Parquet friend files, with the same flat columns as a TTree. That is the layout that NanoEvents expects.

A file is `PAR1`, the row groups, the footer, the footer's size, and `PAR1`. pyarrow is imported on first use.
"""

import io
from collections.abc import Callable, Iterable
from typing import IO, Any

import awkward as ak
import numpy as np

from ...ntuples.formats import PROVENANCE_KEY
from .interface import EncodedRows
from .parquet_footer import find_offset_fields, shift_offset_fields

_MAGIC = b"PAR1"
_TRAILER_SIZE = 8
_OPTIONS = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True, "write_page_index": False}


def encode_rows(rows: ak.Array, tree: str, provenance: str | None) -> EncodedRows:
    table = _convert_to_table(rows)
    data = _encode_file(table.schema, [table], provenance)
    return data, find_offset_fields(_split_file(data)[1]) if provenance is None else None


def join_chunks(
    stream: IO[bytes], chunks: Iterable[EncodedRows], chunk_count: int, tree: str, get_provenance: Callable[[], str]
) -> None:
    stream.write(_MAGIC)
    chunk_metadata = []
    for data, offset_fields in chunks:
        row_groups, footer = _split_file(data)
        chunk_metadata.append(_parse_footer(shift_offset_fields(footer, offset_fields, stream.tell() - len(_MAGIC))))
        stream.write(row_groups)
    empty_file = _encode_file(chunk_metadata[0].schema.to_arrow_schema(), [], get_provenance())
    metadata = _parse_footer(_split_file(empty_file)[1])
    chunk_metadata.reverse()
    while chunk_metadata:
        metadata.append_row_groups(chunk_metadata.pop())
    metadata.write_metadata_file(metadata_file := io.BytesIO())
    stream.write(metadata_file.getbuffer()[len(_MAGIC) :])


def _convert_to_table(rows: ak.Array) -> Any:
    import pyarrow as pa

    columns = {}
    for name in rows.fields:
        layout = rows.layout.content(name).to_packed()
        if layout.is_numpy:
            columns[name] = pa.array(layout.data)
            continue
        offsets = np.asarray(layout.offsets, np.int32)
        columns[f"n{name}"] = pa.array(np.diff(offsets))
        for field in layout.fields:
            values = pa.array(layout.content[field].data)
            list_type = pa.list_(pa.field("item", values.type, nullable=False))
            columns[f"{name}_{field}"] = pa.ListArray.from_arrays(offsets, values, list_type)
    schema = pa.schema([pa.field(name, values.type, nullable=False) for name, values in columns.items()])
    return pa.table(columns, schema=schema)


def _encode_file(schema: Any, tables: list[Any], provenance: str | None) -> memoryview:
    import pyarrow as pa
    import pyarrow.parquet as pq

    stream = pa.BufferOutputStream()
    with pq.ParquetWriter(stream, schema, **_OPTIONS) as writer:
        for table in tables:
            writer.write_table(table)
        if provenance is not None:
            writer.add_key_value_metadata({PROVENANCE_KEY: provenance})
    return memoryview(stream.getvalue()).cast("B")


def _split_file(data: memoryview) -> tuple[memoryview, bytes]:
    """Return the row groups and the footer."""
    footer_start = len(data) - _TRAILER_SIZE - int.from_bytes(data[-_TRAILER_SIZE : -len(_MAGIC)], "little")
    return data[len(_MAGIC) : footer_start], bytes(data[footer_start:-_TRAILER_SIZE])


def _parse_footer(footer: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.read_metadata(pa.BufferReader(_MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC))
