"""Isotropy: the transport distance from a jet to a uniform disk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.jit import Array
from ..kernels.transport import allocate_workspace, compute_transport_to_points
from .jets import Jets
from .spec import Evaluator, Scalar, set_frozen_fields
from .validation import validate_integer

DEFAULT_POINT_COUNT = 64
_MAX_POINT_COUNT = 1024


def _create_disk_points(point_count: int) -> Array:
    """Return (η, φ) of a Fibonacci lattice on the unit disk: equal steps in area, and golden-angle steps."""
    radii = np.sqrt((np.arange(point_count) + 0.5) / point_count)
    angles = np.arange(point_count) * np.pi * (3 - np.sqrt(5))
    return radii * np.stack([np.cos(angles), np.sin(angles)])


@dataclass(frozen=True)
class Isotropy(Scalar):
    """The minimum cost Σ z ΔR / R of transporting a jet to `points` equally weighted points on the disk of radius R."""

    points: int = DEFAULT_POINT_COUNT

    pattern = r"isotropy(\d+)?"

    def __post_init__(self) -> None:
        set_frozen_fields(self, points=validate_integer("points", self.points, 1, _MAX_POINT_COUNT))

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        return cls(int(match[1] or DEFAULT_POINT_COUNT))

    @property
    def name(self) -> str:
        return "isotropy" if self.points == DEFAULT_POINT_COUNT else f"isotropy{self.points}"

    @property
    def irc_safe(self) -> bool:
        return True

    @property
    def batch_key(self) -> object:
        return self.points

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        reference = _create_disk_points(specs[0].points)

        def compute(jets: Jets) -> Array:
            assert jets.radius is not None
            workspace = allocate_workspace(jets.offsets, specs[0].points)
            return compute_transport_to_points(*jets.buffers, jets.radius, reference, workspace)[:, None]

        return compute
