"""The jets in a range of a file's entries."""

import copy
from collections.abc import Collection as Names
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from ..errors import JetsymError
from .collection import STANDARD_FIELDS, Collection
from .columns import Array, Columns, compute_offsets, flatten_column, get_parent_indices
from .errors import attribute_errors_to
from .particles import Particles
from .sums import Momenta, compute_invariant_mass, sum_momenta

EVENT_ID_DTYPES = {"run": np.uint32, "luminosityBlock": np.uint32, "event": np.uint64}


class Chunk:
    """The jets of entries `start` to `stop`, as a flat sequence. Branches are read, and particles linked, on demand."""

    def __init__(
        self,
        collection: Collection,
        columns: Columns,
        url: str,
        start: int,
        stop: int,
        fields: Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """`fields` are the optional particle fields to read."""
        self.collection, self._columns = collection, collection.extend_columns(columns)
        self.url, self.start, self.stop = url, start, stop
        self._fields = tuple(fields)
        self._jet_mask: Array | None = None
        self.collection = self.collection.add_fields(columns, self._fields)
        self.metadata = metadata or {}
        """That of the file's dataset in its fileset."""

    def __len__(self) -> int:
        return self.stop - self.start if self.jet_counts is None else int(self.jet_counts.sum())

    def with_jet_mask(self, jet_mask: Array) -> Chunk:
        """Return a chunk with the same jets, in which only those that `jet_mask` selects have particles."""
        chunk = copy.copy(self)  # keeps the cached properties that do not depend on the mask
        chunk._jet_mask = None if jet_mask.all() else jet_mask
        for name in ("particles", "_particles"):
            vars(chunk).pop(name, None)
        return chunk

    @cached_property
    def jet_counts(self) -> Array | None:
        """The number of jets in each entry; None if each entry is one jet."""
        if not self.collection.branches.jet_momentum:
            return self._all_particles.counts
        with attribute_errors_to(self.url):
            counts = self._columns.read_numbers(self.collection.branches.jet_momentum[0]).counts
        return counts[0] if counts else None

    @cached_property
    def particles(self) -> ak.Array:
        """One list of particles for each jet."""
        with attribute_errors_to(self.url):
            particles = self._particles
            optional_fields = {
                field: ak.contents.NumpyArray(particles.read_field(field))
                for field in self.collection.select_optional_fields(self._fields)
            }
        if self.start == self.stop:  # a file without entries may lack any branch
            stored_fields = (field for field in self._fields if field not in STANDARD_FIELDS)
            optional_fields |= dict.fromkeys(stored_fields, ak.contents.NumpyArray(np.empty(0, int)))
        return ak.Array(particles.build_layout(optional_fields, self.collection.radius))

    @cached_property
    def _all_particles(self) -> Particles:
        return self._link_particles(self._columns)

    @cached_property
    def _particles(self) -> Particles:
        """Only entries with a selected jet are linked. All their jets are, since matching is per entry."""
        if self._jet_mask is None:
            return self._all_particles
        particle_counts = np.zeros(len(self), np.int64)
        if not self._jet_mask.any():
            empty = np.empty(0, np.float32)
            return Particles(self.jet_counts, compute_offsets(particle_counts), Momenta(*[empty] * 3), lambda _: empty)
        if not self.collection.branches.jet_momentum:  # counting the jets has linked them all
            return self._all_particles.clear_jets(~self._jet_mask)
        entry_indices = self.entry_indices - self.start
        is_entry_selected = np.zeros(self.stop - self.start, bool)
        is_entry_selected[entry_indices[self._jet_mask]] = True
        is_linked = is_entry_selected[entry_indices]
        particles = self._link_particles(self._columns.select_entries(np.flatnonzero(is_entry_selected)))
        particles = particles.clear_jets(~self._jet_mask[is_linked])
        particle_counts[is_linked] = particles.particle_counts
        return replace(particles, counts=self.jet_counts, offsets=compute_offsets(particle_counts))

    def _link_particles(self, columns: Columns) -> Particles:
        with attribute_errors_to(self.url):
            particles = self.collection.select_particles(columns)
            if names := self.collection.branches.jet_momentum:  # raises unless there is one stored jet per linked jet
                self.collection.get_stored_jets(columns, particles.counts).read_branch(names[0])
        return particles

    @property
    def branch_names(self) -> Names[str]:
        return self._columns.names

    @cached_property
    def entry_indices(self) -> Array:
        """The entry number of each jet in the file."""
        return self.start + (np.arange(len(self)) if self.jet_counts is None else get_parent_indices(self.jet_counts))

    @cached_property
    def stored_kinematics(self) -> dict[str, Array]:
        with attribute_errors_to(self.url):
            return self.collection.get_stored_jets(self._columns, self.jet_counts).read_kinematics()

    @cached_property
    def kinematics(self) -> dict[str, Array]:
        """The jets' `pt`, `eta`, `phi` and `mass`: as stored, or else computed from their particles."""
        kinematics = dict(self.stored_kinematics)
        if "eta" not in kinematics:
            kinematics = sum_momenta(self._all_particles.offsets, self._all_particles.momenta)._asdict() | kinematics
        if "mass" not in kinematics:
            kinematics["mass"] = compute_invariant_mass(self._all_particles.offsets, self._all_particles.momenta)
        return {name: values.astype(np.float32, copy=False) for name, values in kinematics.items()}

    @cached_property
    def event_ids(self) -> dict[str, Array]:
        """Those of `run`, `luminosityBlock` and `event` that the file has, with one value per entry."""
        branch_names = {role: name for role, name in self.collection.event_ids.items() if name in self._columns}
        return {role: self.read_per_entry(name).astype(EVENT_ID_DTYPES[role]) for role, name in branch_names.items()}

    @property
    def jet_event_ids(self) -> dict[str, Array]:
        """`event_ids` with one value per jet."""
        return {role: numbers[self.entry_indices - self.start] for role, numbers in self.event_ids.items()}

    def read_per_entry(self, name: str) -> Array:
        """Return one number per entry. Accepts Delphes's lists of length 1 and ATLAS's weight vectors."""
        with attribute_errors_to(self.url):
            counts, values = self._columns.read_numbers(name, missing=np.nan)
            if name in self.collection.weight_vectors and len(counts) == 1 and counts[0].all():
                return values[compute_offsets(counts[0])[:-1]]
            if not all((lengths == 1).all() for lengths in counts):
                raise JetsymError(f"The branch {name} should hold one number per entry, but holds lists.")
        return values

    def read_event_weights(self) -> Array:
        """Return the weight of each entry. Without a weight branch, every weight is 1."""
        name = self.collection.event_weight
        return self.read_per_entry(name).astype(np.float64) if name else np.ones(self.stop - self.start)

    def read_jet_fields(self, names: Iterable[str]) -> dict[str, Array]:
        """Return `read_per_jet` of those of `names` that the file has. A file without entries has them all."""
        if self.start == self.stop:
            return dict.fromkeys(names, np.empty(0, int))
        return {name: self.read_per_jet(name) for name in names if self.find_jet_branch(name)}

    def find_jet_branch(self, name: str) -> str | None:
        """Return the branch that `name` denotes, with or without the collection's prefix, or None."""
        return self._columns.find_first(name, f"{self.collection.name}_{name}")

    def read_per_jet(self, name: str) -> Array:
        """Return a jet or event branch with one value, or one row of values, per jet.

        `name` may omit the collection's prefix: `pt` matches `FatJet_pt`.
        """
        prefix = self.collection.name
        with attribute_errors_to(self.url):
            name = self.find_jet_branch(name) or name
            counts, values = flatten_column(self._columns[name], missing=np.nan)
            is_jet_branch = (
                self.jet_counts is not None and len(counts) > 0 and np.array_equal(counts[0], self.jet_counts)
            )
            inner_counts = counts[1:] if is_jet_branch else counts
            if len(inner_counts) > 1 or (inner_counts and len(np.unique(inner_counts[0])) > 1):
                raise JetsymError(f"The branch {name} has neither one value per event nor one per jet of {prefix}.")
        if inner_counts and len(inner_counts[0]) and inner_counts[0][0] != 1:
            values = values.reshape(len(inner_counts[0]), -1)
        return values if is_jet_branch or self.jet_counts is None else np.repeat(values, self.jet_counts, axis=0)
