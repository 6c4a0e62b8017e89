"""File formats, detected by their signatures. Each format's library is imported when a file needs it."""

from contextlib import ExitStack
from importlib import import_module
from typing import IO

import xxhash

from ...errors import JetsymError
from ..errors import convert_read_errors
from .hashing import hash_stream
from .reader import PROVENANCE_KEY, FileReader
from .signatures import HDF5_SIGNATURE, has_hdf5_signature
from .streams import is_remote, open_stream

__all__ = [
    "DATA_SUFFIXES",
    "PROVENANCE_KEY",
    "FileReader",
    "compute_identity",
    "find_linked_files",
    "is_remote",
    "open_reader",
]

DATA_SUFFIXES = (".root", ".parquet", ".parq", ".pq", ".h5", ".hdf5", ".h5.gz", ".hdf5.gz", ".npz")
_READERS_BY_SIGNATURE = {
    b"root": ("root", "RootReader"),
    b"PAR1": ("parquet", "ParquetReader"),
    HDF5_SIGNATURE: ("hdf5", "Hdf5Reader"),
    b"\x1f\x8b\x08": ("hdf5_gzip", "GzippedHdf5Reader"),
    b"PK\x03\x04": ("npz", "NpzReader"),
    b"PK\x05\x06": ("npz", "NpzReader"),  # an archive without members
}


def open_reader(url: str, tree: str | None = None) -> FileReader:
    """Open `url` with the reader for its format. The caller must close the reader."""
    with convert_read_errors(url), ExitStack() as resources:
        file = resources.enter_context(open_stream(url))
        return _detect_format(file)(url, file, tree, resources)


def compute_identity(url: str) -> str:
    """Return a fingerprint of the content of `url` and of the files that it links to.

    It does not depend on the location or the modification time. Parquet and HDF5 files are read in full.
    """
    with convert_read_errors(url), open_stream(url) as file:
        reader_class = _detect_format(file)
        digest = xxhash.xxh3_128(reader_class.hash_content(file))
        for path in reader_class.find_linked_files(url, file):
            with open_stream(path) as linked_file:
                digest.update(hash_stream(linked_file))
    return digest.hexdigest()


def find_linked_files(url: str) -> list[str]:
    """Return the paths of the other files that hold data of `url`. Links are followed only on a local disk."""
    if is_remote(url):
        return []
    with convert_read_errors(url), open_stream(url) as file:
        return _detect_format(file).find_linked_files(url, file)


def _detect_format(file: IO[bytes]) -> type[FileReader]:
    signature = file.read(4)
    if not signature:
        raise JetsymError("It is empty.")
    signature = next(filter(signature.startswith, _READERS_BY_SIGNATURE), b"")
    if not signature:
        if not has_hdf5_signature(file):
            raise JetsymError("It is not a ROOT, Parquet, HDF5 or npz file.")
        signature = HDF5_SIGNATURE
    module_name, class_name = _READERS_BY_SIGNATURE[signature]
    return getattr(import_module(f"{__name__}.{module_name}"), class_name)
