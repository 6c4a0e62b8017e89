"""Checks that particles follow the conventions that a tagger assumes: PDG ids, charges in units of e, its radius."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat

from .._utils.options import Options
from ..errors import JetsymError
from ..observables import Jets

_MAX_TYPE_CODE = 20  # gluons, photons and all hadrons have larger PDG ids
_TRACKER_ETA = 2.5
_MIN_UNIDENTIFIED_PARTICLE_COUNT = 20

# Ids that distinguish conventions: particle flow produces none of them, and Delphes the first and last group.
_MARKER_IDS = {"charged kaons and protons": (321, 2212), "neutrons": (2112,), "neutral hadrons with id 0": (0,)}
_SIGNIFICANT_COUNT = 50

_MIN_PARTICLE_COUNT = 10  # a jet with fewer particles does not fill its cone
_MIN_JET_COUNT = 20  # for a quartile; showing that wide jets are absent takes three times as many


def _count_per_jet(jets: Jets, mask: np.ndarray) -> np.ndarray:
    """Count the particles in `mask` for each non-empty jet."""
    return np.add.reduceat(mask, jets.offsets[:-1][jets.is_valid], dtype=np.int16)


def validate_particle_values(jets: Jets) -> None:
    """Raise if a jet's ids are type codes or its charges are not in units of e.

    Each jet is tested separately, for patterns that valid jets do not have, so chunking does not affect the result.
    """
    if "charge" in jets.extras:
        _validate_charges(jets)
    if "pdgId" in jets.extras:
        _validate_pdg_ids(jets)


def _validate_charges(jets: Jets) -> None:
    magnitude = np.abs(jets.charge)
    is_other = (magnitude != 0) & (magnitude != 1)
    if not is_other.any():
        return
    is_scaled = (_count_per_jet(jets, magnitude == 3) > 0) | (_count_per_jet(jets, is_other) >= 5)
    if (is_scaled & (_count_per_jet(jets, magnitude == 1) == 0)).any():
        raise JetsymError(
            f"The particles' charge is not in units of e: a jet has |charge| = {np.median(magnitude[is_other]):.3g} "
            "and no particle with |charge| = 1. Divide charges that are in thirds by 3."
        )


def _validate_pdg_ids(jets: Jets) -> None:
    ids, counts = np.abs(jets.pdg_id), jets.counts[jets.is_valid]
    is_candidate = (counts >= 3) & (_count_per_jet(jets, ids > _MAX_TYPE_CODE) == 0)
    if not is_candidate.any():
        return
    # The valid ids below 11 are all neutral: Delphes uses 0, and CMS uses 1 and 2 in its forward calorimeter.
    is_invalid = (ids < 11) & ((ids > 2) | (jets.extras.get("charge", 0) != 0))
    has_mixed_ids = (_count_per_jet(jets, ids == 0) > 0) & (_count_per_jet(jets, (ids == 1) | (ids == 2)) > 0)
    has_codes = (_count_per_jet(jets, is_invalid) > 0) | has_mixed_ids
    if len(indices := np.flatnonzero(jets.is_valid)[is_candidate & has_codes]):
        values = np.unique(jets[indices[0] : indices[0] + 1].pdg_id).tolist()
        raise JetsymError(
            f"The particles' pdgId holds type codes, not PDG ids: a jet has only the values {values}. Convert them to "
            "11, 13, 22, 211 and 130, or train a model that reads no ids (--set particle_type=false)."
        )


def mark_jets_without_ids(pdg_ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a mask of the jets that have only the id 0, and too many particles for that to be chance."""
    nonzero_counts = np.diff(np.append(0, np.cumsum(pdg_ids != 0))[offsets])
    return (nonzero_counts == 0) & (np.diff(offsets) >= _MIN_UNIDENTIFIED_PARTICLE_COUNT)


def require_pdg_ids(jets: Jets) -> None:
    """Raise if a jet within the tracker's acceptance has only the id 0."""
    if (mark_jets_without_ids(jets.pdg_id, jets.offsets) & (np.abs(jets.centre_eta) < _TRACKER_ETA)).any():
        raise JetsymError(
            "All particles of a jet have pdgId 0, and the tagger was trained on particles with ids. Fill in the ids, "
            "or train a model that reads none (--set particle_type=false)."
        )


def compute_extents(jets: Jets) -> np.ndarray:
    """Return half of each jet's range in φ, or 0 for a jet with too few particles.

    This is at most about the clustering radius. The range in η is not: jets are clustered in rapidity, and the η of a
    soft, massive particle can be several radii away from its rapidity.
    """
    extents, starts = np.zeros(len(jets), np.float32), jets.offsets[:-1][jets.is_valid]
    extents[jets.is_valid] = (np.maximum.reduceat(jets.y, starts) - np.minimum.reduceat(jets.y, starts)) / 2
    extents[jets.counts < _MIN_PARTICLE_COUNT] = 0
    return extents


