"""The base of the formats that hold NumPy-like arrays whose first axis is the entry: HDF5 and npz."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import IO, Any

import awkward as ak
import numpy as np

from ...errors import JetsymError
from ..columns import Array
from .reader import FileReader, index_by_canonical_name

_MAX_COMPONENT_COUNT = 32
_SAMPLED_ENTRY_COUNT = 200


class ArrayReader(FileReader):
    """Exposes each array `X`, its named fields as `X_pt`, and the components of a short last axis as `X[0]`, etc."""

    @abstractmethod
    def _open_arrays(self, file: IO[bytes]) -> dict[str, Any]:
        """Return objects with a `shape` and a `dtype`, whose rows can be sliced, by their paths."""

    def _open_file(self, file: IO[bytes], tree: str | None) -> None:
        arrays = {path: array for path, array in self._open_arrays(file).items() if array.shape}
        sizes: Counter[int] = Counter()
        for array in arrays.values():
            sizes[array.shape[0]] += max(array.shape[0], 1) * math.prod(array.shape[1:])
        # Small arrays of another length are metadata, not columns.
        self.entry_count = max(sizes, key=sizes.__getitem__, default=0)
        self.names = self._columns = index_by_canonical_name(
            (name, (array, keys))
            for path, array in arrays.items()
            if array.shape[0] == self.entry_count
            for name, keys in self._list_array_columns(path, array)
        )
        self._cached_rows: tuple[tuple[int, int, int], Array | ak.Array] | None = None

    def _list_array_columns(self, path: str, array: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
        return _list_columns(path, array.shape, array.dtype)

    def estimate_value_count(self, name: str) -> int:
        array, keys = self._columns[name]
        if not array.dtype.hasobject:
            is_block_column = len(array.shape) == 2 and keys and not isinstance(keys[0], str)
            return array.shape[0] if is_block_column else math.prod(array.shape)
        sample_size = min(self.entry_count, _SAMPLED_ENTRY_COUNT)
        return (
            int(ak.count(self._read_column(name, 0, sample_size), axis=None)) * self.entry_count // max(sample_size, 1)
        )

    def _read_column(self, name: str, start: int, stop: int) -> Any:
        array, keys = self._columns[name]
        if self._cached_rows is None or self._cached_rows[0] != (id(array), start, stop):
            self._cached_rows = (id(array), start, stop), array[start:stop]
        return _select_column(name, self._cached_rows[1], keys, array.dtype)


def _get_item_dtype(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """Return the type of the items if `dtype` is h5py's variable-length list."""
    item_type = dtype.metadata.get("vlen") if dtype.metadata else None
    return None if item_type is None or item_type is str or item_type is bytes else np.dtype(item_type)


def _list_columns(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield each column of an array, with the field names and the component index that select it."""
    shape, dtype = shape + dtype.shape, dtype.base
    if (item_dtype := _get_item_dtype(dtype)) is not None:
        yield from _list_columns(name, (*shape, 0), item_dtype)
    elif dtype.names:
        for field in dtype.names:
            for column_name, keys in _list_columns(f"{name}_{field}", shape, dtype[field]):
                yield column_name, (field, *keys)
    else:
        yield name, ()
        if len(shape) > 2 and shape[-1] <= _MAX_COMPONENT_COUNT:
            yield from ((f"{name}[{index}]", ((..., index),)) for index in range(shape[-1]))


def _select_column(name: str, values: Any, keys: tuple[Any, ...], dtype: np.dtype[Any]) -> Any:
    """Apply `keys` to `values`, and convert the result to a type that awkward and numba accept."""
    if (item_dtype := _get_item_dtype(dtype.base)) is not None:
        lists = values.ravel()
        items = np.concatenate(lists) if len(lists) else np.empty(0, item_dtype)
        counts = np.fromiter(map(len, lists), np.int64, len(lists))
        layout = ak.unflatten(_select_column(name, items, keys, item_dtype), counts).layout
        for axis in reversed(range(1, values.ndim)):
            layout = ak.contents.RegularArray(layout, values.shape[axis], math.prod(values.shape[:axis]))
        return layout
    if keys and isinstance(keys[0], str):
        return _select_column(name, values[keys[0]], keys[1:], dtype.base[keys[0]])
    values = reduce(getitem, keys, values)
    if values.dtype.kind == "S" or "vlen" in (dtype.base.metadata or {}):
        return np.strings.decode(values.astype("S"), "utf-8", errors="backslashreplace")
    if values.dtype.kind in "OV":
        raise JetsymError(f"The array {name} holds references or opaque data, not numbers or strings.")
    if values.dtype.kind == "f":
        return np.ascontiguousarray(values, np.float32 if values.itemsize <= 4 else np.float64)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
