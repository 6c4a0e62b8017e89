"""Named columns over a range of entries, independent of the file format or array type."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import chain, takewhile
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..errors import JetsymError, make_unknown_name_error

Array = NDArray[Any]

_NUMBERED_NAMES = re.compile(r"(.+)\[([0-9]{1,4}):([0-9]{1,4})\]")


def canonicalise_name(name: str) -> str:
    """Return the canonical form, `Jet_PT`, of a name such as `Jet.PT`, `Jet/PT` or `Jet/Jet.PT`."""
    canonical_name = ""
    for part in name.replace(".", "_").split("/"):
        parent = f"{canonical_name.rstrip('_')}_" if canonical_name else ""
        canonical_name = part if part.startswith(parent) else parent + part
    return canonical_name


def expand_name(name: str) -> list[str]:
    """Return the numbered columns that `name` stands for, `PX_0` to `PX_199` for `PX_[0:200]`, or else `[name]`."""
    match = _NUMBERED_NAMES.fullmatch(name)
    return (match and [f"{match[1]}{index}" for index in range(int(match[2]), int(match[3]))]) or [name]


def find_common_prefix(names: Iterable[str]) -> str:
    """Return the prefix of related branches: `part_` of `part_px` and `part_py`, `Trk` of `TrkPt` and `TrkEta`."""
    positions = zip(*map(canonicalise_name, names), strict=False)
    prefix = "".join(characters[0] for characters in takewhile(lambda item: len(set(item)) == 1, positions))
    return prefix[: prefix.rfind("_") + 1] or prefix


def compute_offsets(counts: Array) -> Array:
    """Return the `len(counts) + 1` offsets of consecutive lists with lengths `counts`."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def get_parent_indices(counts: Array) -> Array:
    """Return the list index of each item in consecutive lists with lengths `counts`."""
    return np.repeat(np.arange(len(counts)), counts)


def concatenate_ranges(starts: Array, counts: Array) -> Array:
    """Return the concatenation of `range(start, start + count)` for each pair of `starts` and `counts`."""
    offsets = compute_offsets(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


class FlatColumn(NamedTuple):
    """A nested array as list lengths and flat values."""

    counts: list[Array]
    """The lengths of the lists at each depth, outermost first."""
    values: Array

    def has_shape(self, counts: list[Array]) -> bool:
        return len(self.counts) == len(counts) and all(map(np.array_equal, self.counts, counts, strict=True))


def flatten_column(array: ak.Array, missing: float = 0) -> FlatColumn:
    """Flatten `array`. A missing list becomes empty, and a missing number becomes `missing`."""
    counts = []
    while array.ndim > 1:
        counts.append(np.ma.filled(ak.to_numpy(ak.num(array, axis=1)), 0))
        array = ak.flatten(array, axis=1)
    values = ak.to_numpy(array)
    if np.ma.is_masked(values):
        values = np.where(values.mask, missing, values.data)
    return FlatColumn(counts, np.asarray(values))


def get_leaf_paths(form: ak.forms.Form, path: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """Map the canonical name of each column in the nested records of `form` to its field path."""
    while not form.is_record and hasattr(form, "content"):
        form = form.content
    if not form.is_record:
        return {canonicalise_name("_".join(path)): path}
    if "refs" in form.fields:  # ROOT's TRefArray
        return {canonicalise_name("_".join(path)): (*path, "refs")}
    paths: dict[str, tuple[str, ...]] = {}
    for field, content in zip(form.fields, form.contents, strict=True):
        paths |= get_leaf_paths(content, (*path, field))
    return paths


class Columns:
    """A mapping of column names to arrays, which reads each column on first access."""

    def __init__(
        self, names: Collection[str], read_column: Callable[[str], ak.Array], get_title: Callable[[str], str]
    ) -> None:
        self.names = names
        self.get_title = get_title
        """Returns the description stored with a column, or an empty string."""
        self._read_column = read_column
        self._cache: dict[str, ak.Array] = {}

    def __contains__(self, name: str) -> bool:
        return all(canonicalise_name(part) in self.names for part in expand_name(name))

    def find_first(self, *names: str) -> str | None:
        """Return the first of `names` that exists, or None."""
        return next((name for name in names if name in self), None)

    def require_names(self, *names: str) -> None:
        """Raise `JetsymError` if one of `names` does not exist."""
        for name in chain.from_iterable(map(expand_name, names)):
            if name not in self:
                raise make_unknown_name_error("branch", name, self.names)

    def __getitem__(self, name: str) -> ak.Array:
        self.require_names(name)
        name = canonicalise_name(name)
        if name not in self._cache:
            self._cache[name] = self._read_column(name) if name in self.names else self._stack_columns(name)
        return self._cache[name]

    def select_entries(self, indices: Array) -> Columns:
        """Return the same columns with only the entries at `indices`."""
        return Columns(self.names, lambda name: ak.to_packed(self[name][indices]), self.get_title)

    def _stack_columns(self, name: str) -> ak.Array:
        """Return the numbered columns of `name` as one padded array. A missing value becomes 0."""
        arrays = [self._read_column(part) for part in expand_name(name)]
        if any(array.ndim != 1 or array.fields for array in arrays):
            raise JetsymError(f"Each of the branches {name} should hold one number per entry.")
        if ak.backend(arrays[0]) == "typetracer":
            ak.typetracer.touch_data(ak.zip(arrays))
            return ak.fill_none(arrays[0], 0)[:, np.newaxis]
        return ak.Array(np.stack([np.ma.filled(ak.to_numpy(array), 0) for array in arrays], axis=1))

    def read_numbers(self, name: str, missing: float = 0) -> FlatColumn:
        """Return the flattened numeric column `name`, with `missing` for missing values."""
        array = self[name]
        if array.fields or (flat := flatten_column(array, missing)).values.dtype.kind not in "biuf":
            raise JetsymError(f"The branch {name} should hold numbers, but holds {array.type.content}.")
        return flat

    def read_aligned(self, name: str, reference: str, counts: list[Array], missing: float = 0) -> Array:
        """Return the flat values of `name`, which must have the list lengths `counts` of the column `reference`."""
        flat = self.read_numbers(name, missing)
        if not flat.has_shape(counts):
            raise JetsymError(
                f"The branch {name} does not have one value for each of {reference}: their lengths differ."
            )
        return flat.values
