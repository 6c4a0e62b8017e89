"""File operations on an output directory, which is on a disk or at an fsspec URL."""

import errno
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .._utils.files import lock_output, make_temporary_name, make_write_error
from .._utils.hashing import compute_digest
from ..errors import JetsymError
from ..ntuples.formats import is_remote
from ..ntuples.formats.streams import open_filesystem, open_stream

_UPLOAD_BLOCK_SIZE = 1 << 23
_MAX_SPOOLED_BYTES = 1 << 26
_MODIFICATION_TIME_KEYS = ("mtime", "LastModified", "last_modified", "modified", "updated", "created")


def open_storage(url: str) -> Storage:
    """Return the storage for the directory at the path or URL `url`, which need not exist."""
    return RemoteStorage(url) if is_remote(url) else LocalStorage(url)


@dataclass(frozen=True)
class Storage(ABC):
    """A picklable directory. A `name` is a path relative to it, with forward slashes.

    A failed write raises `JetsymError`. A *stamp* is a string that changes when a file is rewritten.
    """

    url: str

    def get_url(self, name: str) -> str:
        return f"{self.url.removesuffix('/')}/{name}" if name else self.url

    def read_bytes(self, name: str) -> bytes | None:
        """Return None if the file cannot be read."""
        with suppress(Exception), open_stream(self.get_url(name)) as stream:  # each file system has its own errors
            return stream.read()
        return None

    @contextmanager
    def write_atomically(self, name: str, *, sync: bool = True) -> Iterator[IO[bytes]]:
        """Yield a seekable stream, whose content replaces `name` if the block succeeds.

        The parent directory must exist. `sync` waits until a local file is on the disk.
        """
        parent, separator, base_name = name.rpartition("/")
        temporary_name = parent + separator + make_temporary_name(base_name)
        try:
            with self._create_file(temporary_name, sync) as stream:
                yield stream
            self.rename_file(temporary_name, name)
        except BaseException as error:
            self.remove_file(temporary_name)
            if isinstance(error, OSError):
                raise make_write_error(self.get_url(name), error) from error
            raise

    def write_json(self, name: str, content: object) -> None:
        with self.write_atomically(name) as stream:
            stream.write(json.dumps(content, indent=2).encode() + b"\n")

    @abstractmethod
    def _create_file(self, name: str, sync: bool) -> AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def list_directory(self, name: str) -> dict[str, str]:
        """Return the stamp of each entry, by base name. The result is empty if there is no such directory."""

    @abstractmethod
    def read_stamp(self, name: str) -> str | None:
        """Return None if `name` does not exist or cannot be reached."""

    @abstractmethod
    def resolve_url(self, name: str) -> str:
        """Return the `url` that `name` would have as an input."""

    @abstractmethod
    def make_directory(self, name: str) -> None: ...

    @abstractmethod
    def rename_file(self, source: str, target: str) -> None:
        """Rename `source` to `target`, replacing it if it exists."""

    @abstractmethod
    def remove_file(self, name: str) -> None:
        """Remove `name`, and ignore errors."""

    @abstractmethod
    def remove_tree(self, name: str) -> None:
        """Remove the directory `name` with its contents, and ignore errors."""

    @abstractmethod
    def acquire_lock(self, name: str, *, wait: bool) -> AbstractContextManager[None]:
        """Create the directory, and hold the lock `name` as `lock_output` does."""


