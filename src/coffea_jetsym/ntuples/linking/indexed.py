"""Link particles to jets through a table of (jet, particle) indices.

The table's jet indices refer to the jets as they were when it was made, and skims and users filter and re-sort the
jets without it. The indices therefore only group the links: a jet takes the group whose sum has its direction.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ...errors import JetsymError
from ..closure import OTHER_JET_DELTA_R, SAME_JET_DELTA_R
from ..collection import Collection
from ..columns import (
    Array,
    Columns,
    canonicalise_name,
    compute_offsets,
    concatenate_ranges,
    find_common_prefix,
    get_parent_indices,
)
from ..particles import Links, Particles
from ..stored import read_particle_weights
from ..sums import Momenta, Sums, sum_lists
from ..validation import MIN_ENTRY_COUNT

_ROUNDING_DELTA_R = 5e-4  # NanoAOD's angles keep 12 bits
_PT_RESIDUAL_WEIGHT = 0.001  # small, so that the pT decides only where the directions do not
_SAME_PT_TOLERANCE = 0.02


class LinkGroups(NamedTuple):
    """The links of each jet in the table, sorted by event and jet index."""

    event: Array
    jet_index: Array
    offsets: Array
    particle_indices: Array
    """Indices into the particles of all events."""
    is_dangling: Array
    """The group has a link past the end of its event's particles."""
    link_indices: Array | None = None
    """Each particle's row in the link table of all events."""


class _GroupMatch(NamedTuple):
    """Each jet's group and the ΔR to its sum; −1 and NaN for a jet without one."""

    group: Array
    delta_r: Array
    sums: Sums
    """The sum of each group."""


class _LinkTable(NamedTuple):
    """A chunk's jets, links and unweighted particles."""

    counts: Array | None
    events: Array
    jets: Momenta
    groups: LinkGroups
    particles: Particles


