"""Jets in memory, with the interface that `compute_sample_chunk` uses of a file's `Chunk`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from ..errors import JetsymError, make_unknown_name_error
from ..ntuples.chunk import EVENT_ID_DTYPES
from ..ntuples.columns import get_leaf_paths
from ..ntuples.sums import Momenta, compute_invariant_mass, sum_momenta
from ..observables.adapter import get_layout
from ..observables.particles import extract_columns
from .array_columns import JetAxes
from .branch_inputs import find_jet_columns
from .labels import ARRAY_COLUMNS

_USUAL_COLLECTIONS = ("FatJet", "jet")


@dataclass(frozen=True)
class JetColumns:
    """The per-jet values that expressions can name. Each is flattened once, on first use."""

    axes: JetAxes
    arrays: Mapping[str, Any]
    """The keywords that are arrays, by their name in `ARRAY_COLUMNS`."""
    jets: Any
    events: Any
    trained_collection: str | None
    _columns: dict[str, Any] = field(default_factory=dict)
    _values: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [name for records in (self.jets, self.events) for name in _list_fields(records)]

    @cached_property
    def collection_name(self) -> str:
        """The prefix that names may have or omit."""
        prefixed_names = (name for name in _USUAL_COLLECTIONS if f"{name}_pt" in _list_fields(self.jets))
        return self.trained_collection or next(prefixed_names, _USUAL_COLLECTIONS[0])

    def find_column(self, name: str) -> Any:
        """Return the user's array for `name`, or None. No data is read."""
        if name not in self._columns:  # a lookup visits every field, and NanoEvents has a thousand
            columns = find_jet_columns(self.events, [name], None)
            columns |= find_jet_columns(self.jets, [name], self.collection_name)
            self._columns[name] = self.arrays.get(name, columns.get(name))
        return self._columns[name]

    def read_column(self, name: str, *, allow_rows: bool = False) -> np.ndarray:
        if name not in self._values:
            if (column := self.find_column(name)) is None:
                error = make_unknown_name_error("field", name, self.names, where="jets= or events=")
                raise JetsymError(f"{error} Pass the values themselves, or records that have this field.")
            keyword = next((keyword for keyword, column_name in ARRAY_COLUMNS.items() if column_name == name), name)
            self._values[name] = self.axes.flatten_values(keyword, column, allow_rows=allow_rows)
        return self._values[name]

    @cached_property
    def event_ids(self) -> dict[str, np.ndarray]:
        """Each jet's run, luminosity block and event numbers, omitting those that the records lack."""
        numbers = {role: self.read_column(role) for role in EVENT_ID_DTYPES if self.find_column(role) is not None}
        for role, values in numbers.items():
            if values.dtype.kind not in "iuf" or (values % 1 != 0).any():
                raise JetsymError(f"The field {role} identifies an event, so it must hold integers.")
        return {role: values.astype(EVENT_ID_DTYPES[role]) for role, values in numbers.items()}


@dataclass(frozen=True)
class ArrayChunk:
    """The jets in `jet_slice`. `particles` and `entry_indices` are those of the slice."""

    particles: ak.Array
    entry_indices: np.ndarray
    columns: JetColumns
    jet_slice: slice
    metadata: Mapping[str, Any] = field(default_factory=dict)
    url = "jets= and events="
    """The subject of an error about a missing branch."""

    def __len__(self) -> int:
        return len(self.entry_indices)

    @property
    def branch_names(self) -> Collection[str]:
        return self.columns.names

    @property
    def jet_event_ids(self) -> dict[str, np.ndarray]:
        return {role: numbers[self.jet_slice] for role, numbers in self.columns.event_ids.items()}

    @cached_property
    def kinematics(self) -> dict[str, np.ndarray]:
        """The jets' `pt` and `mass`: those of the jet records, or else computed from the particles."""
        kinematics = self.read_jet_fields(["pt", "mass"])
        if len(kinematics) < 2:
            lists = self.particles.layout.to_ListOffsetArray64(True)
            columns = extract_columns(lists.content[: lists.offsets[-1]], ())
            arguments = np.asarray(lists.offsets), Momenta(columns["pt"], columns["eta"], columns["phi"])
            kinematics = {"pt": sum_momenta(*arguments).pt, "mass": compute_invariant_mass(*arguments)} | kinematics
        return {name: values.astype(np.float32) for name, values in kinematics.items()}

    def find_jet_branch(self, name: str) -> str | None:
        return None if self.columns.find_column(name) is None else name

    def read_per_jet(self, name: str) -> np.ndarray:
        return self.columns.read_column(name)[self.jet_slice]

    def read_jet_fields(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        return {name: self.read_per_jet(name) for name in names if self.find_jet_branch(name)}


def _list_fields(records: Any) -> list[str]:
    if records is None or isinstance(records, Mapping):
        return list(records or ())
    return list(get_leaf_paths(get_layout(records).form))
