"""NumPy's npz archives."""

import math
import zipfile
from functools import cached_property
from typing import IO, Any

import numpy as np

from ...errors import JetsymError
from ..columns import Array
from .arrays import ArrayReader


class _StreamedArray:
    """An array in an npz archive that is read by row range. `numpy.load` would read all rows."""

    def __init__(self, member: IO[bytes]) -> None:
        version, _ = np.lib.format.read_magic(member)
        read_header = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
        self.shape, self._is_fortran_order, self.dtype = read_header(member)
        if version == 3 and self.dtype.names:  # version 2 with UTF-8 in place of Latin-1
            self.dtype.names = tuple(name.encode("latin-1").decode() for name in self.dtype.names)
        self._member, self._data_offset = member, member.tell()

    def __getitem__(self, rows: slice) -> Array:
        if self.dtype.hasobject:
            raise JetsymError("It holds pickled objects, which are not safe to load. Save zero-padded arrays instead.")
        if self._is_fortran_order:
            return self._full_array[rows]
        row_size = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._member.seek(self._data_offset + rows.start * row_size)
        row_count = rows.stop - rows.start
        return np.frombuffer(self._member.read(row_count * row_size), self.dtype).reshape(row_count, *self.shape[1:])

    @cached_property
    def _full_array(self) -> Array:
        self._member.seek(0)
        return np.lib.format.read_array(self._member)


class NpzReader(ArrayReader):
    kind = "npz"

    @staticmethod
    def hash_content(file: IO[bytes]) -> bytes:
        with zipfile.ZipFile(file) as archive:
            return repr([(member.filename, member.file_size, member.CRC) for member in archive.infolist()]).encode()

    def _open_arrays(self, file: IO[bytes]) -> dict[str, Any]:
        archive = self._resources.enter_context(zipfile.ZipFile(file))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        if archive.namelist() and not names:
            raise JetsymError("It is a zip archive that holds no arrays.")
        return {name.removesuffix(".npy"): _StreamedArray(archive.open(name)) for name in names}
