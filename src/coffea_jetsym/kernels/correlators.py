"""Generalised energy correlation functions of two, three and four particles.

The sums run over i > j > k > l, with the last index in the SIMD lanes. The matrix of angles is zero on and above its
diagonal. Every term has its smallest angle as a factor, so the lanes that violate the ordering contribute nothing.
"""

import numpy as np

from .elementary import compute_dr2, compute_dr_power
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    Vector,
    allocate_aligned_floats,
    broadcast,
    convert,
    get_buffer_length,
    get_lane_indices,
    load,
    load_masked,
    maximum,
    minimum,
    reduce_sum,
    reinterpret,
    store,
    where,
)

# The (particle count, angle count) of each output column.
CORRELATORS = ((2, 1), (3, 1), (3, 2), (3, 3), (4, 1), (4, 2), (4, 3), (4, 4), (4, 5), (4, 6))
_FIRST_TRIPLE_COLUMN, _FIRST_QUADRUPLE_COLUMN = 1, 4


@jit_inline
def _minimum(a: Vector, b: Vector) -> Vector:
    """Compare non-negative float32 values as integers, which leaves the floating-point units to the products."""
    return reinterpret(minimum(reinterpret(a, np.int32), reinterpret(b, np.int32)), np.float32)


@jit_inline
def _maximum(a: Vector, b: Vector) -> Vector:
    return reinterpret(maximum(reinterpret(a, np.int32), reinterpret(b, np.int32)), np.float32)


@jit_inline
def _fill_dr2(dr2: Array, x: Array, y: Array, start: int, stop: int) -> float:
    """Fill the lower triangle of `dr2` with ΔR² / scale², and return the scale. It keeps powers in float32's range."""
    scale2 = 1e-30
    for i in range(np.uint64(start), np.uint64(stop)):
        scale2 = max(scale2, x[i] * x[i] + y[i] * y[i])
    for first in range(0, stop - start, WIDTH):
        vector_x, vector_y = load_masked(x, start + first, stop), load_masked(y, start + first, stop)
        for i in range(first + 1, stop - start):
            particle = np.uint64(start + i)
            values = convert(compute_dr2(vector_x - x[particle], vector_y - y[particle]) * (1 / scale2), np.float32)
            store(dr2, (i, first), where(get_lane_indices() < i - first, values, 0))
    return np.sqrt(scale2)


@jit_inline
def _fill_angles(angles: Array, dr2: Array, weights: Array, count: int, beta: float) -> float:
    """Fill the lower triangle of `angles` with ΔR^β, and return the sum over pairs."""
    total = broadcast(0.0)
    for first in range(0, count, WIDTH):
        sums = broadcast(np.float32(0))
        for i in range(count - 1, first, -1):
            values = compute_dr_power(load(dr2, (i, first)), beta)
            store(angles, (i, first), values)
            sums += values * weights[np.uint64(i)]
        total += convert(sums, np.float64) * convert(load(weights, first), np.float64)
    return reduce_sum(total)


@jit_inline
def _sum_triples(angles: Array, weights: Array, weighted_row: Array, count: int) -> tuple[float, float, float]:
    """Return the sums over triples with their one, two and three smallest angles. `weighted_row` is scratch space."""
    sums1 = sums2 = sums3 = broadcast(np.float32(0))
    for i in range(count - 1, 1, -1):
        row = np.uint64(i)
        for first in range(0, i, WIDTH):
            store(weighted_row, first, load(angles, (i, first)) * load(weights, first))
        for first in range((i - 2) & -WIDTH, -1, -WIDTH):  # soft particles first, which limits rounding errors
            ik = load(angles, (i, first))
            inner1 = inner2 = inner3 = broadcast(np.float32(0))
            for j in range(np.uint64(first + 1), row):
                jk, weighted_ij = load(angles, (j, first)), broadcast(weighted_row[j])
                weighted_smaller = _minimum(ik, jk) * weights[j]
                inner1 += _minimum(weighted_smaller, weighted_ij)
                inner2 += _minimum(_maximum(ik, jk), broadcast(angles[row, j])) * weighted_smaller
                inner3 += jk * weighted_ij
            pair_weights = load(weights, first) * weights[row]
            sums1 += inner1 * pair_weights
            sums2 += inner2 * pair_weights
            sums3 += inner3 * ik * pair_weights
    return reduce_sum(sums1), reduce_sum(sums2), reduce_sum(sums3)


