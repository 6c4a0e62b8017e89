"""Soft drop and trimming: which particles they keep, and their suffixes in field names."""

import re
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass, fields
from typing import ClassVar, Self

import numpy as np

from ..kernels.clustering import PT2, UNLIMITED_DR2
from ..kernels.declustering import MASS, compute_root_pt2, find_soft_drop_splittings
from ..kernels.jit import Array
from .clustering import Clustering, get_declusterings, get_jet_momenta, get_tree
from .jets import Jets, cache_per_jets
from .spec import NUMBER_PATTERN, format_number, parse_number, set_frozen_fields
from .validation import validate_finite, validate_fraction, validate_positive


@dataclass(frozen=True)
class Groomer(ABC):
    """A selection of each jet's particles. Its suffix is its `label`, followed by the non-default parameters."""

    label: ClassVar[str]
    parameter_letters: ClassVar[str]
    """The letter that precedes each dataclass field in the suffix."""

    @classmethod
    def get_parameter_pattern(cls) -> str:
        return "".join(rf"(?:_{letter}(m?{NUMBER_PATTERN}))?" for letter in cls.parameter_letters)

    @classmethod
    def from_groups(cls, groups: tuple[str | None, ...]) -> Self:
        """Create a groomer from the groups of a match of `get_parameter_pattern`."""
        return cls(**{field.name: parse_number(text) for field, text in zip(fields(cls), groups, strict=True) if text})

    @property
    def parameter_suffix(self) -> str:
        parameters = zip(self.parameter_letters, astuple(self), fields(self), strict=True)
        return "".join(
            f"_{letter}{format_number(value)}" for letter, value, field in parameters if value != field.default
        )

    @property
    def suffix(self) -> str:
        return f"_{self.label}{self.parameter_suffix}"

    @property
    def needs_radius(self) -> bool:
        return False

    @abstractmethod
    def compute_mask(self, jets: Jets) -> Array:
        """Return whether each particle survives."""


@dataclass(frozen=True)
class SoftDrop(Groomer):
    """Drop the softer part of each Cambridge/Aachen splitting until one has z > z_cut (ΔR / R)^β."""

    z_cut: float = 0.1
    beta: float = 0.0

    label, parameter_letters = "sd", "zb"

    def __post_init__(self) -> None:
        z_cut = validate_positive("z_cut", self.z_cut, allow_zero=True)
        set_frozen_fields(self, z_cut=z_cut, beta=validate_finite("beta", self.beta))

    @property
    def needs_radius(self) -> bool:
        return self.beta != 0

    def find_splittings(self, jets: Jets) -> Array:
        """Return the result of `find_soft_drop_splittings` for `get_declusterings(jets)`."""
        offsets, values, *_ = get_declusterings(jets)
        return find_soft_drop_splittings(offsets, values, self.z_cut, self.beta, jets.radius or np.nan)

    def compute_mask(self, jets: Jets) -> Array:
        return get_declusterings(jets).particle_exits >= np.repeat(self.find_splittings(jets)[0], jets.counts)

    def compute_masses(self, jets: Jets) -> Array:
        """Return the invariant mass of the surviving particles, which the tree already holds."""
        first_indices, counts = self.find_splittings(jets)
        masses = np.zeros(len(jets))
        masses[counts > 0] = get_declusterings(jets).values[first_indices[counts > 0], MASS] * jets.sum_pt[counts > 0]
        is_lone = self.compute_mask(jets) & np.repeat(counts == 0, jets.counts)
        masses[jets.is_valid & (counts == 0)] = jets.mass[is_lone]
        return masses


@dataclass(frozen=True)
class Trimming(Groomer):
    """Keep the inclusive kT subjets of radius `subjet_radius` that have at least `pt_fraction` of the jet's pT."""

    subjet_radius: float = 0.2
    pt_fraction: float = 0.05

    label, parameter_letters = "trim", "rf"

    def __post_init__(self) -> None:
        set_frozen_fields(
            self,
            subjet_radius=validate_positive("subjet_radius", self.subjet_radius),
            pt_fraction=validate_fraction("pt_fraction", self.pt_fraction),
        )

    def compute_mask(self, jets: Jets) -> Array:
        tree = get_tree(jets, Clustering("kt", max_dr2=min(self.subjet_radius * self.subjet_radius, UNLIMITED_DR2)))
        min_pt2 = self.pt_fraction**2 * get_jet_momenta(jets)[:, PT2] * (1 - 1e-12)  # equality must survive rounding
        return compute_root_pt2(jets.offsets, tree) >= np.repeat(min_pt2, jets.counts)


@cache_per_jets
def get_groomed_jets(jets: Jets, groomer: Groomer) -> Jets:
    return jets.select_particles(groomer.compute_mask(jets))


def split_groomer(name: str) -> tuple[str, Groomer] | None:
    """Split `name` into the part before its last grooming suffix and that groomer. Return None if it has none."""
    for groomer_type in (SoftDrop, Trimming):
        if match := re.fullmatch(f"(.+)_{groomer_type.label}{groomer_type.get_parameter_pattern()}", name):
            return match[1], groomer_type.from_groups(match.groups()[1:])
    return None
