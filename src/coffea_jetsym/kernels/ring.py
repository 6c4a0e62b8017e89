"""The cost S of a jet against a ring of n points at a given angle, and upper bounds on its second derivative.

A particle at radius r and angle δ from a ring point at radius ρ lies at ΔR² = u = a + b sin²(δ/2), with a = (r − ρ)²
and b = 4rρ. Angles are stored as phases: 32-bit integers in which the period 2π/n is 2³². A subtraction then
finds the nearest ring point by overflow, and is exact however narrow a minimum is.

With p = β/2, the second derivative of u^p in δ is at most p b u^(p−1) (p − ½ + (1 − p) a/u). For p ≤ 1 this
decreases with distance, so its value at the minimum distance bounds a range of angles, and also the farther ring
points. For p > 1 the last term is dropped and the maximum distance is used.
"""

from math import pi
from typing import NamedTuple

import numpy as np

from .elementary import (
    EXPONENT_UNIT,
    FLOAT_ONE_BITS,
    compute_azimuth,
    compute_dr_power,
    compute_power,
    evaluate_polynomial,
)
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    Vector,
    absolute,
    broadcast,
    convert,
    get_lane_indices,
    load,
    load_masked,
    maximum,
    reduce_sums,
    reinterpret,
    rint,
    sqrt,
    store,
    where,
)

PERIOD = 1 << 32
# One search computes two κ and three β, which share their square roots. Output 2·beta_index + k has the k-th κ and
# SEARCH_BETAS[beta_index]. The first β is free: it may be replaced by any value, and is fastest at ½.
SEARCH_BETAS = (0.5, 1.0, 2.0)
OUTPUT_COUNT = 6

