"""Elementary functions of SIMD vectors, from their series expansions. The C library has only scalar versions."""

from math import factorial, log, pi

import numpy as np

from .jit import Array, jit_inline
from .simd import Vector, absolute, convert, maximum, minimum, reinterpret, rint, sqrt, where

# Series coefficients, highest order first.
_SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in reversed(range(9)))
_COSINE = tuple((-1) ** k / factorial(2 * k) for k in reversed(range(10)))
_ARCTAN = tuple((-1) ** k / (2 * k + 1) for k in reversed(range(13)))
_LOG2 = tuple(2 / log(2) / (2 * k + 1) for k in reversed(range(5)))
_EXP2 = tuple(log(2) ** k / factorial(k) for k in reversed(range(8)))

EXPONENT_UNIT = 1 << 23  # doubling a float32 adds this to its bit pattern
FLOAT_ONE_BITS = 127 * EXPONENT_UNIT
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


@jit_inline
def evaluate_polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    result = x * coefficients[0] + coefficients[1]
    for k in range(2, len(coefficients)):
        result = result * x + coefficients[k]
    return result


@jit_inline
def wrap_angle(angle: Vector) -> Vector:
    """Wrap `angle` into [−π, π]."""
    return angle - rint(angle * (0.5 / pi)) * (2 * pi)


@jit_inline
def compute_dr2(dx: Vector, dy: Vector) -> Vector:
    """Return ΔR² for the differences `dx` in η and `dy` in φ, where |dy| ≤ 2π."""
    dy = absolute(dy)
    dy = minimum(dy, 2 * pi - dy)
    return dx * dx + dy * dy


@jit_inline
def has_wrapped_pair(y: Array, start: int, stop: int) -> bool:
    """Return whether two of the angles `y[start:stop]` differ by more than π, so that ΔR is not Euclidean."""
    min_y, max_y = np.inf, -np.inf
    for i in range(np.uint64(start), np.uint64(stop)):
        min_y, max_y = min(min_y, y[i]), max(max_y, y[i])
    return max_y - min_y > pi


@jit_inline
def compute_sincos(angle: Vector) -> tuple[Vector, Vector]:
    """Return the sine and cosine, accurate to 1e-12 on [−π, π]."""
    half_angle = angle * 0.5
    sine = half_angle * evaluate_polynomial(half_angle * half_angle, _SINE)
    cosine = evaluate_polynomial(half_angle * half_angle, _COSINE)
    return 2 * sine * cosine, 1 - 2 * sine * sine


@jit_inline
def compute_azimuth(x: Vector, y: Vector, r: Vector) -> Vector:
    """Return atan2(y, x) modulo 2π, accurate to 1e-11. `r` is hypot(x, y)."""
    adjacent = r + absolute(x)
    quarter_tangent = y / maximum(adjacent + sqrt(2 * r * adjacent), 1e-300)  # the tangent of a quarter of the angle
    angle = 4 * quarter_tangent * evaluate_polynomial(quarter_tangent * quarter_tangent, _ARCTAN)
    return where(x < 0, pi - angle, angle)


@jit_inline
def compute_power(base: Vector, exponent: float) -> Vector:
    """Return base ** exponent, accurate to about 1e-6, for float32 `base` ≥ 0 and `exponent` > 0."""
    binary_exponent = (reinterpret(base, np.int32) - _SQRT_HALF_BITS) >> 23
    mantissa = reinterpret(reinterpret(base, np.int32) - binary_exponent * EXPONENT_UNIT, np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    logarithm = (convert(binary_exponent, np.float32) + ratio * evaluate_polynomial(ratio * ratio, _LOG2)) * exponent
    integer_part = rint(minimum(maximum(logarithm, -127), 128))
    scale = reinterpret(convert(integer_part, np.int32) * EXPONENT_UNIT + FLOAT_ONE_BITS, np.float32)
    return where(base > 0, scale * evaluate_polynomial(logarithm - integer_part, _EXP2), 0)


@jit_inline
def compute_dr_power(dr2: Vector, beta: float) -> Vector:
    """Return ΔR^β from float32 ΔR²."""
    if beta == 2:
        return dr2
    if beta == 1:
        return sqrt(dr2)
    if beta == 0.5:
        return sqrt(sqrt(dr2))
    return compute_power(dr2, beta / 2)