class LocalStorage(Storage):
    def _get_path(self, name: str) -> Path:
        return Path(self.url, name)

    @contextmanager
    def _create_file(self, name: str, sync: bool) -> Iterator[IO[bytes]]:
        with self._get_path(name).open("w+b") as stream:
            yield stream
            stream.flush()
            if sync:
                os.fsync(stream)  # a network file system may report a full disk only here

    def list_directory(self, name: str) -> dict[str, str]:
        try:
            stamps = {path.name: _read_local_stamp(path) for path in self._get_path(name).iterdir()}
        except FileNotFoundError, NotADirectoryError:
            return {}
        except OSError as error:
            raise JetsymError(f"Cannot list {self.get_url(name)}: {error.strerror}. Choose another output.") from error
        return {base_name: stamp for base_name, stamp in stamps.items() if stamp}

    def read_stamp(self, name: str) -> str | None:
        return _read_local_stamp(self._get_path(name))

    def resolve_url(self, name: str) -> str:
        return os.path.realpath(self.get_url(name))

    def make_directory(self, name: str) -> None:
        try:
            self._get_path(name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise make_write_error(self.get_url(name), error) from error

    def rename_file(self, source: str, target: str) -> None:
        try:
            self._get_path(source).replace(self._get_path(target))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise make_write_error(self.get_url(target), error) from error
            # A dataset's directory may be a link to another disk.
            with self.write_atomically(target) as stream, self._get_path(source).open("rb") as source_stream:
                shutil.copyfileobj(source_stream, stream)
            self.remove_file(source)

    def remove_file(self, name: str) -> None:
        with suppress(OSError):
            self._get_path(name).unlink()

    def remove_tree(self, name: str) -> None:
        shutil.rmtree(self._get_path(name), ignore_errors=True)

    def acquire_lock(self, name: str, *, wait: bool) -> AbstractContextManager[None]:
        return lock_output(self.url, name=name, wait=wait)


def _read_local_stamp(path: Path) -> str | None:
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None


class RemoteStorage(Storage):
    """Uses only the operations that every writable fsspec file system has: no seeking in a file, and no locks."""

    @contextmanager
    def _open_filesystem(self, name: str) -> Iterator[tuple[Any, str]]:
        """Yield the file system and the path of `name`. Any error in the block is converted to `JetsymError`."""
        url = self.get_url(name)
        try:
            yield open_filesystem(url)
        except Exception as error:
            cause = "This kind of URL is read-only" if isinstance(error, NotImplementedError) else error
            raise JetsymError(f"Cannot write to {url}: {str(cause).strip().rstrip('.')}.") from error

    @contextmanager
    def _create_file(self, name: str, sync: bool) -> Iterator[IO[bytes]]:
        with tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES) as stream:
            yield stream
            stream.seek(0)
            with self._open_filesystem(name) as (filesystem, path), filesystem.open(path, "wb") as remote_stream:
                shutil.copyfileobj(stream, remote_stream, _UPLOAD_BLOCK_SIZE)

    def list_directory(self, name: str) -> dict[str, str]:
        with self._open_filesystem(name) as (filesystem, path):
            filesystem.invalidate_cache()
            entries = filesystem.ls(path, detail=True) if filesystem.exists(path) else []
        return {entry["name"].rstrip("/").rpartition("/")[2]: _format_remote_stamp(entry) for entry in entries}

    def read_stamp(self, name: str) -> str | None:
        with suppress(JetsymError), self._open_filesystem(name) as (filesystem, path):
            filesystem.invalidate_cache(path)
            return _format_remote_stamp(filesystem.info(path))
        return None

    def resolve_url(self, name: str) -> str:
        return self.get_url(name)

    def make_directory(self, name: str) -> None:
        with self._open_filesystem(name) as (filesystem, path):
            filesystem.makedirs(path, exist_ok=True)

    def rename_file(self, source: str, target: str) -> None:
        with self._open_filesystem(source) as (_, source_path):
            pass
        with self._open_filesystem(target) as (filesystem, target_path):
            filesystem.invalidate_cache()
            try:
                filesystem.mv(source_path, target_path)
            except OSError:  # some servers, such as SFTP's, do not rename onto an existing file
                if not (filesystem.exists(source_path) and filesystem.exists(target_path)):
                    raise
                self._replace_file(filesystem, source_path, target_path)

    @staticmethod
    def _replace_file(filesystem: Any, source_path: str, target_path: str) -> None:
        """Move the target aside first, so that it is not lost if the rename fails for another reason."""
        parent, _, base_name = target_path.rpartition("/")
        filesystem.mv(target_path, backup_path := f"{parent}/{make_temporary_name(base_name)}")
        try:
            filesystem.mv(source_path, target_path)
        except OSError:
            filesystem.mv(backup_path, target_path)
            raise
        filesystem.rm_file(backup_path)

    def remove_file(self, name: str) -> None:
        with suppress(JetsymError), self._open_filesystem(name) as (filesystem, path):
            filesystem.rm_file(path)

    def remove_tree(self, name: str) -> None:
        with suppress(JetsymError):
            for base_name in self.list_directory(name):  # a scratch directory has no subdirectories
                self.remove_file(f"{name}/{base_name}")
            with self._open_filesystem(name) as (filesystem, path):
                filesystem.rmdir(path)

    @contextmanager
    def acquire_lock(self, name: str, *, wait: bool) -> Iterator[None]:
        """Exclude only this user's commands on this machine, with a lock in its temporary directory."""
        self.make_directory("")
        lock_name = f"jetsym-{compute_digest(os.path.expanduser('~'), self.get_url(name))}"  # noqa: PTH111
        with lock_output(tempfile.gettempdir(), name=lock_name, wait=wait, description=self.get_url(name)):
            yield


def _format_remote_stamp(entry: dict[str, Any]) -> str:
    return f"{entry.get('size')} {next((entry[key] for key in _MODIFICATION_TIME_KEYS if key in entry), None)}"
