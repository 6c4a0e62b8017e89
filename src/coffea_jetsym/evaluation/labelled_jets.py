"""The interface of a sample that the metrics depend on."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from ..errors import make_unknown_name_error


class LabelledJets(Protocol):
    """Per-jet labels, weights, event keys and kinematics. `datasets.Sample` implements it."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def class_counts(self) -> dict[str, int]: ...
    @property
    def label(self) -> np.ndarray: ...
    @property
    def weight(self) -> np.ndarray: ...
    @property
    def event(self) -> np.ndarray: ...
    @property
    def pt(self) -> np.ndarray: ...
    @property
    def mass(self) -> np.ndarray: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: np.ndarray | slice) -> Self: ...
    def with_weights(self, weight: np.ndarray) -> Self: ...


def get_class_index(sample: LabelledJets, name: str) -> int:
    """Return the index of `name` in `sample.classes`, or raise `JetsymError` if it is absent."""
    if name not in sample.classes:
        raise make_unknown_name_error("class", name, sample.classes, where="the sample")
    return sample.classes.index(name)


def draw_rows_per_class(sample: LabelledJets, class_indices: Sequence[int], max_jet_count: int) -> np.ndarray:
    """Return the sorted rows of a random subset of `sample`. The classes share `max_jet_count` equally."""
    generator, class_jet_count = np.random.default_rng(0), -(-max_jet_count // len(class_indices))
    rows = [generator.permutation(np.flatnonzero(sample.label == index))[:class_jet_count] for index in class_indices]
    return np.sort(np.concatenate(rows))
