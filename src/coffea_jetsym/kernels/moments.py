"""Evaluate polynomials in a jet's moments, at a cost linear in the particle count.

With w = Δη + iΔφ measured from the centroid, the moments are m[p, q] = Σ z w^p conj(w)^q. The terms of a polynomial
have both signs, so they are summed in float64, together with an upper bound on their magnitudes.
"""

import numpy as np

from .elementary import has_wrapped_pair
from .jit import Array, jit, jit_inline
from .simd import WIDTH, broadcast, load_masked, reduce_sum, sqrt

MAX_ORDER = 5  # of p and of q
_MOMENT_SHAPE = (MAX_ORDER + 1, MAX_ORDER + 1)
# The largest accepted ratio of the terms' total magnitude to their sum. It leaves a relative error below 1e-6.
_MAX_CONDITION_NUMBER = 1e9


@jit_inline
def _fill_moments(moments: Array, magnitudes: Array, z: Array, x: Array, y: Array, start: int, stop: int) -> None:
    """Set `moments[p, q]` to m[p, q] and `magnitudes[p, q]` to Σ z |w|^(p + q), for the particles `start:stop`."""
    centre_x = centre_y = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        centre_x, centre_y = centre_x + z[i] * x[i], centre_y + z[i] * y[i]
    moments.fill(0)
    magnitudes.fill(0)
    for first in range(start, stop, WIDTH):
        dx, dy = load_masked(x, first, stop) - centre_x, load_masked(y, first, stop) - centre_y
        diagonal_term, r = load_masked(z, first, stop), sqrt(dx * dx + dy * dy)
        for q in range(MAX_ORDER + 1):
            real, imaginary, magnitude = diagonal_term, broadcast(0.0), diagonal_term
            for p in range(q, MAX_ORDER + 1):
                moments[p, q] += complex(reduce_sum(real), reduce_sum(imaginary))
                magnitudes[p, q] += reduce_sum(magnitude)
                real, imaginary, magnitude = real * dx - imaginary * dy, real * dy + imaginary * dx, magnitude * r
            diagonal_term *= r * r
    for p in range(MAX_ORDER + 1):
        for q in range(p):
            moments[q, p], magnitudes[q, p] = moments[p, q].conjugate(), magnitudes[p, q]


@jit
def evaluate_moment_polynomials(
    offsets: Array, z: Array, x: Array, y: Array, monomials: Array, coefficients: Array
) -> Array:
    """Return the real part of each polynomial as values[jet, column], or NaN where Δφ wraps or the terms cancel.

    `monomials[k]` holds the (p, q) of a product of moments, which has the factor `coefficients[k, column]`.
    """
    moments, magnitudes = np.empty(_MOMENT_SHAPE, np.complex128), np.empty(_MOMENT_SHAPE)
    out, total_magnitudes = np.zeros((len(offsets) - 1, coefficients.shape[1])), np.empty(coefficients.shape[1])
    for jet in range(len(out)):
        start, stop, totals = offsets[jet], offsets[jet + 1], out[jet]
        _fill_moments(moments, magnitudes, z, x, y, start, stop)
        total_magnitudes.fill(0)
        for k in range(len(monomials)):
            product, magnitude = 1 + 0j, 1.0
            for factor in range(MAX_ORDER):
                p, q = monomials[k, factor, 0], monomials[k, factor, 1]
                product, magnitude = product * moments[p, q], magnitude * magnitudes[p, q]
            for column in range(len(totals)):
                totals[column] += coefficients[k, column] * product.real
                total_magnitudes[column] += abs(coefficients[k, column]) * magnitude
        is_wrapped = has_wrapped_pair(y, start, stop)
        for column in range(len(totals)):
            if is_wrapped or total_magnitudes[column] > _MAX_CONDITION_NUMBER * totals[column]:
                totals[column] = np.nan
    return out
