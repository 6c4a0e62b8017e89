"""Errors caused by an input file, which a run may skip. It may skip no other error."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import JetsymError


class InputFileError(JetsymError):
    """An input file is missing or damaged, or its jets are invalid.

    Attributes:
        url: The path or URL of the file, which also starts the message.
        is_missing: The file was not found.
        is_unreadable: Its bytes could not be fetched or decoded. For a remote file, a retry may succeed.
    """

    def __init__(
        self, cause: str, url: str | None = None, *, is_missing: bool = False, is_unreadable: bool = False
    ) -> None:
        # Unpickling passes only the complete message, then restores the attributes.
        super().__init__(cause if url is None else f"{url}: {cause}")
        self.url, self.is_missing, self.is_unreadable = url, is_missing, is_unreadable


class TemporaryDirectoryError(JetsymError):
    """A temporary file cannot be written. The input is not at fault, so it must not be skipped."""


@contextmanager
def attribute_errors_to(url: str) -> Iterator[None]:
    """Convert a `JetsymError` raised in the block to an `InputFileError` for `url`."""
    try:
        yield
    except InputFileError, TemporaryDirectoryError:
        raise
    except JetsymError as error:
        raise InputFileError(str(error), url) from error


@contextmanager
def convert_read_errors(url: str) -> Iterator[None]:
    """Like `attribute_errors_to`, but for any exception type, since file libraries raise many for damaged data."""
    try:
        with attribute_errors_to(url):
            yield
    except InputFileError, TemporaryDirectoryError, MemoryError, ImportError:
        raise
    except NotImplementedError as error:
        raise InputFileError(f"It uses a feature that cannot be read ({_summarize_error(error)}).", url) from error
    except Exception as error:
        is_missing = isinstance(error, FileNotFoundError)
        raise InputFileError(
            _describe_read_error(url, error), url, is_missing=is_missing, is_unreadable=True
        ) from error


def _describe_read_error(url: str, error: Exception) -> str:
    if "://" in url and is_timeout(error):
        return "The request timed out: the server stopped responding. Run again later, or use another replica."
    if isinstance(error, FileNotFoundError):  # fsspec raises it for any failure of HTTP, with that as its cause
        return f"It cannot be fetched ({error.__cause__})." if error.__cause__ else "There is no such file."
    if isinstance(error, PermissionError | IsADirectoryError):
        return f"It cannot be opened: {error.strerror or error}."
    causes = "its server may be at fault, or it may be damaged" if "://" in url else "it may be truncated or damaged"
    return f"It cannot be read: {causes} ({_summarize_error(error)})."


def is_timeout(error: BaseException | None) -> bool:
    """Return whether `error` or one of its causes is a timeout. xrootd reports one only in its message."""
    if error is None:
        return False
    return isinstance(error, TimeoutError) or "Operation expired" in str(error) or is_timeout(error.__cause__)


def _summarize_error(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
