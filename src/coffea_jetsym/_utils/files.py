"""Read text files, write files atomically, and lock output directories."""

import errno
import json
import os
import re
import secrets
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from ..errors import JetsymError

_TEMPORARY_NAME_PATTERN = re.compile(r"\.(?P<target>.+)\.[0-9a-f]{8}\.part")
_LOCK_RETRY_COUNT = 10
_LOCKING_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


def validate_path(parameter: str, value: object) -> str:
    """Return the path or URL `value` as a string, with a leading `~` expanded."""
    path = os.fsdecode(value) if isinstance(value, str | os.PathLike) else "\0"
    if "\0" in path:
        raise JetsymError(f"{parameter} must be a path, not {value!r}.")
    return os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a UTF-8 file, without its byte-order mark and with normalised line endings."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise JetsymError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise JetsymError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse the TOML file at `path`."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise JetsymError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError:
        raise JetsymError(f"{path} is nested too deeply. Use fewer levels of arrays and tables.") from None


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds and is removed otherwise."""
    target = Path(path)
    temporary_path = target.with_name(make_temporary_name(target.name))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file)  # a network file system may report a full disk only here
        temporary_path.replace(target)
    except OSError as error:
        raise make_write_error(target, error) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def make_temporary_name(target_name: str) -> str:
    """Return a new hidden name under which to write the file `target_name`."""
    return f".{target_name}.{secrets.token_hex(4)}.part"


def get_temporary_target(name: str) -> str | None:
    """Return the target name if `name` is a result of `make_temporary_name`."""
    match = _TEMPORARY_NAME_PATTERN.fullmatch(name)
    return match["target"] if match else None


def make_write_error(path: Path | str, error: OSError) -> JetsymError:
    cause = f"{error.filename} is not a directory" if isinstance(error, FileExistsError) else error.strerror or error
    return JetsymError(f"Cannot write {path}: {cause}.")


@contextmanager
def lock_output(
    path: str | os.PathLike[str], *, name: str | None = None, wait: bool = False, description: str | None = None
) -> Iterator[None]:
    """Exclude other processes and threads from the output directory `path` for the duration of the block.

    The directory is created if necessary, and holds a hidden lock file during the block. On exit, that file is
    removed, and so are the created directories that are still empty. The operating system releases the lock of a
    killed process. The lock is not reentrant, and does nothing on a file system without `flock`.

    Args:
        path: The output directory.
        name: Lock only the entry of `path` with this name. Locks with different names are independent.
        wait: Block until the lock is free.
        description: The output's name in messages, if the lock represents another location.

    Raises:
        JetsymError: If the lock is held and `wait` is false, or if `path` is not writable.
    """
    from filelock import FileLock, Timeout

    directory = Path(path)
    target, lock_path = description or directory / (name or ""), directory / f".{name or 'jetsym'}.lock"
    lock = FileLock(lock_path, blocking=wait, fallback_to_soft=False)
    created_directories: list[Path] = []
    try:
        try:
            created_directories += takewhile(lambda parent: not parent.exists(), lock_path.parents)
            for _ in range(_LOCK_RETRY_COUNT):
                with suppress(FileNotFoundError, FileExistsError):  # the previous holder removed the empty directory
                    lock.acquire()  # creates the directory
                    break
            else:
                lock.acquire()
        except Timeout:
            raise JetsymError(
                f"Another jetsym command is writing to {target}. Wait until it has finished, or choose another output."
            ) from None
        except OSError as error:
            if error.errno not in _LOCKING_UNSUPPORTED_ERRNOS:
                raise make_write_error(target, error) from error
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()  # before the release, so that no waiter acquires a file that is then removed
            lock.release()
    finally:
        with suppress(OSError):
            for created_directory in created_directories:
                created_directory.rmdir()


def remove_temporary_files(directory: Path, target_names: Collection[str]) -> None:
    """Remove the temporary files that a killed `write_atomically` left in `directory` for `target_names`."""
    for path in directory.glob(".*.part"):
        if get_temporary_target(path.name) in target_names:
            path.unlink(missing_ok=True)


def write_json(path: str | os.PathLike[str], content: object) -> None:
    """Write `content` to `path` as indented JSON, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def try_lock_file(stream: IO[bytes], *, shared: bool) -> bool:
    """Lock an open file until it is closed. Return False if another lock excludes it, and True without `flock`."""
    try:
        import fcntl

        fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return not isinstance(error, BlockingIOError)
    return True
