"""The on-disk format of a sample: one raw binary file per array, and a metadata file that is written last."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.files import write_json
from .tables import StoredArray, Table

METADATA_FILE = "sample.json"


class ArrayWriter:
    """Appends to named arrays in `directory`, so that a sample never has to fit in memory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.dtypes_and_shapes: dict[str, tuple[str, tuple[int, ...]]] = {}
        """The dtype and current shape of each array."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / METADATA_FILE).unlink(missing_ok=True)

    def append(self, arrays: dict[str, np.ndarray]) -> None:
        for name, values in arrays.items():
            dtype, shape = self.dtypes_and_shapes.get(name, (values.dtype.str, (0, *values.shape[1:])))
            with (self.directory / f"{name}.bin").open("ab") as file:
                file.truncate(_compute_byte_count(dtype, shape))
                file.write(np.ascontiguousarray(values, dtype).data)
            self.dtypes_and_shapes[name] = dtype, (shape[0] + len(values), *shape[1:])

    @contextmanager
    def roll_back_on_error(self) -> Iterator[None]:
        """Discard the rows that were appended inside the block if it raises."""
        previous_state = dict(self.dtypes_and_shapes)
        try:
            yield
        except BaseException:
            self.dtypes_and_shapes = previous_state
            raise

    def finish(self, **metadata: Any) -> None:
        """Write the metadata file, which marks the arrays as complete."""
        write_json(self.directory / METADATA_FILE, {"arrays": self.dtypes_and_shapes, **metadata})


class MemoryWriter:
    """Appends to named arrays in memory."""

    def __init__(self) -> None:
        self._blocks = defaultdict[str, list[np.ndarray]](list)

    def append(self, arrays: dict[str, np.ndarray]) -> None:
        for name, values in arrays.items():
            self._blocks[name].append(values)

    def create_tables(self) -> dict[str, Table]:
        """Return the tables, and release the appended arrays."""
        return _unflatten_tables({name: np.concatenate(self._blocks.pop(name)) for name in list(self._blocks)})


def flatten_tables(tables: dict[str, Table]) -> dict[str, np.ndarray]:
    """Convert `tables` to arrays that can be concatenated. The offsets of a ragged table become `<name>.counts`."""
    arrays = {}
    for name, table in tables.items():
        arrays[name], offsets = table.load()
        if offsets is not None:
            arrays[f"{name}.counts"] = np.diff(offsets).astype(np.int32)
    return arrays


def open_tables(directory: Path) -> tuple[dict[str, Table], dict[str, Any]] | None:
    """Return the disk-backed tables in `directory` and their metadata, or None if they are incomplete or damaged."""
    try:
        metadata = json.loads((directory / METADATA_FILE).read_bytes())
        stored_arrays = {
            name: StoredArray(directory.resolve() / f"{name}.bin", np.dtype(dtype), tuple(shape))
            for name, (dtype, shape) in metadata.pop("arrays").items()
        }
        if any(
            array.path.stat().st_size < _compute_byte_count(array.dtype, array.shape)
            for array in stored_arrays.values()
        ):
            return None
    except OSError, ValueError:
        return None
    return _unflatten_tables(stored_arrays), metadata


def _unflatten_tables(arrays: dict[str, Any]) -> dict[str, Table]:
    counts = {name: Table(arrays.pop(name)).load()[0] for name in list(arrays) if name.endswith(".counts")}
    offsets = {
        name.removesuffix(".counts"): np.append(0, array.cumsum(dtype=np.int64)) for name, array in counts.items()
    }
    return {name: Table(values, offsets.get(name)) for name, values in arrays.items()}


def _compute_byte_count(dtype: Any, shape: tuple[int, ...]) -> int:
    return int(np.dtype(dtype).itemsize * np.prod(shape))
