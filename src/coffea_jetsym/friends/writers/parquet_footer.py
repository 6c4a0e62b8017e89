"""Shift the file offsets in a Parquet footer, which pyarrow cannot do. The footer is in Thrift's compact protocol."""

from collections.abc import Iterator

# Paths of field ids in parquet.thrift, from FileMetaData: RowGroup.file_offset, ColumnChunk.file_offset, and
# ColumnMetaData's data_page_offset, index_page_offset and dictionary_page_offset.
_OFFSET_PATHS = {(4, 5), (4, 1, 2), (4, 1, 3, 9), (4, 1, 3, 10), (4, 1, 3, 11)}
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_SIZES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}
_LONG_LIST_SIZE = 15

type OffsetField = tuple[int, int, int]
"""The start and stop of a field's bytes in the footer, and its value."""


def find_offset_fields(footer: bytes) -> list[OffsetField]:
    """Return the fields of `footer` that hold a position in the file."""
    return list(_FooterScanner(footer).scan_value(_STRUCT, ()))


def shift_offset_fields(footer: bytes, fields: list[OffsetField], shift: int) -> bytes:
    """Return `footer` with `shift` added to each of `fields`."""
    result, position = bytearray(), 0
    for start, stop, offset in fields:
        result += footer[position:start]
        position, zigzag = stop, (offset + shift) << 1
        while zigzag >= 0x80:
            result.append(zigzag & 0x7F | 0x80)
            zigzag >>= 7
        result.append(zigzag)
    return bytes(result) + footer[position:]


class _FooterScanner:
    def __init__(self, footer: bytes) -> None:
        self._footer, self._position = footer, 0

    def scan_value(self, type_id: int, path: tuple[int, ...]) -> Iterator[OffsetField]:
        """Advance past the value at `path`, and yield the offset fields in it."""
        if type_id in (_I16, _I32, _I64):
            start, value = self._position, self._read_varint() >> 1
            if value and path in _OFFSET_PATHS:  # 0 means that the field is unused
                yield start, self._position, value
        elif type_id == _STRUCT:
            field_id = 0
            while header := self._read_byte():
                field_id = field_id + (header >> 4) if header >> 4 else self._read_varint() >> 1
                if header & 0xF not in (_TRUE, _FALSE):  # a Boolean field's value is its type
                    yield from self.scan_value(header & 0xF, (*path, field_id))
        elif type_id in (_LIST, _SET):
            size, item_type_id = divmod(self._read_byte(), 16)
            for _ in range(self._read_varint() if size == _LONG_LIST_SIZE else size):
                yield from self.scan_value(item_type_id, path)
        else:  # parquet.thrift has no maps
            size = self._read_varint() if type_id == _BINARY else _FIXED_SIZES[type_id]
            self._position += size

    def _read_byte(self) -> int:
        self._position += 1
        return self._footer[self._position - 1]

    def _read_varint(self) -> int:
        value = bit_count = 0
        while (byte := self._read_byte()) >= 0x80:
            value |= (byte & 0x7F) << bit_count
            bit_count += 7
        return value | byte << bit_count
