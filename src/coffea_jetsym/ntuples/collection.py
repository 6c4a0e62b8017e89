"""The base class of jet collections: which branches to read, and the order of linking and validation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import JetsymError
from .branches import Branches
from .closure import Closure, find_count_failures
from .columns import Array, Columns, canonicalise_name, expand_name, find_common_prefix, flatten_column
from .particles import Links, Particles
from .stored import StoredJets, read_stored_particles
from .sums import Momenta, Sums, compute_mass_from_energy, compute_sums, sum_lists
from .validation import MAX_PT_GEV, CheckedJets, validate_closure, validate_particles

STANDARD_FIELDS = ("pt", "eta", "phi", "mass", "charge", "pdgId")


@dataclass(frozen=True, kw_only=True)
class Collection(ABC):
    """A jet collection. Subclasses implement `link_particles`."""

    name: str
    layout: str
    branches: Branches
    radius: float | None = None
    allows_other_radius: bool = False
    """`radius` is only a default, because the layout does not determine how the jets were clustered."""
    puppi: bool | None = None
    """Whether `branches.weight` applies. If None, `resolve_puppi` determines it from the data."""
    is_preweighted: bool = False
    """The stored particles have their PUPPI weights applied already."""
    closure: bool = True
    is_exact_sum: bool = False
    """The raw jets are the plain sum of their particles, as in CMS."""
    is_recalibrated: bool = False
    """The jets' pT and mass may each have been rescaled since they were clustered."""
    count_branch: str | None = None
    """The branch with the particle count of each jet."""
    event_weight: str | None = None
    default_event_weights: tuple[str, ...] = ()
    """Without an `event_weight`, `resolve_from_data` selects the first of these with one number per entry."""
    stored_fields: tuple[tuple[str, str], ...] = ()
    """The further particle fields from `add_fields`, each with its branch."""
    event_ids: ClassVar[dict[str, str]] = {name: name for name in ("run", "luminosityBlock", "event")}
    weight_vectors: ClassVar[tuple[str, ...]] = ()
    """Branches with several weights per entry, of which the first is nominal."""

    @abstractmethod
    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        """Assign particles to jets. Without `check_weights`, each sum uses the PUPPI setting that fits its jet."""

    def extend_columns(self, columns: Columns) -> Columns:
        """Return `columns` with any that the layout derives from them."""
        return columns

    def add_fields(self, columns: Columns, names: Iterable[str]) -> Self:
        """Return the collection with those of the per-particle branches `names` that exist as further fields.

        A name may omit the prefix of the particles' branches. Names in `STANDARD_FIELDS` are ignored.
        """
        branches = {name: self.find_particle_branch(columns, name) for name in names if name not in STANDARD_FIELDS}
        return replace(self, stored_fields=tuple((name, branch) for name, branch in branches.items() if branch))

    def find_particle_branch(self, columns: Columns, name: str) -> str | None:
        return columns.find_first(self.particle_prefix + name, name)

    @property
    def particle_prefix(self) -> str:
        """The start of the names of the particles' branches. EDM4hep's momenta are one level below it."""
        return find_common_prefix(self.branches.momentum).removesuffix("momentum_")

    def resolve_fields(self, columns: Columns) -> Self:
        """Return the collection with only the optional particle fields that these entries can supply."""
        return self

    def resolve_puppi(self, columns: Columns) -> Self:
        """If `puppi` is None, return the collection with the setting that these entries indicate, if any."""
        return self

    def resolve_from_data(self, columns: Columns) -> Self:
        """Determine the per-file settings from these entries. Raise `JetsymError` for a file-level error."""
        collection = self.resolve_fields(columns).resolve_puppi(columns)
        jets = collection.check_jets(columns)
        if jets.has_recalibrated_masses():
            collection = replace(collection, is_recalibrated=True)
            jets = collection.check_jets(columns)
        collection.validate_jets(columns, jets)
        return replace(collection, event_weight=self.event_weight or self._find_event_weight(columns))

    @property
    def compares_mass(self) -> bool:
        """Whether the closure test includes the jet mass."""
        return (
            self.closure
            and self.is_exact_sum
            and self.branches.jet_mass is not None
            and "mass" in self.optional_branches
        )

    @property
    def required_branches(self) -> list[str]:
        """The branches that `select_particles` may read."""
        branches = self.branches
        other_branches = [
            branches.weight,
            *branches.jet_momentum,
            branches.jet_raw_factor,
            branches.jet_index,
            branches.particle_index,
        ]
        other_branches += [self.count_branch] if self.closure else []
        other_branches += [branches.jet_mass, *self.optional_branches["mass"]] if self.compares_mass else []
        return [*branches.momentum, *filter(None, other_branches)]

    @property
    def optional_branches(self) -> dict[str, list[str]]:
        """The branches of each particle field other than `pt`, `eta` and `phi`."""
        branches = self.branches
        branch_names = {"mass": branches.mass or branches.energy, "charge": branches.charge, "pdgId": branches.pdgId}
        return {field: [name] for field, name in (*branch_names.items(), *self.stored_fields) if name}

    @property
    def fields(self) -> tuple[str, ...]:
        return ("pt", "eta", "phi", *self.optional_branches)

    @property
    def largest_branches(self) -> list[str]:
        """The branches that account for most of the bytes read."""
        return [canonicalise_name(expand_name(name)[0]) for name in self.branches.momentum]

    @property
    def stacked_branch_count(self) -> int:
        """The number of numbered branches, such as `PX_0` to `PX_199`, that each of `largest_branches` stands for."""
        return len(expand_name(self.branches.momentum[0]))

    def select_optional_fields(self, fields: Iterable[str]) -> list[str]:
        """Return the available optional fields that are needed to provide `fields`."""
        requested_fields = set(fields)
        if "charge" in requested_fields and "charge" not in self.optional_branches:
            requested_fields.add("pdgId")
        return [field for field in self.optional_branches if field in requested_fields]

    def list_branches(self, columns: Columns, fields: Iterable[str]) -> list[str]:
        """Return every branch that a run with the particle `fields` may read."""
        branches = self.branches
        particle_branches = [
            name for field in self.select_optional_fields(fields) for name in self.optional_branches[field]
        ]
        other_branches = [
            branches.jet_mass or branches.jet_energy,
            self.event_weight,
            *self.default_event_weights,
            *self.event_ids.values(),
        ]
        return [
            *self.required_branches,
            *particle_branches,
            *(name for name in other_branches if name and name in columns),
        ]

    def get_read_settings(self) -> dict[str, Any]:
        """Return the settings that determine which particles are read, as JSON values."""
        return {
            "jets": self.name,
            "radius": self.radius,
            "puppi": self.is_preweighted or (self.branches.weight is not None and self.puppi),
            "closure": self.closure,
            "event_weight": self.event_weight,
            "branches": {role: str(name) for role, name in self.branches.model_dump(exclude_none=True).items()},
        }

    def apply_puppi_option(self, puppi: bool | None) -> Self:
        """Return the collection with the user's `puppi` option applied."""
        if puppi is None:
            return self
        if self.branches.weight:
            return replace(self, puppi=puppi)
        if puppi != self.is_preweighted:
            reason = "are stored with their PUPPI weights applied" if self.is_preweighted else "have no PUPPI weights"
            raise JetsymError(f"The particles of {self.name} {reason}. Leave the puppi option out.")
        return self

    def select_particles(self, columns: Columns) -> Particles:
        """Return each jet's particles, and none for a jet that fails a check."""
        return self.check_jets(columns).select_particles()

    def check_jets(self, columns: Columns, *, check_weights: bool = True) -> CheckedJets:
        """Link and test every jet. A jet's result depends only on its entry."""
        links = self.link_particles(columns, check_weights=check_weights)
        particles, pt = links.particles, links.particles.momenta.pt
        with np.errstate(all="ignore"):
            scalar_pt = sum_lists(particles.offsets, np.where(pt < 0, np.nan, pt))
        has_wrong_unit = scalar_pt > (MAX_PT_GEV if self.branches.unit is None else np.inf)
        closure = self.compare_with_jets(columns, links) if self.closure else None
        fails_closure = np.zeros(len(particles), bool)
        if closure is not None and self.is_exact_sum and self.branches.has_jet_direction:
            fails_closure |= closure.find_exact_failures(is_recalibrated=self.is_recalibrated)
        elif closure is not None:
            fails_closure |= closure.find_loose_failures(self.radius)
        if self.closure and self.count_branch:
            stored_counts = self.get_stored_jets(columns, particles.counts).read_branch(self.count_branch)
            fails_closure |= find_count_failures(links, stored_counts, is_exact=self.is_exact_sum)
        return CheckedJets(links, scalar_pt, has_wrong_unit, closure, fails_closure)

    def validate_jets(
        self, columns: Columns, jets: CheckedJets, *, check_weights: bool = True, allow_rescaling: bool = False
    ) -> None:
        """Raise `JetsymError` if most `jets` share an error. `allow_rescaling` accepts any jet energy scale."""
        if jets.is_widespread(np.broadcast_to(jets.links.is_dangling, jets.scalar_pt.shape)):
            raise JetsymError(self.describe_dangling_links())
        validate_particles(jets, self.name)
        if self.closure:
            if check_weights:
                self.validate_puppi(columns)
            validate_closure(jets, self.name, allow_rescaling=allow_rescaling)

    def validate_puppi(self, columns: Columns) -> None:  # noqa: B027
        """Raise `JetsymError` if the jets were clustered with the opposite PUPPI setting."""

    def describe_dangling_links(self) -> str:
        return (
            f"In most events, references in {self.branches.particle_index} point past the end of the event's "
            "particles. The particles were filtered after the links were made, or the file is damaged."
        )

    def compare_with_jets(self, columns: Columns, links: Links) -> Closure | None:
        """Pair the sums of the linked particles with the stored jets. Return None if no jet pT is stored."""
        if not self.branches.jet_momentum:
            return None
        jets = self.get_stored_jets(columns, links.particles.counts)
        sums = links.sums or self.sum_particles(links.particles)
        return Closure(sums, jets.read_raw_momenta(), jets.read_raw_masses() if self.compares_mass else None)

    def sum_particles(self, particles: Particles) -> Sums:
        """Return each jet's four-momentum sum. Particle masses are read only if `compares_mass`."""
        masses = particles.read_field("mass") if self.compares_mass else None
        return compute_sums(particles.offsets, particles.momenta, masses)

    def get_stored_jets(self, columns: Columns, counts: Array | None) -> StoredJets:
        """Return the jet branches in `columns`, whose entries have `counts` jets."""
        return StoredJets(self.name, self.branches, columns, counts)

    def read_particles(self, columns: Columns) -> Particles:
        """Return the unweighted particles, in the lists that they are stored in."""
        return read_stored_particles(columns, self.branches, self.optional_branches, self._derive_field)

    def _derive_field(self, field: str, values: list[Array], momenta: Momenta) -> Array:
        """Compute the optional `field` from the `values` of its branches."""
        if field == "mass" and not self.branches.mass:
            return compute_mass_from_energy(values[0], momenta.pt, momenta.eta).astype(momenta.pt.dtype)
        return values[0]

    def _find_event_weight(self, columns: Columns) -> str | None:
        for name in self.default_event_weights:
            if name in columns and not columns[name].fields:
                counts, values = flatten_column(columns[name])
                is_scalar = name in self.weight_vectors or all((lengths == 1).all() for lengths in counts)
                if is_scalar and values.dtype.kind in "biuf":
                    return name
        return None
