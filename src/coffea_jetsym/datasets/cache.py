"""The on-disk cache of samples: one directory for each combination of code, settings and file contents."""

import hashlib
import shutil
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from .._utils.files import read_text, try_lock_file
from .._utils.hashing import compute_digest
from ..errors import JetsymError
from ..execution import ChunkRunner, InputFile
from .storage import METADATA_FILE, ArrayWriter, open_tables
from .tables import Table

_LIBRARIES = ("awkward", "h5py", "llvmlite", "numba", "numpy", "particle", "pyarrow", "scipy", "uproot", "vector")


def compute_code_version() -> str:
    """Return a hash of this package's source and of the versions of Python and the libraries in `_LIBRARIES`."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return compute_digest(hashlib.sha256(source).hexdigest(), sys.version_info, [version(name) for name in _LIBRARIES])


# Computed on import, so that it describes the running code even if the package is upgraded under this process.
CODE_VERSION = compute_code_version()


def create_cache_directory(directory: Path) -> None:
    """Create `directory`, with a .gitignore that excludes its contents, unless it exists."""
    if not directory.exists():
        directory.mkdir(parents=True, exist_ok=True)
        (directory / ".gitignore").write_text("*\n")


@dataclass(frozen=True)
class SampleCache[Result]:
    """A cache with one entry per list of files. If files are skipped, the entry is keyed by the remaining ones."""

    directory: Path
    runner: ChunkRunner
    settings: object
    """Everything besides the code and the files that determines the arrays."""
    process_files: Callable[[Sequence[InputFile], Callable[[InputFile, Iterator[Result]], object]], None]
    """Computes the chunks of files and passes them to a consumer, as `ChunkRunner.process_files` does."""
    append_file: Callable[[ArrayWriter, Iterator[Result]], dict[str, Any]]
    """Writes one file's chunks, and returns a JSON summary of that file."""
    metadata_names: Sequence[str] = ()
    """The keys of the files' metadata that the arrays may depend on."""

    def load(self, files: Sequence[InputFile]) -> tuple[dict[str, Table], list[tuple[InputFile, dict[str, Any]]]]:
        """Return the tables, and each file that was not skipped with its summary. Compute them if necessary."""
        try:
            create_cache_directory(self.directory)
            tables, metadata = self._open_or_build(files)
        except OSError as error:
            raise JetsymError(
                f"The cache {self.directory} cannot be written ({error}). Choose another directory with --cache."
            ) from None
        return tables, list(zip(self._exclude_skipped(files), metadata["files"], strict=True))

    def _open_or_build(self, files: Sequence[InputFile]) -> tuple[dict[str, Table], dict[str, Any]]:
        path = self._get_entry_path(files)
        with FileLock(path.with_suffix(".lock")):  # only one process of a multi-process training builds the entry
            if entry := _open_entry(path):
                return entry
            # Retry earlier failures first: if they fail again, the entry of the other files can be reused.
            skip_list_path = path.with_suffix(".skipped")
            if skip_list_path.exists():
                identities = read_text(skip_list_path).split()
                failed_files = [file for file in files if file.identity in identities]
                self.process_files(failed_files, lambda _, results: deque(results, maxlen=0))
            if len(remaining := self._exclude_skipped(files)) < len(files):
                return self._open_or_build(remaining)
            staging_path = path.with_suffix(".part")
            try:
                self._write_entry(staging_path, files)
                if len(remaining := self._exclude_skipped(files)) == len(files):
                    skip_list_path.unlink(missing_ok=True)
                    return _publish_entry(staging_path, path)
                skip_list_path.write_text(
                    "\n".join(file.identity for file in files if file.url in self.runner.skip_reasons)
                )
                path = self._get_entry_path(remaining)
                with FileLock(path.with_suffix(".lock")):
                    return _open_entry(path) or _publish_entry(staging_path, path)
            finally:
                shutil.rmtree(staging_path, ignore_errors=True)

    def _write_entry(self, path: Path, files: Sequence[InputFile]) -> None:
        writer, summaries = ArrayWriter(path), []

        def consume_file(_: InputFile, results: Iterator[Result]) -> None:
            with writer.roll_back_on_error():
                summaries.append(self.append_file(writer, results))

        self.process_files(files, consume_file)
        writer.finish(files=summaries, code_version=CODE_VERSION, first_url=files[0].url)

    def _exclude_skipped(self, files: Sequence[InputFile]) -> list[InputFile]:
        self.runner.raise_if_all_skipped(files)
        return [file for file in files if file.url not in self.runner.skip_reasons]

    def _get_entry_path(self, files: Sequence[InputFile]) -> Path:
        contents = [(file.identity, file.tree, file.collection.get_read_settings()) for file in files]
        metadata = [{name: file.metadata.get(name) for name in self.metadata_names} for file in files]
        return self.directory / compute_digest(CODE_VERSION, self.settings, contents, metadata)


def _open_entry(path: Path) -> tuple[dict[str, Table], dict[str, Any]] | None:
    """Open the entry at `path`, record its use, and protect it from pruning for as long as its tables exist."""
    if (entry := open_tables(path)) is None:
        return None
    with suppress(OSError):  # a shared cache may be read-only
        path.touch()
    for table in entry[0].values():
        stream = (path / METADATA_FILE).open("rb")
        try_lock_file(stream, shared=True)
        weakref.finalize(table.values, stream.close)
    return entry


def _publish_entry(staging_path: Path, path: Path) -> tuple[dict[str, Table], dict[str, Any]]:
    """Rename the finished entry at `staging_path` to `path`, replacing a damaged one, and open it."""
    shutil.rmtree(path, ignore_errors=True)
    entry = _open_entry(staging_path.rename(path))
    assert entry is not None
    return entry