class IndexedCollection(Collection):
    def find_particle_branch(self, columns: Columns, name: str) -> str | None:
        """Search the particles' branches, and then those of the link table."""
        prefixes = tuple(filter(None, (self.particle_prefix, self._link_prefix)))
        # In CMS's layouts, any other full name is a branch of another table.
        is_full_name = self.layout == "named branches" or canonicalise_name(name).startswith(prefixes)
        return columns.find_first(*(prefix + name for prefix in prefixes), *[name] * is_full_name)

    @property
    def _link_prefix(self) -> str:
        """The prefix of the link table's branches, or an empty string if it has none that the particles lack."""
        names = self.branches.jet_index, self.branches.particle_index
        prefix = find_common_prefix(map(str, names)) if all(names) else ""
        return "" if self.particle_prefix.startswith(prefix) else prefix

    def resolve_puppi(self, columns: Columns) -> Self:
        if self.puppi is not None or not self.branches.weight:
            return self
        table = self._read_table(columns)
        matches = self._match_for_puppi_settings(columns, table, (False, True))
        residuals, _ = _compute_residuals(table, matches, pt_weight=_PT_RESIDUAL_WEIGHT)
        return self if residuals[True] == residuals[False] else replace(self, puppi=residuals[True] < residuals[False])

    def validate_puppi(self, columns: Columns) -> None:
        if self.puppi is None or not self.branches.weight:
            return
        table = self._read_table(columns)
        matches = self._match_for_puppi_settings(columns, table, (False, True))
        residuals, entry_count = _compute_residuals(table, matches, pt_weight=0)
        residual, opposite_residual = residuals[self.puppi], residuals[not self.puppi]
        if entry_count >= MIN_ENTRY_COUNT and residual > max(3 * opposite_residual, _ROUNDING_DELTA_R):
            preposition, flag = ("without", "--no-puppi") if self.puppi else ("with", "--puppi")
            raise JetsymError(
                f"The weights are wrong for {self.name}: its particles add up to its jets {preposition} "
                f"{self.branches.weight} (to ΔR = {opposite_residual:.1g}, against {residual:.1g}). "
                f"Use {flag} (puppi={not self.puppi})."
            )

    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        table = self._read_table(columns)
        groups = table.groups
        is_weighted = bool(self.branches.weight and self.resolve_puppi(columns).puppi)
        tries_both_settings = bool(self.branches.weight) and not (check_weights and self.closure)
        puppi_settings = (False, True) if tries_both_settings else (is_weighted,)
        match, *other_matches = self._match_for_puppi_settings(columns, table, puppi_settings).values()
        group, sums = match.group, match.sums.take(match.group)
        for other in other_matches:
            is_closer = (other.delta_r < match.delta_r) | (match.group < 0)
            group = np.where(is_closer, other.group, group)
            sums = Sums(*np.where(is_closer, other.sums.take(other.group), sums))

        is_stale = _find_stale_jets(table, group, match.sums)
        is_dangling = np.isin(table.events, groups.event[groups.is_dangling])
        # One dangling link suggests that its event's other links have shifted, which only closure can rule out.
        is_unusable = np.append(groups.is_dangling, False)[group] if self.closure else is_dangling
        group = np.where(is_unusable, -1, group)
        particle_counts = np.append(np.diff(groups.offsets), 0)[group]
        rows = concatenate_ranges(groups.offsets[group], particle_counts)
        particle_indices = groups.particle_indices[rows]
        offsets = compute_offsets(particle_counts)
        particles = table.particles.take(particle_indices, offsets, table.counts)
        if self._link_prefix and groups.link_indices is not None:
            particles = self._add_link_fields(columns, particles, groups.link_indices[rows])
        omits_zero_weights: Array | bool = False
        if self.branches.weight and (is_weighted or tries_both_settings):
            weights = read_particle_weights(columns, self.branches)[particle_indices]
            particles = particles.scale_momenta(weights) if is_weighted else particles
            omits_zero_weights = ~sum_lists(offsets, weights == 0)
        return Links(particles, sums, is_dangling, is_stale, omits_zero_weights)

    def _add_link_fields(self, columns: Columns, particles: Particles, link_indices: Array) -> Particles:
        """Return `particles` with a `read_field` that also reads the branches of the link table."""
        branches, reference = dict(self.stored_fields), str(self.branches.jet_index)

        def read_field(field: str) -> Array:
            if not canonicalise_name(branches.get(field, "")).startswith(self._link_prefix):
                return particles.read_field(field)
            counts = columns.read_numbers(reference).counts
            return columns.read_aligned(branches[field], reference, counts)[link_indices]

        return replace(particles, read_field=read_field)

    def _match_for_puppi_settings(
        self, columns: Columns, table: _LinkTable, puppi_settings: tuple[bool, ...]
    ) -> dict[bool, _GroupMatch]:
        """Match the jets to the groups for each PUPPI setting in `puppi_settings`."""
        particle_indices = table.groups.particle_indices
        grouped_particles = table.particles.take(particle_indices, table.groups.offsets, None)
        max_delta_r = min(OTHER_JET_DELTA_R, 0.75 * (self.radius or np.inf))
        matches = {}
        for is_weighted in puppi_settings:
            particles = grouped_particles
            if is_weighted:
                particles = particles.scale_momenta(read_particle_weights(columns, self.branches)[particle_indices])
            matches[is_weighted] = _match_groups(table, self.sum_particles(particles), max_delta_r)
        return matches

    def _read_table(self, columns: Columns) -> _LinkTable:
        branches = self.branches
        particles = self.read_particles(columns)
        jet_counts = columns.read_numbers(branches.jet_momentum[0]).counts
        if len(jet_counts) > 1 or particles.counts is not None:
            raise JetsymError(
                f"With an index table, {branches.jet_momentum[0]} and {branches.momentum[0]} should hold one list per "
                "event."
            )
        counts = jet_counts[0] if jet_counts else None  # None after `ak.firsts`
        events = np.arange(len(particles)) if counts is None else get_parent_indices(counts)
        groups = self._read_groups(columns, particles)
        return _LinkTable(counts, events, self.get_stored_jets(columns, counts).read_raw_momenta(), groups, particles)

    def _read_groups(self, columns: Columns, particles: Particles) -> LinkGroups:
        branches = self.branches
        name = str(branches.jet_index)
        if branches.particle_index:
            counts, jet_index = columns.read_numbers(name, missing=-1)
            if len(counts) != 1:
                raise JetsymError(f"The branch {name} should hold one list per event.")
            index = columns.read_aligned(branches.particle_index, name, counts, missing=-1)
        else:  # each particle stores its jet index
            counts = [particles.particle_counts]
            jet_index = columns.read_aligned(name, branches.momentum[0], counts, missing=-1)
            index = concatenate_ranges(np.zeros_like(counts[0]), counts[0])
        is_linked = (jet_index >= 0) & (index >= 0)
        events, index = get_parent_indices(counts[0])[is_linked], index[is_linked].astype(np.int64)
        keys = events << 32 | jet_index[is_linked].astype(np.int64)
        is_valid = index < particles.particle_counts[events]
        dangling_keys = keys[~is_valid]
        keys, particle_indices = keys[is_valid], (particles.offsets[events] + index)[is_valid]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        group_keys = np.union1d(keys[np.diff(keys, prepend=-1) != 0], dangling_keys)
        offsets = np.append(np.searchsorted(keys, group_keys), len(keys))
        is_dangling = np.isin(group_keys, dangling_keys)
        link_indices = np.flatnonzero(is_linked)[is_valid][order] if self.stored_fields else None
        return LinkGroups(
            group_keys >> 32, group_keys & 0xFFFFFFFF, offsets, particle_indices[order], is_dangling, link_indices
        )


