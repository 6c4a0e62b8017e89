"""The closure test: whether a jet's particles sum to the stored jet. No jet's result depends on another jet."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .columns import Array
from .particles import Links
from .sums import Momenta, Sums

SAME_JET_DELTA_R = 0.1
"""An upper bound on the typical ΔR between a jet and its sum. The median in Delphes's pile-up cards is 0.02."""
OTHER_JET_DELTA_R = 0.3
"""A lower bound on the ΔR between two jets of an event. Delphes's pile-up cards move a sum by up to 0.09."""

_MAX_PT_FACTOR = 3
_MAX_STORED_COUNT = 255  # NanoAOD stores nConstituents in one byte
# For jets that are the exact sum of their particles. In intact CMS files, ΔR is at most 5e-4, the raw pT is within
# 0.33%, and m/pT is within 1e-3.
_EXACT_PT_TOLERANCE = 0.005
_MASS_RELATIVE_TOLERANCE = 0.004
_MASS_OVER_PT_TOLERANCE = 0.0012


@dataclass(frozen=True)
class Closure:
    """The sum of each jet's particles, paired with the stored jet. A missing value is NaN."""

    sums: Sums
    jets: Momenta
    """The stored jets, with their raw pT."""
    jet_masses: Array | None
    """The raw masses; None if they are not compared."""

    @cached_property
    def pt_ratio(self) -> Array:
        """The summed pT divided by the jet's raw pT."""
        with np.errstate(all="ignore"):
            return self.sums.pt / self.jets.pt

    @cached_property
    def delta_r(self) -> Array:
        """The ΔR between the sum and the jet."""
        return self.sums.momenta.compute_delta_r(self.jets)

    @cached_property
    def max_rounding_delta_r(self) -> Array:
        """The largest ΔR that NanoAOD's 12-bit angles explain."""
        return 6e-4 + 1e-4 * abs(self.jets.eta)

    @cached_property
    def is_aligned(self) -> Array:
        """Whether the directions agree to within rounding. Energy corrections preserve this."""
        return self.delta_r <= self.max_rounding_delta_r

    @cached_property
    def has_matching_mass_or_pt(self) -> Array:
        """Whether the mass agrees, as stored or rescaled together with the pT. Without masses, whether the pT does."""
        if self.jet_masses is None:
            return abs(self.pt_ratio - 1) <= _EXACT_PT_TOLERANCE
        masses = np.maximum(self.jet_masses, 0)
        tolerance = _MASS_RELATIVE_TOLERANCE * self.sums.mass + _MASS_OVER_PT_TOLERANCE * self.sums.pt
        with np.errstate(all="ignore"):
            return np.fmin(abs(masses - self.sums.mass), abs(masses * self.pt_ratio - self.sums.mass)) <= tolerance

    def compute_medians(self) -> tuple[float, float]:
        """Return the medians of `pt_ratio` and `delta_r`, ignoring NaN."""
        return _compute_median(self.pt_ratio), _compute_median(self.delta_r)

    def find_exact_failures(self, *, is_recalibrated: bool) -> Array:
        """Return a mask of the jets that are not the exact sum of their particles.

        With `is_recalibrated`, the pT and the mass may each have been rescaled, so an aligned direction is sufficient.
        """
        passes = (self.delta_r <= 2 * self.max_rounding_delta_r) & self.has_matching_mass_or_pt
        if is_recalibrated or self.jet_masses is None:
            passes |= self.is_aligned
        return ~passes & ~np.isnan(self.delta_r)

    def find_loose_failures(self, radius: float | None) -> Array:
        """Return a mask of the jets that differ from their sum by more than a calibration or vertex shift explains."""
        has_wrong_pt = (self.pt_ratio > _MAX_PT_FACTOR) | (self.pt_ratio < 1 / _MAX_PT_FACTOR)
        return (has_wrong_pt & ~self.is_aligned) | (self.delta_r > max(OTHER_JET_DELTA_R, 0.4 * (radius or 0)))


def find_count_failures(links: Links, stored_counts: Array, *, is_exact: bool) -> Array:
    """Return a mask of the jets with fewer particles than `stored_counts`, or, if `is_exact`, with more."""
    counts = links.particles.particle_counts
    has_too_few = (counts > 0) & (counts < stored_counts) & np.logical_not(links.may_omit_particles)
    return has_too_few | (is_exact & (counts > stored_counts) & (counts <= _MAX_STORED_COUNT))


def _compute_median(values: Array) -> float:
    values = values[~np.isnan(values)]
    return float(np.median(values)) if len(values) else np.nan
