"""Detect errors that affect a whole file or call, as opposed to single jets.

Such an error must affect most jets, in several entries. Otherwise nothing is raised, and the failing jets are NaN.
"""

from dataclasses import dataclass

import numpy as np

from ..errors import JetsymError
from .closure import SAME_JET_DELTA_R, Closure
from .columns import Array, get_parent_indices
from .particles import Links, Particles

MIN_ENTRY_COUNT = 5
"""The number of entries in which an error must occur."""
MAX_PT_GEV = 14_000
"""An upper bound on the pT of an LHC jet."""

_MIN_ENTRY_COUNT_FOR_UNITS = 2
_MAX_TYPICAL_PT_FACTOR = 4 / 3  # the stored jets' energy scale is up to 12% in Delphes and 27% in ATLAS
_CLOSURE_REMEDY = "If the jets are not meant to be their particles' sum, use --no-closure (closure=False)."


@dataclass(frozen=True)
class CheckedJets:
    """The per-jet results of linking and of the closure test."""

    links: Links
    scalar_pt: Array
    """The scalar sum of the particles' pT; NaN if one is negative or NaN."""
    has_wrong_unit: Array
    closure: Closure | None
    """None if the test is off or there are no stored jets."""
    fails_closure: Array

    def select_particles(self) -> Particles:
        """Return the particles, with none for a jet that failed."""
        return self.links.particles.clear_jets(self.has_wrong_unit | self.fails_closure)

    def is_widespread(self, mask: Array, fraction: float = 0.5, min_entry_count: int = MIN_ENTRY_COUNT) -> bool:
        """Return whether `mask` selects over `fraction` of the jets that have links, in `min_entry_count` entries."""
        counts = self.links.particles.counts
        entries = np.flatnonzero(mask) if counts is None else get_parent_indices(counts)[mask]
        jet_count = np.count_nonzero(mask | (self.links.particles.particle_counts > 0))
        return bool(len(entries) > fraction * jet_count) and len(np.unique(entries)) >= min_entry_count

    def has_misaligned_sums(self) -> bool:
        """Return whether over a tenth of the sums miss their jet's direction, as with incomplete links."""
        if self.closure is None:
            return False
        return self.is_widespread(self.closure.delta_r > self.closure.max_rounding_delta_r, 0.1, min_entry_count=1)

    def has_recalibrated_masses(self) -> bool:
        """Return whether the links are complete, judging by the directions, while many stored masses differ."""
        if self.closure is None or self.closure.jet_masses is None:
            return False
        is_mismatched = self.closure.is_aligned & ~self.closure.has_matching_mass_or_pt
        return self.is_widespread(is_mismatched, 0.25) and not self.has_misaligned_sums()


def validate_particles(jets: CheckedJets, name: str) -> None:
    """Raise `JetsymError` if the particles of collection `name` have the wrong unit or undeclared padding."""
    if jets.is_widespread(jets.has_wrong_unit, min_entry_count=_MIN_ENTRY_COUNT_FOR_UNITS):
        raise JetsymError(
            f"The particles of {name} sum to a pT of {np.nanmedian(jets.scalar_pt[jets.has_wrong_unit]):,.0f}, too "
            "much for GeV. If their unit is MeV, name the branches and give unit=MeV; if it is GeV, give unit=GeV."
        )
    if jets.is_widespread(np.isnan(jets.scalar_pt)):
        pt = jets.links.particles.momenta.pt
        raise JetsymError(
            f"Most jets of {name} have particles with a negative or NaN pT, such as {pt[~(pt >= 0)][0]:g}. "
            "If that marks empty slots, name the branches and give it as their padding."
        )


def validate_closure(jets: CheckedJets, name: str, *, allow_rescaling: bool) -> None:
    """Raise `JetsymError` if collection `name` fails closure as a whole. `allow_rescaling` accepts any typical pT."""
    is_invalid = jets.fails_closure | jets.links.is_stale
    statistics = ""
    if jets.closure is not None:
        ratio, (median_ratio, median_delta_r) = jets.closure.pt_ratio, jets.closure.compute_medians()
        summary = f"The particles of {name} sum to {median_ratio:.3g} times its pT"
        for mev_objects, low, high in (("particles", 300, 3000), ("jets", 1 / 3000, 1 / 300)):
            if jets.is_widespread((low < ratio) & (ratio < high), min_entry_count=_MIN_ENTRY_COUNT_FOR_UNITS):
                raise JetsymError(
                    f"{summary}: the units differ. It looks as if the {mev_objects} are in MeV. "
                    "Name the branches, with their unit and jet_unit."
                )
        scale_errors = (ratio > _MAX_TYPICAL_PT_FACTOR, ratio < 1 / _MAX_TYPICAL_PT_FACTOR)
        if not allow_rescaling and any(map(jets.is_widespread, scale_errors)):
            raise JetsymError(
                f"{summary}: their weights or units are wrong, or some of them are missing. {_CLOSURE_REMEDY}"
            )
        is_invalid |= jets.closure.delta_r > SAME_JET_DELTA_R
        if not np.isnan(median_delta_r):
            statistics = f" (median pT ratio {median_ratio:.3g}, median ΔR = {median_delta_r:.2g})"
    if jets.is_widespread(is_invalid, 2 / 3):
        raise JetsymError(
            f"The particles of {is_invalid.sum()} of {len(is_invalid)} jets in {name} do not add up to their jet's "
            f"direction, mass or particle count{statistics}. The links are incomplete or stale, as after filtering or "
            f"sorting the particles, or the weights are wrong. {_CLOSURE_REMEDY}"
        )
