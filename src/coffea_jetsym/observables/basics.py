"""Particle counts, momentum sums and composition by particle species."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.basics import compute_composition, compute_momentum_sums
from ..kernels.jit import Array
from .jets import Jets
from .spec import Evaluator, Scalar
from .validation import validate_choice

SPECIES = ("photon", "electron", "muon", "charged_hadron", "neutral_hadron")
# CMS assigns the ids 1 and 2 to hadronic and electromagnetic deposits in its forward calorimeter.
_SPECIES_BY_PDG_ID = np.full(24, SPECIES.index("neutral_hadron"), np.int8)
_SPECIES_BY_PDG_ID[[22, 2, 11, 13]] = 0, 0, 1, 2

# The output fields that are computed together, keyed by the particle fields that they need.
_QUANTITY_GROUPS = {
    (): ("n_particles", "sum_pt", "sum_mass", "pt_dispersion", "mean_radius"),
    ("charge",): ("n_charged", "charged_fraction"),
    ("charge", "pdgId"): tuple(name for species in SPECIES for name in (f"n_{species}s", f"{species}_fraction")),
}
BASIC_QUANTITIES = {name: fields for fields, names in _QUANTITY_GROUPS.items() for name in names}


def classify_species(pdg_id: Array, charge: Array) -> Array:
    """Return each particle's index in SPECIES."""
    species_indices = _SPECIES_BY_PDG_ID.take(np.abs(pdg_id), mode="clip")
    return species_indices - ((species_indices == SPECIES.index("neutral_hadron")) & (charge != 0))


def _compute_kinematics(jets: Jets) -> Array:
    mass, dispersion = compute_momentum_sums(*jets.buffers).T
    return np.stack([jets.counts, jets.sum_pt, mass * jets.sum_pt, dispersion, jets.mean_radius], axis=1)


_GROUP_FUNCTIONS: dict[tuple[str, ...], Evaluator] = {
    (): _compute_kinematics,
    ("charge",): lambda jets: compute_composition(jets.offsets, jets.z, (jets.charge == 0).view(np.int8), 2),
    ("charge", "pdgId"): lambda jets: compute_composition(
        jets.offsets, jets.z, classify_species(jets.pdg_id, jets.charge), len(SPECIES)
    ),
}


@dataclass(frozen=True)
class Basic(Scalar):
    """One of the quantities in BASIC_QUANTITIES."""

    quantity: str

    pattern = "|".join(BASIC_QUANTITIES)

    def __post_init__(self) -> None:
        validate_choice("basic quantity", self.quantity, BASIC_QUANTITIES)

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(match[0])

    @property
    def name(self) -> str:
        return self.quantity

    @property
    def irc_safe(self) -> bool:
        return self.quantity in ("sum_pt", "sum_mass", "mean_radius")

    @property
    def needs_radius(self) -> bool:
        return False

    @property
    def particle_fields(self) -> tuple[str, ...]:
        return BASIC_QUANTITIES[self.quantity]

    @property
    def batch_key(self) -> object:
        return self.particle_fields

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        group = specs[0].particle_fields
        column_indices = [_QUANTITY_GROUPS[group].index(spec.quantity) for spec in specs]
        return lambda jets: _GROUP_FUNCTIONS[group](jets)[:, column_indices]