def _match_groups(table: _LinkTable, sums: Sums, max_delta_r: float) -> _GroupMatch:
    """Match each jet to the nearest group of its event within `max_delta_r`, unless another jet is nearer to it."""
    first_group = np.searchsorted(table.groups.event, table.events)
    pair_counts = np.searchsorted(table.groups.event, table.events, side="right") - first_group
    jet, group = get_parent_indices(pair_counts), concatenate_ranges(first_group, pair_counts)
    delta_r = table.jets.take(jet).compute_delta_r(sums.momenta.take(group))
    is_near = delta_r < max_delta_r
    jet, group, delta_r = jet[is_near], group[is_near], delta_r[is_near]
    jet_delta_r, group_delta_r = np.full(len(table.events), np.nan), np.full(len(sums.pt), np.nan)
    np.fmin.at(jet_delta_r, jet, delta_r)
    np.fmin.at(group_delta_r, group, delta_r)
    # Copies of one jet, such as its variations, may differ by rounding and still share a group.
    is_match = (delta_r == jet_delta_r[jet]) & (delta_r <= group_delta_r[group] + _ROUNDING_DELTA_R)
    matched_group = np.full(len(table.events), -1)
    matched_group[jet[is_match]] = group[is_match]
    return _GroupMatch(matched_group, np.where(matched_group < 0, np.nan, jet_delta_r), sums)


def _compute_residuals(
    table: _LinkTable, matches: dict[bool, _GroupMatch], pt_weight: float
) -> tuple[dict[bool, float], int]:
    """Return the jets' mean distance from their sums for each PUPPI setting, and the number of entries used.

    The distance is the ΔR, which energy corrections do not change, plus `pt_weight` times |log(pT ratio)|.
    """
    is_linked = np.logical_or.reduce([match.delta_r < SAME_JET_DELTA_R for match in matches.values()])
    residuals = {}
    for is_weighted, match in matches.items():
        with np.errstate(all="ignore"):
            pt_residual = np.fmin(abs(np.log(match.sums.take(match.group).pt / table.jets.pt)), 1)
        residual = np.fmin(match.delta_r + pt_weight * pt_residual, SAME_JET_DELTA_R)
        residuals[is_weighted] = float(residual[is_linked].sum() / max(is_linked.sum(), 1))
    return residuals, len(np.unique(table.events[is_linked]))


def _find_stale_jets(table: _LinkTable, matched_group: Array, sums: Sums) -> Array:
    """Return a mask of the unmatched jets whose index has an unmatched group with their pT, or too wide for a jet.

    Any other unmatched group may belong to a jet that was filtered out, and is no evidence of an error.
    """
    groups = table.groups
    jet = np.searchsorted(table.events, groups.event) + groups.jet_index
    is_present = jet < np.searchsorted(table.events, groups.event, side="right")
    group = np.setdiff1d(np.flatnonzero(is_present), matched_group)
    jet, pt = jet[group], sums.pt[group]
    is_stale = np.zeros(len(table.events), bool)
    is_stale[jet] = (abs(table.jets.pt[jet] - pt) < _SAME_PT_TOLERANCE * pt) | (sums.mass[group] > pt)
    return is_stale & (matched_group < 0)
