"""Link particles to jets through each jet's range in the event's list of particle indices, as in EDM4hep."""

from dataclasses import dataclass

import numpy as np

from ...errors import JetsymError
from ..collection import Collection
from ..columns import Columns, compute_offsets, concatenate_ranges, get_parent_indices
from ..particles import Links
from .nested import follow_indices


@dataclass(frozen=True, kw_only=True)
class RangedCollection(Collection):
    """A jet's particles are `particle_index[start:stop]`."""

    start_branch: str
    stop_branch: str

    @property
    def required_branches(self) -> list[str]:
        return [*super().required_branches, self.start_branch, self.stop_branch]

    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        index_name = str(self.branches.particle_index)
        jet_counts, starts = columns.read_numbers(self.start_branch)
        index_counts, indices = columns.read_numbers(index_name, missing=-1)
        if len(jet_counts) > 1 or len(index_counts) != 1:
            raise JetsymError(f"The branches {self.start_branch} and {index_name} should hold one list per event.")
        starts = starts.astype(np.int64)
        stops = columns.read_aligned(self.stop_branch, self.start_branch, jet_counts).astype(np.int64)
        counts = jet_counts[0] if jet_counts else None  # None after `ak.firsts`
        events = np.arange(len(starts)) if counts is None else get_parent_indices(counts)
        # An invalid range becomes one dangling link.
        is_valid = (starts >= 0) & (starts <= stops) & (stops <= index_counts[0][events])
        starts, lengths = compute_offsets(index_counts[0])[events] + starts, np.where(is_valid, stops - starts, 1)
        indices = np.append(indices.astype(np.int64), np.iinfo(np.int64).max)
        indices = indices[concatenate_ranges(np.where(is_valid, starts, len(indices) - 1), lengths)]
        return follow_indices(self, self.read_particles(columns), (counts, events, compute_offsets(lengths), indices))
