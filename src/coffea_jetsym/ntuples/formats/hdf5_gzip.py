"""Gzipped HDF5 files, as ATLAS publishes them. HDF5 needs random access, so they are decompressed to disk."""

import gzip
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import h5py

from ...errors import JetsymError
from ..errors import TemporaryDirectoryError
from .hdf5 import Hdf5Reader
from .hdf5_links import Link, is_self_contained, list_datasets
from .signatures import has_hdf5_signature

_READ_SIZE = 1 << 22
# The decompressed size may reach the larger of these two limits.
_MAX_DECOMPRESSED_SIZE = 1 << 30
_MAX_COMPRESSION_RATIO = 100


class GzippedHdf5Reader(Hdf5Reader):
    kind = "gzipped HDF5"

    @staticmethod
    def find_linked_files(url: str, file: IO[bytes]) -> list[str]:
        return []

    def _open_datasets(self, file: IO[bytes]) -> dict[str, h5py.Dataset | Link]:
        # The file has no name, so the operating system removes it even if the process is killed.
        with self._convert_write_errors():
            copy = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        for block in _decompress_blocks(file):
            with self._convert_write_errors():
                while block:
                    block = block[copy.write(block) :]
        items = list_datasets(self._resources.enter_context(h5py.File(copy)), follow_external_links=False)
        if not all(map(is_self_contained, items.values())):
            raise JetsymError("It has links, which HDF5 cannot follow from a gzipped file. Decompress it with gunzip.")
        return items

    @contextmanager
    def _convert_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TemporaryDirectoryError(
                f"Cannot decompress {self.url} to a temporary file: {error.strerror}. "
                "Set TMPDIR to a directory with room for one decompressed file per worker."
            ) from error


def _decompress_blocks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    with gzip.open(file) as stream:
        block = stream.read(_READ_SIZE)
        if not has_hdf5_signature(io.BytesIO(block)):
            raise JetsymError("It is gzipped, but not HDF5. Decompress it with gunzip.")
        while block:
            if stream.tell() > max(_MAX_DECOMPRESSED_SIZE, _MAX_COMPRESSION_RATIO * file.tell()):
                raise JetsymError(
                    f"It decompresses to over {_MAX_COMPRESSION_RATIO} times its size. "
                    "If that is intended, decompress it with gunzip and pass the result."
                )
            yield block
            block = stream.read(_READ_SIZE)
