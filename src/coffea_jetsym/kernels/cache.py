"""A numba disk cache in which a failed write or a corrupt entry is a cache miss.

numba has no public interface for this. Its own cache raises on both, and executes corrupt machine code unchecked.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


class _VerifiedCacheFile:
    """Stores each entry with a checksum and its key: after a failed write, the index may point to another entry."""

    def __init__(self, cache_file: IndexDataCacheFile) -> None:
        self._cache_file = cache_file

    def flush(self) -> None:
        with suppress(OSError):
            self._cache_file.flush()

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))
        self._cache_file.save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        try:
            entry = self._cache_file.load(key)
            if entry is None or entry[0] != zlib.crc32(entry[1]):
                return None
            stored_key, data = pickle.loads(entry[1])
        except Exception:  # unpickling corrupt bytes can raise any exception
            self.flush()  # a corrupt index would also block the next save
            return None
        return data if stored_key == key else None


class BestEffortCache(FunctionCache):
    """The cache of one kernel. The constructor raises `RuntimeError` if no cache directory is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _VerifiedCacheFile(self._cache_file)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):  # a full disk, or a corrupt index that could not be replaced
            super().save_overload(signature, compile_result)
