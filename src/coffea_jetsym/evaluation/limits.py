"""Lower limits for rejections that rest on too few background jets to be measurements."""

from scipy.special import gammaincinv

from .curves import Roc

CONFIDENCE_LEVEL = 0.95
MIN_PASSING_COUNT = 10


def has_enough_jets(roc: Roc, index: int) -> bool:
    """Return whether the effective number of background jets that pass at `index` reaches `MIN_PASSING_COUNT`."""
    efficiency = roc.background[index]
    return bool(efficiency > 0 and efficiency**2 >= (MIN_PASSING_COUNT - 1e-6) * roc.background_variance[index])


def compute_rejection_limit(roc: Roc, index: int) -> float:
    """Return the lower limit on the rejection at `index`, at `CONFIDENCE_LEVEL`.

    One jet of typical weight is added to those that pass, and their sum is taken to be gamma-distributed. For
    unweighted jets, this is the exact Poisson limit.
    """
    typical_weight = roc.background_variance[-1]  # Σw² / Σw, as a fraction of the total
    mean, variance = max(roc.background[index], 0) + typical_weight, roc.background_variance[index] + typical_weight**2
    return float(1 / min(gammaincinv(mean**2 / variance, CONFIDENCE_LEVEL) * variance / mean, 1))
