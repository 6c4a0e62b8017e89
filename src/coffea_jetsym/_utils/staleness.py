"""The rule for a stored result: it is current if it records the key of the requested inputs and settings."""

import os
from pathlib import Path

from ..errors import JetsymError


def can_reuse(path: Path, *, stored_key: object, key: object, overwrite: bool) -> bool:
    """Return whether the result at `path` is current. A stale one raises `JetsymError` unless `overwrite` is set."""
    if overwrite or not path.exists():
        return False
    if stored_key != key:
        raise JetsymError(
            f"{path} exists, and was not made from these inputs and settings. "
            "Choose another output, or pass --overwrite to replace it."
        )
    return True


def require_writable(path: Path, *, overwrite: bool) -> None:
    """Raise `JetsymError` now if writing `path` later would fail or would replace a file without `overwrite`."""
    if path.exists() and not overwrite:
        raise JetsymError(f"{path} exists. Choose another output, or pass --overwrite to replace it.")
    nearest_parent = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not (nearest_parent.is_dir() and os.access(nearest_parent, os.W_OK)):
        cause = "it is a directory" if path.is_dir() else f"{nearest_parent} is not a writable directory"
        raise JetsymError(f"{path} cannot be written: {cause}. Choose another output.")