@jit_inline
def _sort_pair(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return _minimum(a, b), _maximum(a, b)


@jit_inline
def _sort_triple(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    a, b = _sort_pair(a, b)
    b, c = _sort_pair(b, c)
    a, b = _sort_pair(a, b)
    return a, b, c


@jit_inline
def _multiply_smallest(left: tuple[Vector, ...], right: tuple[Vector, ...], factor_count: int) -> Vector:
    """Return the product of the `factor_count` smallest values in the sorted triples `left` and `right`."""
    a, b, c = left
    d, e, f = right
    if factor_count == 1:
        return _minimum(a, d)
    if factor_count == 2:
        return _minimum(a, e) * _minimum(b, d)
    if factor_count == 3:
        return _minimum(a, f) * _minimum(b, e) * _minimum(c, d)
    if factor_count == 4:
        return _minimum(b, f) * _minimum(c, e) * a * d
    return (_minimum(c, f) if factor_count == 5 else c * f) * a * b * d * e


@jit_inline
def _sum_quadruples(angles: Array, weights: Array, count: int, angle_count: int) -> float:
    """Return the sum over quadruples with their `angle_count` smallest angles."""
    total = broadcast(0.0)
    for first in range(0, count, WIDTH):
        lane_weights = convert(load(weights, first), np.float64)
        for i in range(np.uint64(first + 3), np.uint64(count)):
            outer = broadcast(np.float32(0))
            for j in range(np.uint64(first + 2), i):
                left = _sort_triple(load(angles, (i, first)), load(angles, (j, first)), broadcast(angles[i, j]))
                inner = broadcast(np.float32(0))
                for k in range(np.uint64(first + 1), j):
                    right = _sort_triple(broadcast(angles[i, k]), broadcast(angles[j, k]), load(angles, (k, first)))
                    inner += _multiply_smallest(left, right, angle_count) * weights[k]
                outer += inner * weights[j]
            total += convert(outer, np.float64) * lane_weights * weights[i]
    return reduce_sum(total)


@jit
def compute_correlators(offsets: Array, z: Array, x: Array, y: Array, betas: Array, is_requested: Array) -> Array:
    """Return values[jet, β, column of CORRELATORS] where `is_requested[β, column]`. ΔR² is computed once for all β."""
    capacity = get_buffer_length(offsets)
    stride = capacity | WIDTH  # an odd number of cache lines, so that the rows use all cache sets
    dr2 = allocate_aligned_floats(capacity * stride).reshape(capacity, stride)
    angles = allocate_aligned_floats(capacity * stride).reshape(capacity, stride)
    weights, weighted_row = allocate_aligned_floats(capacity), allocate_aligned_floats(capacity)
    out = np.zeros((len(offsets) - 1, len(betas), len(CORRELATORS)))
    needs_triples = is_requested[:, _FIRST_TRIPLE_COLUMN:_FIRST_QUADRUPLE_COLUMN].sum(axis=1)
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        for first in range(start, stop, WIDTH):
            store(weights, first - start, convert(load_masked(z, first, stop), np.float32))
        scale = _fill_dr2(dr2, x, y, start, stop)
        for index, beta in enumerate(betas):
            unit = scale**beta
            out[jet, index, 0] = _fill_angles(angles, dr2, weights, stop - start, beta) * unit
            if needs_triples[index]:
                for k, total in enumerate(_sum_triples(angles, weights, weighted_row, stop - start)):
                    out[jet, index, _FIRST_TRIPLE_COLUMN + k] = total * unit ** (k + 1)
            for k in range(len(CORRELATORS) - _FIRST_QUADRUPLE_COLUMN):
                if is_requested[index, _FIRST_QUADRUPLE_COLUMN + k]:
                    total = _sum_quadruples(angles, weights, stop - start, k + 1)
                    out[jet, index, _FIRST_QUADRUPLE_COLUMN + k] = total * unit ** (k + 1)
    return out
