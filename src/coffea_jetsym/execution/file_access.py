"""Access to input files from a worker: the cached open reader, cached identities, and retries of remote reads."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache

from ..ntuples import InputFileError
from ..ntuples.formats import FileReader, compute_identity, is_remote, open_reader
from ..ntuples.formats.stamps import Stamp

RETRY_DELAYS_SECONDS = (0.5, 2)

_reader_cache = threading.local()


def open_cached_reader(url: str, tree: str | None, identity: str) -> FileReader:
    """Return a reader that stays open until this thread opens another file, or calls `close_cached_reader`.

    Opening a NanoAOD file takes as long as computing features for 20,000 jets.
    """
    reader = getattr(_reader_cache, "reader", None)
    if reader is None or (reader.url, reader.tree, _reader_cache.identity) != (url, tree, identity):
        close_cached_reader()
        _reader_cache.reader, _reader_cache.identity = open_reader(url, tree), identity
    return _reader_cache.reader


def close_cached_reader() -> None:
    """Close this thread's cached reader, if it has one."""
    reader, _reader_cache.reader = getattr(_reader_cache, "reader", None), None
    if reader is not None:
        reader.close()


@lru_cache
def compute_cached_identity(stamp: Stamp) -> str:
    """Return the identity of the file that `stamp` describes. A process hashes it once per stamp, not per chunk."""
    return compute_identity(stamp.urls[0])


def call_with_retries[Result](url: str, read: Callable[[], Result]) -> Result:
    """Call `read`. If `url` is remote and the read fails, retry after each delay in `RETRY_DELAYS_SECONDS`."""
    for delay_seconds in RETRY_DELAYS_SECONDS if is_remote(url) else ():
        try:
            return read()
        except InputFileError as error:
            close_cached_reader()
            if not error.is_unreadable:
                raise
            time.sleep(delay_seconds)
    return read()
