"""Link particles to jets through per-jet lists: of particles, padded or not, or of indices into the event's."""

import awkward as ak
import numpy as np

from ...errors import JetsymError
from ..collection import Collection
from ..columns import Array, Columns, compute_offsets, get_parent_indices
from ..particles import Links, Particles
from ..stored import read_particle_weights
from ..sums import sum_lists

_TRUNCATION_LENGTHS = (64, 100, 128, 150, 200, 256)
"""The customary limits of variable-length lists, whose type does not record a limit."""

type JetLists = tuple[Array | None, Array, Array, Array]
"""See `read_jet_lists`."""


class NestedCollection(Collection):
    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        particles = self.read_particles(columns)
        if self.branches.weight and self.puppi is not False:
            particles = particles.scale_momenta(read_particle_weights(columns, self.branches))
        if name := self.branches.particle_index:
            return self._follow_indices(columns, name, particles)
        slot_counts, pt = particles.particle_counts, particles.momenta.pt
        if not pt.all():
            particles = particles.filter_particles(pt != 0)
        has_fixed_length = isinstance(columns[self.branches.momentum[0]].type.content, ak.types.RegularType)
        is_at_limit = has_fixed_length | np.isin(slot_counts, _TRUNCATION_LENGTHS)
        return Links(particles, may_omit_particles=is_at_limit & (particles.particle_counts == slot_counts))

    def _follow_indices(self, columns: Columns, name: str, particles: Particles) -> Links:
        if columns[name].ndim not in (2, 3) or particles.counts is not None:
            raise JetsymError(
                f"Without a jet_index, {name} should hold a list for each jet, of indices into the event's particles."
            )
        return follow_indices(self, particles, read_jet_lists(columns, name))


def follow_indices(collection: Collection, particles: Particles, index_lists: JetLists) -> Links:
    """Give each jet the particles of its event that its list in `index_lists` selects."""
    counts, jet_events, offsets, index = index_lists
    events = np.repeat(jet_events, np.diff(offsets))
    is_past_end = index >= particles.particle_counts[events]
    is_dangling = np.isin(jet_events, events[is_past_end])
    link_indices = np.flatnonzero((index >= 0) & ~is_past_end)
    particle_indices = particles.offsets[events[link_indices]] + index[link_indices].astype(np.int64)
    particles = particles.take(particle_indices, np.searchsorted(link_indices, offsets), counts)
    # One dangling link suggests that its event's other links have shifted, which only closure can rule out.
    has_closure = collection.closure and collection.branches.has_jet_direction
    is_unusable = sum_lists(offsets, is_past_end) if has_closure else is_dangling
    return Links(particles.clear_jets(is_unusable), is_dangling=is_dangling)


def read_jet_lists(columns: Columns, name: str) -> JetLists:
    """Read a branch with one list per jet.

    Return the jet count of each entry, the entry index of each jet, the list offsets and the flat values. The jet
    counts are None if each entry has a single list, as after `ak.firsts`.
    """
    (*outer_counts, list_lengths), values = columns.read_numbers(name, missing=-1)
    counts = outer_counts[0] if outer_counts else None
    return (
        counts,
        np.arange(len(list_lengths)) if counts is None else get_parent_indices(counts),
        compute_offsets(list_lengths),
        values,
    )
