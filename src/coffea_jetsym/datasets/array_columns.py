"""Flatten a user's arrays of particles, jets and events to one row per jet."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import awkward as ak
import numpy as np

from ..errors import JetsymError
from ..ntuples.columns import flatten_column, get_parent_indices
from ..observables.adapter import get_layout, is_dask, map_lists
from ..observables.particles import select_input_fields


@dataclass(frozen=True)
class JetAxes:
    """The outer axes of an array of particles: jets, or events and their jets."""

    entry_count: int
    jet_counts: np.ndarray | None
    """The number of jets in each event, or None if there is no event axis."""
    is_present: np.ndarray
    """A mask of the jets that are not None."""

    @classmethod
    def from_jet_indices(cls, jet_indices: Any) -> Self:
        if not isinstance(jet_indices, ak.Array) or jet_indices.ndim > 2:
            raise JetsymError("The particles must have the axes jets × particles, or events × jets × particles.")
        counts, indices = flatten_column(jet_indices, missing=-1)
        return cls(len(jet_indices), counts[0] if counts else None, indices >= 0)

    @property
    def entry_indices(self) -> np.ndarray:
        """Each jet's index along the first axis."""
        indices = np.arange(self.entry_count) if self.jet_counts is None else get_parent_indices(self.jet_counts)
        return indices[self.is_present]

    def flatten_values(self, name: str, values: Any, *, allow_rows: bool = False) -> np.ndarray:
        """Return one number or string per jet or, if `allow_rows`, one row. A value of an event is repeated.

        None becomes NaN or an empty string.
        """
        array = _convert_to_array(name, values)
        unit = "jet" if self.jet_counts is None else "event"
        if len(array) != self.entry_count:
            remedy = "" if self.jet_counts is None else " Nest per-jet values with ak.unflatten."
            raise JetsymError(
                f"{name} has length {len(array):,}, and the particles have {self.entry_count:,} {unit}s. "
                f"Apply the same selection to both.{remedy}"
            )
        if self.jet_counts is not None and array.ndim > 1 and np.array_equal(_count_items(array), self.jet_counts):
            array = ak.flatten(array, axis=1)[self.is_present]
        else:
            array = array[self.entry_indices]
        if "string" in str(array.type) or "bytes" in str(array.type):
            array = ak.fill_none(array, "" if "string" in str(array.type) else b"")
        try:
            counts, column = flatten_column(array, missing=np.nan)
        except TypeError, ValueError:
            raise JetsymError(f"{name} must hold either numbers or strings, not {array.type.content}.") from None
        if not counts:
            return column
        widths = np.unique(counts[0])
        is_regular = len(counts) == 1 and len(widths) <= 1
        if is_regular and self.jet_counts is None and (widths == 1).all():
            return column
        if is_regular and allow_rows and (widths > 1).all():
            return column.reshape(len(array), widths.max(initial=2))
        raise JetsymError(
            f"{name} must have one value for each {unit if unit == 'jet' else 'event or each jet'}, but it has the "
            f"type {ak.type(_convert_to_array(name, values))}. Apply the same selection to it and to the particles."
        )


def flatten_particles(parts: ak.Array, fields: Iterable[str]) -> tuple[ak.contents.ListOffsetArray, JetAxes]:
    """Return one list of particles per jet, with only the momenta and the optional `fields`, and the outer axes."""
    results = []

    def capture_lists(lists: ak.contents.ListOffsetArray) -> ak.contents.Content:
        results.append(lists)
        return ak.contents.NumpyArray(np.arange(len(lists)))

    jet_indices = map_lists(parts, select_input_fields(get_layout(parts), fields), capture_lists)
    return results[0], JetAxes.from_jet_indices(jet_indices)


def split_jets(offsets: np.ndarray, entry_indices: np.ndarray, particle_count: int) -> list[slice]:
    """Return at least one range of jets. Each has about `particle_count` particles, and no event is divided."""
    first_jets = np.searchsorted(offsets, np.arange(particle_count, offsets[-1], particle_count), "right") - 1
    starts = np.unique([0, *np.searchsorted(entry_indices, entry_indices[first_jets])]).tolist()
    return list(map(slice, starts, [*starts[1:], len(entry_indices)], strict=True))


def _count_items(array: ak.Array) -> np.ndarray:
    return np.ma.filled(ak.to_numpy(ak.num(array, axis=1)), 0)


def _convert_to_array(name: str, values: Any) -> ak.Array:
    if is_dask(values):
        raise JetsymError(f"{name} is a dask-awkward array. Call its compute() first, or pass files.")
    try:
        if not isinstance(values, ak.Array | list | tuple):  # such as a pandas column or a tensor
            values = np.asanyarray(values)
            if values.dtype.kind in "OT":  # pandas marks a missing string with NaN
                values = [None if isinstance(item, float) and np.isnan(item) else item for item in values.tolist()]
            else:
                values = values.astype(values.dtype.newbyteorder("="), copy=False)
        array = ak.materialize(ak.Array(values))
    except (TypeError, ValueError) as error:
        raise JetsymError(f"{name} must be an awkward array, a NumPy array or a list.") from error
    if array.fields:
        raise JetsymError(f"{name} must hold values, but it has the fields {', '.join(array.fields)}. Select one.")
    return array
