"""Read the momenta of jets and particles from their branches, and convert them to (pT, η, φ) in GeV."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import JetsymError
from .branches import Branches
from .columns import Array, Columns, compute_offsets
from .particles import Particles
from .sums import Momenta, compute_mass_from_energy

_GEV_PER_MEV = 0.001


@dataclass(frozen=True)
class StoredJets:
    """The jet branches of one collection in a range of entries."""

    name: str
    branches: Branches
    columns: Columns
    counts: Array | None
    """The number of jets in each entry; None if each entry is one jet."""

    def read_branch(self, name: str) -> Array:
        """Return the branch `name` as one float per jet, with NaN for a missing value."""
        counts = [] if self.counts is None else [self.counts]
        return _convert_to_float(self.columns.read_aligned(name, f"the jets of {self.name}", counts, np.nan))

    def read_momenta(self) -> Momenta:
        """Return the jets' momenta. η and φ are NaN if they are not stored."""
        if self.branches.jet_px:
            return _convert_to_polar(*map(self._read_in_gev, self.branches.jet_momentum))
        pt = self._read_in_gev(str(self.branches.jet_pt))
        direction = (self.branches.jet_eta, self.branches.jet_phi)
        return Momenta(pt, *(self.read_branch(name) if name else np.full_like(pt, np.nan) for name in direction))

    def read_raw_momenta(self) -> Momenta:
        """Return the jets' momenta without their energy correction."""
        momenta = self.read_momenta()
        return momenta._replace(pt=momenta.pt * self._read_raw_scale())

    def read_raw_masses(self) -> Array:
        """Return the jets' masses without their energy correction."""
        return self._read_in_gev(str(self.branches.jet_mass)) * self._read_raw_scale()

    def read_kinematics(self) -> dict[str, Array]:
        """Return those of `pt`, `eta`, `phi` and `mass` that the branches determine."""
        branches = self.branches
        if not branches.jet_momentum:
            return {}
        momenta = self.read_momenta()
        kinematics = momenta._asdict() if branches.has_jet_direction else {"pt": momenta.pt}
        if branches.jet_mass:
            kinematics["mass"] = self._read_in_gev(branches.jet_mass)
        elif branches.jet_energy and branches.has_jet_direction:
            energy = self._read_in_gev(branches.jet_energy)
            kinematics["mass"] = compute_mass_from_energy(energy, momenta.pt, momenta.eta)
        return kinematics

    def _read_in_gev(self, name: str) -> Array:
        unit = self.branches.jet_unit or self.branches.unit
        return self.read_branch(name) * (_GEV_PER_MEV if unit == "MeV" else 1.0)

    def _read_raw_scale(self) -> Array | float:
        name = self.branches.jet_raw_factor
        return 1 - self.read_branch(name) if name else 1.0


def read_stored_particles(
    columns: Columns,
    branches: Branches,
    optional_branches: Mapping[str, list[str]],
    derive_field: Callable[[str, list[Array], Momenta], Array],
) -> Particles:
    """Return the unweighted particles, in the lists that they are stored in.

    An optional field is read on first use: `derive_field` computes it from the values of its `optional_branches`.
    """
    first_name, *other_names = branches.momentum
    counts, first_values = columns.read_numbers(first_name)
    if len(counts) not in (1, 2):
        raise JetsymError(
            f"The branch {first_name} should hold a list of particles, or one for each jet, in each entry, "
            f"but holds {columns[first_name].type.content}."
        )
    other_values = (columns.read_aligned(name, first_name, counts) for name in other_names)
    momenta = Momenta(*map(_convert_to_float, (first_values, *other_values)))
    if branches.is_cartesian:
        momenta = _convert_to_polar(*momenta)
    if branches.padding is not None:
        is_padding = np.isnan(first_values) if np.isnan(branches.padding) else first_values == branches.padding
        momenta = momenta._replace(pt=np.where(is_padding, 0, momenta.pt))

    def read_field(field: str) -> Array:
        values = [columns.read_aligned(name, first_name, counts) for name in optional_branches[field]]
        return derive_field(field, values, momenta)

    particles = Particles(counts[0] if len(counts) == 2 else None, compute_offsets(counts[-1]), momenta, read_field)
    return particles.scale_momenta(_GEV_PER_MEV) if branches.unit == "MeV" else particles


def read_particle_weights(columns: Columns, branches: Branches) -> Array:
    """Return the flattened branch `branches.weight`, with one value per stored particle."""
    first_name = branches.momentum[0]
    return columns.read_aligned(str(branches.weight), first_name, columns.read_numbers(first_name).counts)


def _convert_to_polar(px: Array, py: Array, pz: Array) -> Momenta:
    with np.errstate(all="ignore"):
        pt = np.hypot(px, py)
        return Momenta(pt, np.arcsinh(pz / pt), np.arctan2(py, px))


def _convert_to_float(values: Array) -> Array:
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)
