"""The `metadata` of a fileset's datasets, such as their cross sections."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ..errors import JetsymError

type Metadata = Mapping[str, Any]


def convert_metadata(description: str, metadata: Any) -> Metadata:
    """Return a copy of `metadata` that holds only JSON values. It is empty unless `metadata` is a mapping."""
    if not isinstance(metadata, Mapping):
        return {}
    try:
        return to_jsonable_python(dict(metadata), fallback=_convert_object)
    except (ValueError, TypeError) as error:
        raise JetsymError(f"{description} has metadata that cannot be saved as JSON ({error}). Remove it.") from error


def _convert_object(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def merge_metadata(mappings: Iterable[Metadata]) -> Metadata:
    """Return the union of `mappings` without the keys whose values differ, so that their order does not matter."""
    merged: dict[str, Any] = {}
    conflicting_keys = set()
    for mapping in mappings:
        for key, value in mapping.items():
            if merged.setdefault(key, value) is not value and merged[key] != value:
                conflicting_keys.add(key)
    return {key: value for key, value in merged.items() if key not in conflicting_keys}
