"""Threshold maps: cuts that depend on mass and pT so that the background efficiency is constant (no sculpting)."""

import math
from numbers import Real

import numpy as np

from .._utils.options import Options
from ..errors import JetsymError
from .labelled_jets import LabelledJets, get_class_index

DEFAULT_EFFICIENCIES = (0.5, 0.3, 0.1, 0.05, 0.01, 0.001)
_MIN_PASSING_COUNT = 40  # background jets above the threshold, for a map and for each knot beyond the minimum
_MIN_KNOT_COUNT = 4  # with fewer, a map cannot follow the usual non-linear dependence on mass
_MAX_FIT_JET_COUNT = 300_000
_MAX_LOG_RATIO = 30.0  # float32 probabilities have no useful precision beyond it


class ThresholdMap(Options):
    """A threshold on ln(p_signal / p_background): bilinear between knots in mass and pT, and constant beyond them."""

    signal: str
    efficiency: float
    """The background efficiency."""
    mass: tuple[float, ...]
    pt: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    """The threshold at each knot, indexed as [mass, pt]."""

    def __call__(self, mass: np.ndarray, pt: np.ndarray) -> np.ndarray:
        return ((_compute_hat_basis(mass, self.mass) @ np.array(self.values)) * _compute_hat_basis(pt, self.pt)).sum(
            axis=1
        )


def compute_log_ratio(signal: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return ln(signal / background) for two classes' probabilities, clipped to ±`_MAX_LOG_RATIO`."""
    logs = [np.log(np.maximum(probability, 1e-38), dtype=np.float64) for probability in (signal, background)]
    return np.clip(logs[0] - logs[1], -_MAX_LOG_RATIO, _MAX_LOG_RATIO)


def get_min_background_count(efficiency: float) -> int:
    """Return the number of background jets with non-zero weight that a map for `efficiency` needs."""
    if not (isinstance(efficiency, Real) and 1e-300 < efficiency < 1):
        raise JetsymError(f"efficiency must be a fraction between 0 and 1, not {efficiency!r}.")
    return math.ceil(round(_MIN_PASSING_COUNT / min(efficiency, 1 - efficiency), 6))


def fit_thresholds(
    probabilities: np.ndarray,
    sample: LabelledJets,
    background: str,
    efficiencies: tuple[float, ...] = DEFAULT_EFFICIENCIES,
) -> tuple[ThresholdMap, ...]:
    """Fit a map for each signal class and each efficiency for which `sample` has `get_min_background_count` jets.

    Each map is a quantile regression, shrunk towards a constant threshold to the extent that its variation is
    statistical noise. Knots lie at quantiles of the background, and their number grows with the passing jet count.
    """
    background_index = get_class_index(sample, background)
    background_rows = np.flatnonzero((sample.label == background_index) & (sample.weight != 0))
    maps = []
    for efficiency in efficiencies:
        if len(background_rows) < (min_count := get_min_background_count(efficiency)):
            continue
        rows = background_rows[:: len(background_rows) // max(_MAX_FIT_JET_COUNT, 2 * min_count) + 1]
        mass, pt, weight = sample.mass[rows], sample.pt[rows], sample.weight[rows].astype(np.float64)
        effective_count = float(weight.sum() ** 2 / (weight @ weight))
        knot_count = max(_MIN_KNOT_COUNT, effective_count / min_count)
        pt_knot_count = int(np.clip(knot_count / 8, 1, 4))
        mass_knots, pt_knots = (
            _compute_knots(mass, int(min(knot_count / pt_knot_count, 12))),
            _compute_knots(pt, pt_knot_count),
        )
        basis = (_compute_hat_basis(mass, mass_knots)[:, :, None] * _compute_hat_basis(pt, pt_knots)[:, None]).reshape(
            len(rows), -1
        )
        for index, signal in enumerate(sample.classes):
            if index != background_index:
                score = compute_log_ratio(probabilities[rows, index], probabilities[rows, background_index])
                values = _fit_knot_values(basis, score, weight, efficiency).reshape(len(mass_knots), -1).tolist()
                maps.append(
                    ThresholdMap(signal=signal, efficiency=efficiency, mass=mass_knots, pt=pt_knots, values=values)
                )
    return tuple(maps)


def _fit_knot_values(basis: np.ndarray, score: np.ndarray, weight: np.ndarray, efficiency: float) -> np.ndarray:
    """Return the quantile regression's knot values after James-Stein shrinkage towards a constant threshold.

    The shrinkage uses the χ² of the hypothesis that a constant threshold has the same efficiency at every knot.
    The map is constant unless χ² exceeds its expected value by two standard deviations.
    """
    constant_basis = np.ones((len(score), 1))
    passes = score > _fit_quantile_regression(constant_basis, score, weight, efficiency)
    excess = (weight * (passes - efficiency)) @ basis
    covariance = efficiency * (1 - efficiency) * (basis.T * weight**2) @ basis
    chi_square, degrees_of_freedom = excess @ np.linalg.pinv(covariance) @ excess, basis.shape[1] - 1
    noise_level = degrees_of_freedom + 2 * math.sqrt(2 * degrees_of_freedom)
    values = np.zeros(basis.shape[1])
    if chi_square > noise_level:
        values = (1 - noise_level / chi_square) * _fit_quantile_regression(basis, score, weight, efficiency)
    return values + _fit_quantile_regression(constant_basis, score - basis @ values, weight, efficiency)


def _compute_knots(values: np.ndarray, knot_count: int) -> tuple[float, ...]:
    return tuple(np.unique(np.quantile(values, np.linspace(0.01, 0.99, knot_count))).tolist())


def _compute_hat_basis(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """Return the linear interpolation weights of `knots` at `values`, with shape (values, knots)."""
    return np.stack([np.interp(values, knots, unit_vector) for unit_vector in np.eye(len(knots))], axis=1)


def _fit_quantile_regression(basis: np.ndarray, score: np.ndarray, weight: np.ndarray, efficiency: float) -> np.ndarray:
    """Return the knot values at which the fraction `efficiency` of the weight around each knot passes.

    A knot's step size is halved whenever it overshoots. Only the sign of the excess is used, so negative weights need
    no special handling.
    """
    values = np.full(basis.shape[1], np.quantile(score, 1 - efficiency))
    step, previous_excess = np.full_like(values, score.std() / 4), np.zeros_like(values)
    for _ in range(80):
        excess = np.sign((weight * ((score > basis @ values) - efficiency)) @ basis)
        step *= np.where(excess * previous_excess < 0, 0.5, 1.1)
        values, previous_excess = np.clip(values + excess * step, score.min(), score.max()), excess
    return values