class ExtentQuantiles(Options):
    """The distribution of `compute_extents` over a tagger's training jets."""

    median: NonNegativeFloat
    percentile_90: NonNegativeFloat
    percentile_99: NonNegativeFloat
    maximum: NonNegativeFloat

    @classmethod
    def from_extents(cls, extents: np.ndarray) -> Self | None:
        if not len(extents := extents[extents > 0]):
            return None
        return cls(**dict(zip(cls.model_fields, np.quantile(extents, [0.5, 0.9, 0.99, 1]).tolist(), strict=True)))


def validate_radius(
    jets: Jets, radius: float, training_extent: ExtentQuantiles | None, *, has_radius_parameter: bool
) -> None:
    """Raise if the jets' extent in φ shows that they were clustered with a radius other than `radius`.

    If the array has the parameter `radius`, its jets may be narrower than in training, as groomed jets are.
    """
    if has_radius_parameter and training_extent is None:
        return
    extents = compute_extents(jets)
    limit = 1.4 * max(radius, training_extent.maximum / 1.2 if training_extent else 0)
    # Requiring both sides makes the test independent of the centre, which a particle selection can shift.
    if (extents > limit).any() and (
        np.minimum(_count_per_jet(jets, jets.y > limit), _count_per_jet(jets, jets.y < -limit)) >= 3
    ).any():
        raise _make_radius_error(radius, "wider", extents.max())
    validate_extent_distribution(extents, radius, training_extent, allow_narrower=has_radius_parameter)


def validate_extent_distribution(
    extents: np.ndarray, radius: float, training_extent: ExtentQuantiles | None, *, allow_narrower: bool
) -> None:
    """Raise if there are enough `extents` to show that the jets as a population have another radius."""
    if len(extents := extents[extents > 0]) < _MIN_JET_COUNT:
        return
    upper_quartile, percentile_98 = np.quantile(extents, [0.75, 0.98])
    if upper_quartile > 1.2 * max(radius, training_extent.percentile_99 if training_extent else 0):
        raise _make_radius_error(radius, "wider", percentile_98)
    # Groomed training jets do not fill their cone, so a subset of them can be arbitrarily narrow.
    if allow_narrower or training_extent is None or training_extent.median < 0.4 * radius:
        return
    if len(extents) >= 3 * _MIN_JET_COUNT and percentile_98 < 0.75 * training_extent.percentile_90:
        raise _make_radius_error(
            radius, "narrower", percentile_98, f" If they are groomed jets of that radius, pass radius={radius:g}."
        )


def _make_radius_error(radius: float, comparison: str, extent: float, remedy: str = "") -> JetsymError:
    return JetsymError(
        f"The tagger was trained on jets of radius {radius:g}, and these are {comparison}: their particles extend to "
        f"±{extent:.2f} in φ. Use another collection, or a tagger trained on this one.{remedy}"
    )


def _count_marker_ids(pdg_ids: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the particle count of each group in `_MARKER_IDS`, and the number of hadrons."""
    ids = np.abs(pdg_ids)
    counts = [sum(np.count_nonzero(ids == value) for value in group) for group in _MARKER_IDS.values()]
    return np.array(counts), int(np.count_nonzero((ids > 100) | (ids == 0)))


def compute_id_fractions(pdg_ids: np.ndarray) -> tuple[float, ...]:
    """Return the fraction of the hadrons that is in each group of `_MARKER_IDS`."""
    counts, hadron_count = _count_marker_ids(pdg_ids)
    return tuple((counts / max(hadron_count, 1)).tolist())


def validate_id_fractions(pdg_ids: np.ndarray, training_fractions: tuple[float, ...]) -> None:
    """Raise if a group of ids is common in either the training jets or `pdg_ids`, and absent from the other."""
    counts, hadron_count = _count_marker_ids(pdg_ids)
    for name, count, fraction in zip(_MARKER_IDS, counts, training_fractions, strict=False):
        is_missing = count == 0 and fraction > 0.01 and fraction * hadron_count > _SIGNIFICANT_COUNT
        is_new = fraction == 0 and count > max(_SIGNIFICANT_COUNT, 0.01 * hadron_count)
        if is_missing or is_new:
            raise JetsymError(
                f"The tagger has pdg_ids=generator, and these particles' ids follow another convention: {name} are "
                f"{fraction:.0%} of its training hadrons and {count / hadron_count:.0%} of these. "
                "Train with pdg_ids=detector (the default), which gives equal scores for all conventions."
            )
