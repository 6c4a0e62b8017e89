"""Link particles to jets without a link table, by repeating CMS's anti-kT clustering with FastJet.

The new jets take the role of a link table's groups, so they are matched to the stored jets and tested in the same way.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import awkward as ak
import numpy as np

from ...errors import require_extra
from ..columns import Array, Columns, compute_offsets, concatenate_ranges, flatten_column, get_parent_indices
from ..particles import Links, Particles
from ..stored import read_particle_weights
from .indexed import IndexedCollection, LinkGroups

_NEUTRINO_IDS = (12, 14, 16)
_USED_IN_VERTEX_FIT = 6  # the lowest such value of pvAssocQuality


@dataclass(frozen=True, kw_only=True)
class ReclusteredCollection(IndexedCollection):
    is_puppi_clustered: bool | None
    """Whether the stored jets were clustered with PUPPI weights, or None if unknown. `puppi` is the user's choice."""
    vertex_branch: str | None = None
    """The particles' `fromPV` or `pvAssocQuality`, for charged-hadron subtraction from jets without PUPPI."""

    @property
    def required_branches(self) -> list[str]:
        branches = self.branches
        selection_branches = [self.vertex_branch, branches.charge] if self.vertex_branch else [branches.pdgId]
        return [*super().required_branches, *filter(None, [branches.mass, *selection_branches])]

    def get_read_settings(self) -> dict[str, Any]:
        return super().get_read_settings() | {"reclustered": True}

    def resolve_puppi(self, columns: Columns) -> Self:
        if self.is_puppi_clustered is not None or not self.branches.weight:
            return self
        pass_counts = {}
        for puppi in (False, True):
            collection = replace(self, is_puppi_clustered=puppi, puppi=puppi, closure=True, is_recalibrated=False)
            pass_counts[puppi] = np.count_nonzero(collection.select_particles(columns).particle_counts)
        if pass_counts[True] == pass_counts[False]:
            return self
        puppi = bool(pass_counts[True] > pass_counts[False])
        return replace(self, is_puppi_clustered=puppi, puppi=puppi if self.puppi is None else self.puppi)

    def validate_puppi(self, columns: Columns) -> None:
        if self.puppi != self.is_puppi_clustered:  # otherwise there is no need to cluster again
            super().validate_puppi(columns)

    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        collection = self.resolve_puppi(columns)
        collection = replace(collection, is_puppi_clustered=bool(collection.is_puppi_clustered))
        return IndexedCollection.link_particles(collection, columns, check_weights=check_weights)

    def _read_groups(self, columns: Columns, particles: Particles) -> LinkGroups:
        if self.is_puppi_clustered and self.branches.weight:
            particles = particles.scale_momenta(read_particle_weights(columns, self.branches))
        jet_counts = columns.read_numbers(self.branches.jet_momentum[0]).counts
        mask = (particles.momenta.pt > 0) & np.isfinite(sum(particles.momenta))
        mask &= ~self._find_excluded_particles(columns, particles)
        if jet_counts:
            mask &= np.repeat(jet_counts[0] > 0, particles.particle_counts)
        particles = particles.filter_particles(mask)
        masses = np.fmax(particles.read_field("mass"), 0) if self.branches.mass else np.zeros(particles.offsets[-1])
        group_counts, particle_counts, indices = _cluster_particles(particles, masses, float(self.radius or 0))
        events = get_parent_indices(group_counts)
        return LinkGroups(
            event=events,
            jet_index=concatenate_ranges(np.zeros_like(group_counts), group_counts),
            offsets=compute_offsets(particle_counts),
            particle_indices=np.flatnonzero(mask)[np.repeat(particles.offsets[events], particle_counts) + indices],
            is_dangling=np.zeros(len(events), bool),
        )

    def _find_excluded_particles(self, columns: Columns, particles: Particles) -> Array:
        """Return a mask of the neutrinos of generator-level jets, or of the charged pileup of CHS jets."""
        branches = self.branches
        if not self.vertex_branch and branches.pdgId:
            return np.isin(abs(particles.read_field("pdgId")), _NEUTRINO_IDS)
        if not self.vertex_branch or self.is_puppi_clustered:
            return np.zeros(particles.offsets[-1], bool)
        values = columns.read_aligned(self.vertex_branch, branches.momentum[0], [particles.particle_counts])
        if self.vertex_branch.endswith("fromPV"):
            return values == 0
        # The vertex itself is not stored, but PUPPI gives no weight to the tracks of pileup vertices.
        is_pileup = (values >= _USED_IN_VERTEX_FIT) & (read_particle_weights(columns, branches) == 0)
        return is_pileup & (particles.read_field("charge") != 0)


def _cluster_particles(particles: Particles, masses: Array, radius: float) -> tuple[Array, Array, Array]:
    """Return each event's jet count, each jet's particle count, and those particles' indices within their event."""
    if not len(masses):
        return np.zeros(len(particles), np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    with require_extra("recluster"):
        import fastjet
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)  # every worker would print it
    pt, eta, phi = (values.astype(np.float64) for values in particles.momenta)
    components = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
    components["E"] = np.hypot(pt * np.cosh(eta), masses)
    events = ak.unflatten(ak.zip(components), particles.particle_counts)
    sequence = fastjet.ClusterSequence(events, fastjet.JetDefinition(fastjet.antikt_algorithm, radius))
    (group_counts, particle_counts), indices = flatten_column(sequence.constituent_index())
    return group_counts, particle_counts, indices