_EPSILON = 1e-30  # keeps the bound finite for a particle exactly on the ring
_SINC_SQUARED = tuple(  # (sin x / x)² in x², to 2e-6 up to π/2
    np.polynomial.Chebyshev.interpolate(lambda x2: np.sinc(np.sqrt(x2) / pi) ** 2, 4, (0, pi**2 / 4))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


class PolarParticles(NamedTuple):
    """One jet's particles in polar coordinates. The module docstring defines `a` and `b`."""

    phase: Array  # 2π is PERIOD here; multiplied by n, it is the phase for n points
    a: Array
    b: Array
    weights: Array  # z^κ, a row for each κ


@jit
def allocate_polar(capacity: int, kappa_count: int) -> PolarParticles:
    return PolarParticles(
        np.empty(capacity, np.int32),
        np.empty(capacity, np.float32),
        np.empty(capacity, np.float32),
        np.empty((kappa_count, capacity), np.float32),
    )


@jit_inline
def fill_polar(
    polar: PolarParticles,
    z: Array,
    x: Array,
    y: Array,
    start: int,
    stop: int,
    radius: float,
    ring_radius: float,
    kappas: Array,
) -> None:
    """Fill `polar` from the particles `start:stop`, for the jet radius `radius` and a ring of `ring_radius`."""
    for first in range(start, stop, WIDTH):
        dx, dy, i = load_masked(x, first, stop), load_masked(y, first, stop), first - start
        r = sqrt(dx * dx + dy * dy)
        turns = compute_azimuth(dx, dy, r) * (0.5 / pi)
        store(polar.phase, i, convert(rint((turns - rint(turns)) * (PERIOD - 2)), np.int32))
        radial_distance = where(
            get_lane_indices() < stop - first, r - ring_radius, 0
        )  # a power of the padding could overflow
        store(polar.a, i, convert(radial_distance * radial_distance * (1 / radius**2), np.float32))
        store(polar.b, i, convert(r * (4 * ring_radius / radius**2), np.float32))
        fraction = convert(load_masked(z, first, stop), np.float32)
        for k in range(len(kappas)):
            store(polar.weights, (k, i), compute_dr_power(fraction, 2 * kappas[k]))


@jit_inline
def compute_squared_sine(half_angle: Vector) -> Vector:
    squared = half_angle * half_angle
    return squared * evaluate_polynomial(squared, _SINC_SQUARED)


@jit_inline
def _compute_half_angle(polar: PolarParticles, first: int, n: int, phase: int) -> Vector:
    """Return half the angle between each particle and its nearest ring point."""
    return convert(phase - load(polar.phase, first) * n, np.float32) * (pi / n / PERIOD)


@jit_inline
def compute_nearest_costs(
    polar: PolarParticles, count: int, n: int, kappa_rows: tuple[int, int], beta: float, phase: int
) -> Vector:
    """Return S at `phase`, with one lane per output."""
    s0 = s1 = s2 = s3 = s4 = s5 = broadcast(np.float32(0))
    for i in range(0, count, WIDTH):
        u = compute_squared_sine(_compute_half_angle(polar, i, n, phase)) * load(polar.b, i) + load(polar.a, i)
        root_term = sqrt(u)
        free_term = sqrt(root_term) if beta == 0.5 else compute_power(u, beta / 2)
        w0, w1 = load(polar.weights, (kappa_rows[0], i)), load(polar.weights, (kappa_rows[1], i))
        s0, s1, s2, s3 = s0 + free_term * w0, s1 + free_term * w1, s2 + root_term * w0, s3 + root_term * w1
        s4, s5 = s4 + u * w0, s5 + u * w1
    return reduce_sums((s0, s1, s2, s3, s4, s5))


@jit_inline
def compute_curvature_bounds(
    polar: PolarParticles,
    count: int,
    n: int,
    kappa_rows: tuple[int, int],
    beta: float,
    phase: int,
    half_width: float,
    any_point: bool,
) -> Vector:
    """Return an upper bound on S″ within `half_width` radians of `phase`, with one lane per output.

    With `any_point`, the bound holds for an assignment to any ring point, not only the nearest. The angles are
    recomputed, because a loop shared with `compute_nearest_costs` would need more accumulators than AVX2 has registers.
    """
    p = beta / 2
    is_superquadratic = p > 1
    margin = np.float32((pi / 2 if any_point else half_width / 2) if is_superquadratic else -half_width / 2)
    sine_term = np.float32(0 if is_superquadratic else -1 / 3)  # x² and x² − x⁴/3 bound sin² x from above and below
    constant, slope = np.float32(p - 0.5), np.float32(max(1 - p, 0))
    # A float's bit pattern underestimates its log2 by at most 0.087, which gives fast upper bounds on powers.
    exponent = np.float32(p - 1)
    bias = np.float32(FLOAT_ONE_BITS * (2 - p) + (0.087 * max(p - 1, 0) + 1e-3) * EXPONENT_UNIT)
    factors = where(
        get_lane_indices() < 2, p, where(get_lane_indices() < 4, broadcast(np.float32(0.25)), 0.5)
    )  # from the p of each β

    c0 = c1 = c2 = c3 = c4 = c5 = broadcast(np.float32(0))
    for i in range(0, count, WIDTH):
        a, b = load(polar.a, i) + _EPSILON, load(polar.b, i)
        extreme_angle = maximum(absolute(_compute_half_angle(polar, i, n, phase)) + margin, 0)
        extreme_angle *= extreme_angle
        u_bits = reinterpret((extreme_angle * sine_term + 1) * extreme_angle * b + a, np.int32)
        radial_fraction = reinterpret(2 * FLOAT_ONE_BITS - u_bits, np.float32) * a
        logarithm = maximum(convert(u_bits, np.float32) * exponent + bias, EXPONENT_UNIT)
        free_term = maximum(radial_fraction * slope + constant, 0) * reinterpret(
            convert(logarithm, np.int32), np.float32
        )
        root_term = radial_fraction * reinterpret(3 * FLOAT_ONE_BITS // 2 - (u_bits >> 1), np.float32)
        w0, w1 = load(polar.weights, (kappa_rows[0], i)) * b, load(polar.weights, (kappa_rows[1], i)) * b
        c0 = c0 + free_term * w0
        c1 = c1 + free_term * w1
        c2 = c2 + root_term * w0
        c3 = c3 + root_term * w1
        c4 = c4 + w0
        c5 = c5 + w1
    return reduce_sums((c0, c1, c2, c3, c4, c5)) * factors
