"""Link particles to jets through ROOT references (a TRefArray) into the event's collections, as in Delphes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...errors import JetsymError
from ..collection import STANDARD_FIELDS, Collection
from ..columns import Array, Columns, canonicalise_name, get_parent_indices
from ..particles import Links, Particles
from ..sums import Momenta, sum_lists
from ..validation import MIN_ENTRY_COUNT, CheckedJets
from .nested import read_jet_lists

_ID_MASK = 0xFFFFFF  # the top byte numbers the process that wrote the object


class ReferenceTarget(NamedTuple):
    """A collection that references may point into."""

    name: str
    fields: Mapping[str, str | int]
    """For each particle field that it provides, a branch name or a constant value."""
    id_per_charge: int | None = None
    """For leptons, whose `pdgId` field is their charge: the factor that gives the PDG id."""

    @property
    def id_branch(self) -> str:
        return f"{self.name}_fUniqueID"


class _TargetMatch(NamedTuple):
    target: ReferenceTarget
    counts: list[Array]
    reference_indices: Array
    particle_indices: Array


def _compute_keys(events: Array, ids: Array) -> Array:
    return events << 32 | (ids.astype(np.int64) & _ID_MASK)


@dataclass(frozen=True, kw_only=True)
class ReferencedCollection(Collection):
    references: str
    targets: tuple[ReferenceTarget, ...]
    """In order of precedence, for an id that occurs in several."""
    provided_fields: tuple[str, ...]
    """The optional fields that the particles have."""
    event_ids: ClassVar[dict[str, str]] = {"event": "Event_Number"}

    @property
    def required_branches(self) -> list[str]:
        branches = self.branches
        momenta = [str(target.fields[field]) for target in self.targets for field in Momenta._fields]
        return [
            *momenta,
            *(target.id_branch for target in self.targets),
            self.references,
            *branches.jet_momentum,
        ]

    @property
    def optional_branches(self) -> dict[str, list[str]]:
        return {
            field: [name for target in self.targets if isinstance(name := target.fields.get(field), str)]
            for field in self.provided_fields
        }

    @property
    def largest_branches(self) -> list[str]:
        return [str(self.targets[0].fields["pt"])]

    def get_read_settings(self) -> dict[str, Any]:
        return super().get_read_settings() | {"branches": {"references": self.references}}

    def add_fields(self, columns: Columns, names: Iterable[str]) -> Self:
        """A field is 0 for the particles of a target that lacks its branch, as for a photon's `D0`."""
        targets, fields = self.targets, self.provided_fields
        for name in (name for name in names if name not in STANDARD_FIELDS and name not in fields):
            prefixes = [f"{target.name}_" for target in targets]
            branches = [
                columns.find_first(prefix + canonicalise_name(name).removeprefix(prefix)) for prefix in prefixes
            ]
            if any(branches):
                pairs = zip(targets, branches, strict=True)
                targets = tuple(
                    target._replace(fields={**target.fields, name: branch or 0}) for target, branch in pairs
                )
                fields = (*fields, name)
        return replace(self, targets=targets, provided_fields=fields)

    def resolve_fields(self, columns: Columns) -> Self:
        used_targets = [match.target for match in self._resolve_references(columns)[2]]
        if not used_targets:
            return self
        provided_fields = tuple(
            field for field in self.provided_fields if all(field in target.fields for target in used_targets)
        )
        # The unused targets are searched last, for rare constituents such as muons.
        unused_targets = (target for target in self.targets if target not in used_targets)
        return replace(self, provided_fields=provided_fields, targets=(*used_targets, *unused_targets))

    def validate_jets(
        self, columns: Columns, jets: CheckedJets, *, check_weights: bool = True, allow_rescaling: bool = False
    ) -> None:
        _, events, _, ids = read_jet_lists(columns, self.references)
        is_present = ~np.isnan(self.get_stored_jets(columns, jets.links.particles.counts).read_momenta().pt)
        if not len(ids) and len(np.unique(events[is_present])) >= MIN_ENTRY_COUNT:
            raise JetsymError(
                f"The branch {self.references} is empty: {self.name} has no particles. Choose other jets."
            )
        super().validate_jets(columns, jets, check_weights=check_weights, allow_rescaling=allow_rescaling)

    def describe_dangling_links(self) -> str:
        return (
            f"For most jets, references in {self.references} dangle: those particles are not in the file (searched: "
            f"{', '.join(target.name for target in self.targets)}). Choose other jets, or have Delphes's TreeWriter "
            "store the collection that these were clustered from."
        )

    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        counts, offsets, matches = self._resolve_references(columns)

        def read_field(field: str) -> Array:
            values = np.zeros(offsets[-1], np.int32 if field == "pdgId" else np.float32)
            for target, counts_by_depth, reference_indices, particle_indices in matches:
                if (branch_or_value := target.fields.get(field)) is None:
                    raise JetsymError(f"Some particles of {self.name} are in {target.name}, which has no {field}.")
                if isinstance(branch_or_value, str):
                    target_values = columns.read_aligned(branch_or_value, target.id_branch, counts_by_depth)
                    values[reference_indices] = target_values[particle_indices]
                else:
                    values[reference_indices] = branch_or_value
                if field == "pdgId" and target.id_per_charge:
                    values[reference_indices] *= target.id_per_charge
            return values

        is_missing = np.ones(offsets[-1], bool)
        for match in matches:
            is_missing[match.reference_indices] = False
        is_dangling = sum_lists(offsets, is_missing)
        particles = Particles(counts, offsets, Momenta(*map(read_field, Momenta._fields)), read_field)
        return Links(particles.clear_jets(is_dangling), is_dangling=is_dangling)

    def _resolve_references(self, columns: Columns) -> tuple[Array | None, Array, list[_TargetMatch]]:
        """Return the jet count of each entry, each jet's offset in the references, and the matches in each target."""
        if columns[self.references].ndim not in (2, 3):
            raise JetsymError(f"The branch {self.references} should hold a list of references for each jet.")
        counts, events, offsets, ids = read_jet_lists(columns, self.references)
        reference_keys = _compute_keys(np.repeat(events, np.diff(offsets)), ids)
        unresolved = np.arange(len(reference_keys))
        matches = []
        for target in self.targets:
            if not len(unresolved):
                break  # the remaining collections are never read
            counts_by_depth, target_ids = columns.read_numbers(target.id_branch)
            if not len(target_ids):
                continue
            keys = _compute_keys(get_parent_indices(counts_by_depth[0]), target_ids)
            order = np.argsort(keys, kind="stable")
            particle_indices = order[np.searchsorted(keys[order], reference_keys[unresolved]).clip(max=len(keys) - 1)]
            is_match = keys[particle_indices] == reference_keys[unresolved]
            if is_match.any():
                matches.append(_TargetMatch(target, counts_by_depth, unresolved[is_match], particle_indices[is_match]))
                unresolved = unresolved[~is_match]
        return counts, offsets, matches
