"""List and remove the entries of a cache directory: samples, unfinished samples and checkpoints."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from .._utils.files import try_lock_file
from .cache import CODE_VERSION
from .storage import METADATA_FILE

_ENTRY_NAME = re.compile(r"[0-9a-f]{16}(\.part|\.ckpt)?")
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    kind: Literal["sample", "outdated", "unfinished", "checkpoint"]
    """An outdated sample was computed by another version of the code, and this one will never read it."""
    byte_count: int
    idle_days: float
    description: str = ""


def list_cache_entries(directory: Path) -> list[CacheEntry]:
    """Return the entries in `directory`, the most recently used first. Files with other names are ignored."""
    entries = []
    for path in (*directory.glob("*"), *directory.glob("checkpoints/*")):
        if _ENTRY_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process may remove it at any time
                entries.append(_inspect_entry(path))
    return sorted(entries, key=lambda entry: entry.idle_days)


def _inspect_entry(path: Path) -> CacheEntry:
    stats = [file.stat() for file in (path, *path.glob("*"))]
    byte_count = sum(stat.st_size for stat in (stats[1:] if path.is_dir() else stats))
    idle_days = (time.time() - max(stat.st_mtime for stat in stats)) / _SECONDS_PER_DAY
    if path.parent.name == "checkpoints" and not (path / METADATA_FILE).exists():
        return CacheEntry(path, "checkpoint", byte_count, idle_days)
    try:
        metadata = json.loads((path / METADATA_FILE).read_bytes())
    except OSError, ValueError:
        return CacheEntry(path, "unfinished", byte_count, idle_days)
    if metadata.get("code_version") != CODE_VERSION:
        return CacheEntry(path, "outdated", byte_count, idle_days)
    jet_count, other_file_count = sum(file["jet_count"] for file in metadata["files"]), len(metadata["files"]) - 1
    others = f" and {other_file_count:,} more" if other_file_count else ""
    return CacheEntry(path, "sample", byte_count, idle_days, f"{jet_count:,} jets of {metadata['first_url']}{others}")


def select_prunable_entries(
    entries: list[CacheEntry], *, max_idle_days: float | None, max_byte_count: float | None
) -> Iterator[CacheEntry]:
    """Yield the entries that can never be read again, and the least recently used ones that exceed either limit."""
    total_byte_count = 0
    for entry in entries:
        is_useless = entry.kind in ("outdated", "unfinished")
        total_byte_count += 0 if is_useless else entry.byte_count
        is_too_old = max_idle_days is not None and entry.idle_days >= max_idle_days
        if is_useless or is_too_old or (max_byte_count is not None and total_byte_count > max_byte_count):
            yield entry


def remove_cache_entry(entry: CacheEntry) -> bool:
    """Remove `entry` unless a running process is writing or reading it, and return whether it was removed."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(entry.path.with_suffix(".lock"), blocking=False))
        except Timeout:
            return False
        if (entry.path / METADATA_FILE).exists():
            stream = stack.enter_context((entry.path / METADATA_FILE).open("rb+"))
            if not try_lock_file(stream, shared=False):
                return False
        if entry.path.is_dir():
            shutil.rmtree(entry.path)
        for path in (entry.path, entry.path.with_suffix(".skipped"), entry.path.with_suffix(".lock")):
            path.unlink(missing_ok=True)
    return True
