"""Jet Rotational Metrics and the angles of their reference jets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.jit import Array
from ..kernels.jrm import compute_jrms
from ..kernels.ring import OUTPUT_COUNT, SEARCH_BETAS
from ..kernels.ring_transport import allocate_ring_workspace
from .jets import Jets
from .spec import NUMBER_PATTERN, Evaluator, Scalar, format_number, parse_number, set_frozen_fields
from .validation import validate_boolean, validate_choice, validate_integer, validate_positive

DEFAULT_RING_POINT_COUNTS, DEFAULT_KAPPAS, DEFAULT_BETAS = (2, 3, 4, 6, 8), (0.5, 1.0), (0.5, 1.0, 2.0)
_MAX_POINT_COUNTS = {"nearest": 100_000, "emd": 256}


@dataclass(frozen=True)
class JRM(Scalar):
    """The minimum over θ of Σ z^κ (ΔR / R)^β to a ring of n points or, with `theta`, the minimising angle."""

    n: int
    kappa: float = 1.0
    beta: float = 1.0
    measure: str = "nearest"
    ring: str = "mean"
    rotate: bool = True
    theta: bool = False

    pattern = rf"jrm(\d+)_k({NUMBER_PATTERN})_b({NUMBER_PATTERN})(_emd)?(_edge)?(_norot)?(_theta)?"

    def __post_init__(self) -> None:
        validate_choice("measure", self.measure, _MAX_POINT_COUNTS)
        validate_choice("ring", self.ring, ("mean", "edge"))
        set_frozen_fields(
            self,
            n=validate_integer("n", self.n, 1, _MAX_POINT_COUNTS[self.measure]),
            kappa=validate_positive("kappa", self.kappa, allow_zero=True),
            beta=validate_positive("beta", self.beta),
            rotate=validate_boolean("rotate", self.rotate),
        )

    @classmethod
    def from_match(cls, match: re.Match[str]) -> Self:
        n, kappa, beta, emd, edge, norot, theta = match.groups()
        measure, ring = "emd" if emd else "nearest", "edge" if edge else "mean"
        return cls(int(n), parse_number(kappa), parse_number(beta), measure, ring, not norot, bool(theta))

    @property
    def name(self) -> str:
        options = {
            "emd": self.measure == "emd",
            "edge": self.ring == "edge",
            "norot": not self.rotate,
            "theta": self.theta,
        }
        suffixes = "".join(f"_{suffix}" for suffix, is_set in options.items() if is_set)
        return f"jrm{self.n}_k{format_number(self.kappa)}_b{format_number(self.beta)}{suffixes}"

    @property
    def irc_safe(self) -> bool:
        return self.kappa == 1

    @property
    def batch_key(self) -> object:
        return self.measure, self.ring, self.rotate

    @classmethod
    def build_evaluator(cls, specs: Sequence[Self]) -> Evaluator:
        kappas = {kappa: row for row, kappa in enumerate(sorted({spec.kappa for spec in specs}))}
        parameters = [(spec.n, spec.kappa, spec.beta) for spec in specs]
        columns = {key: column for column, key in enumerate(dict.fromkeys(parameters))}
        searches: dict[tuple[int, int, float], list[int]] = {}  # each computes two κ and up to three β
        for column, (n, kappa, beta) in enumerate(columns):
            pair_index, kappa_index = divmod(kappas[kappa], 2)
            beta_index, free_beta = (SEARCH_BETAS.index(beta), SEARCH_BETAS[0]) if beta in SEARCH_BETAS else (0, beta)
            kappa_rows = [2 * pair_index, min(2 * pair_index + 1, len(kappas) - 1)]
            searches.setdefault((n, pair_index, free_beta), [n, *kappa_rows, *[-1] * OUTPUT_COUNT])[
                3 + 2 * beta_index + kappa_index
            ] = column
        search_arrays = (
            np.array(list(kappas)),
            np.array(list(searches.values())),
            np.array([beta for *_, beta in searches]),
        )
        column_indices = [2 * columns[spec.n, spec.kappa, spec.beta] + spec.theta for spec in specs]
        first_spec, max_point_count = specs[0], max(spec.n for spec in specs)

        def compute(jets: Jets) -> Array:
            assert jets.radius is not None
            ring_radii = jets.mean_radius.copy() if first_spec.ring == "mean" else np.full(len(jets), jets.radius)
            workspace = allocate_ring_workspace(jets.offsets, max_point_count) if first_spec.measure == "emd" else None
            result = compute_jrms(*jets.buffers, jets.radius, ring_radii, *search_arrays, first_spec.rotate, workspace)
            return result.reshape(len(jets), -1)[:, column_indices]

        return compute
