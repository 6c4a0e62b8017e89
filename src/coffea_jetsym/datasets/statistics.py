"""`TrainingStatistics` of a sample, and the comparison of another sample with them."""

import numpy as np

from .conventions import (
    ExtentQuantiles,
    compute_id_fractions,
    mark_jets_without_ids,
    validate_extent_distribution,
    validate_id_fractions,
)
from .inputs import Inputs, TrainingStatistics
from .sample import Sample

_MAX_JET_COUNT = 20_000  # for counting ids


def compute_statistics(sample: Sample, *, uses_generator_ids: bool) -> TrainingStatistics:
    statistics = TrainingStatistics(extent=ExtentQuantiles.from_extents(_load_extents(sample)))
    if "pdg_id" not in sample.inputs.particles:
        return statistics
    pdg_ids, offsets = _load_pdg_ids(sample)
    return statistics.but(
        id_fractions=compute_id_fractions(pdg_ids) if uses_generator_ids else (),
        has_jets_without_ids=bool(mark_jets_without_ids(pdg_ids, offsets).any()),
    )


def validate_sample(sample: Sample, inputs: Inputs) -> None:
    """Raise if a sample that was made for training differs in radius or id convention from a tagger's `inputs`."""
    if inputs.statistics and sample.inputs.for_training:
        # The sample's radius was stated explicitly, so its jets may be groomed.
        validate_extent_distribution(
            _load_extents(sample), inputs.radius, inputs.statistics.extent, allow_narrower=True
        )
        if inputs.statistics.id_fractions:
            validate_id_fractions(_load_pdg_ids(sample)[0], inputs.statistics.id_fractions)


def _load_extents(sample: Sample) -> np.ndarray:
    return sample.tables["extent"].load()[0].ravel() if "extent" in sample.tables else np.empty(0)


def _load_pdg_ids(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of a subset of the jets, and the offsets of those jets."""
    particles, offsets = sample.at_most(_MAX_JET_COUNT).tables["particles"].load()
    return particles[:, sample.inputs.particles.index("pdg_id")], np.asarray(offsets)
