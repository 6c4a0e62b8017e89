"""Execute a contraction program for energy flow polynomials on each jet.

Every term is positive, so float32 has no cancellation error. Vectors and matrices are padded to a multiple of the SIMD
width, and the padding has zero weight. They share one buffer, `memory`: the parameters `out`, `v`, `a` and `b` are
offsets into it, `count` is the particle count and `stride` the distance between rows.
"""

import llvmlite.binding
import numpy as np

from .elementary import compute_dr2, compute_dr_power, has_wrapped_pair
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    allocate_aligned_floats,
    broadcast,
    convert,
    get_buffer_length,
    load,
    load_masked,
    maximum,
    pad_length,
    reduce_sum,
    store,
    transpose_block,
)

(
    ANGLES,  # the matrix ΔR^β, always in slot 0
    WEIGHTS,  # the vector z, always in slot 0
    PINNED_ROW,  # ΔR^β to the pinned particle
    VECTOR_MULTIPLY,  # u[i] v[i]
    HADAMARD,  # A[i, j] B[i, j]
    REDUCE,  # Σ_k v[k] A[k, j], or Σ_k v[k] A[k, j] B[k, j]
    PRODUCT,  # Σ_k v[k] A[k, i] B[k, j]
    SYMMETRIC_PRODUCT,  # a product that is symmetric: one triangle is computed, then mirrored
    VECTOR_SUM,  # Σ_k v[k], in every entry
    OUTPUT,
) = range(10)


def _has_avx512() -> bool:
    try:
        return bool(llvmlite.binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot detect the features on this platform
        return False


_PANEL_DEPTH = 128  # rows of a matrix product that are summed at a time, chosen to fit in the CPU cache
_TILE_ROWS = 8 if _has_avx512() else 4  # limited by the register count; does not affect the values


@jit_inline
def _pad_row_count(count: int) -> int:
    """Round `count` up to a multiple of 4, because matrices are read four rows at a time."""
    return (count + 3) & -4


@jit_inline
def _get_stride(count: int) -> int:
    """Return the distance between rows: an odd number of cache lines, so that a column uses all the cache sets."""
    return pad_length(count) | WIDTH


@jit_inline
def _multiply_matrices(
    memory: Array, out: int, v: int, a: int, b: int, count: int, stride: int, panel: Array, is_symmetric: bool
) -> None:
    """Compute out[i, j] = Σ_k v[k] a[k, i] b[k, j], in tiles of `_TILE_ROWS` rows by `WIDTH` columns."""
    for first in range(0, count, _PANEL_DEPTH):
        depth = min(_PANEL_DEPTH, count - first)
        for j in range(0, count, WIDTH):
            for k in range(depth):
                store(panel, k * WIDTH, load(memory, b + (first + k) * stride + j) * memory[np.uint64(v + first + k)])
            for i in range(j if is_symmetric else 0, count, _TILE_ROWS):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast(np.float32(0))
                for k in range(depth):
                    row, offset = load(panel, k * WIDTH), a + (first + k) * stride + i
                    s0, s1 = s0 + row * memory[np.uint64(offset)], s1 + row * memory[np.uint64(offset + 1)]
                    s2, s3 = s2 + row * memory[np.uint64(offset + 2)], s3 + row * memory[np.uint64(offset + 3)]
                    if _TILE_ROWS > 4:
                        s4, s5 = s4 + row * memory[np.uint64(offset + 4)], s5 + row * memory[np.uint64(offset + 5)]
                        s6, s7 = s6 + row * memory[np.uint64(offset + 6)], s7 + row * memory[np.uint64(offset + 7)]
                offset = out + i * stride + j
                for sums in (s0, s1, s2, s3, s4, s5, s6, s7)[:_TILE_ROWS]:
                    store(memory, offset, load(memory, offset) + sums if first else sums)
                    offset += stride
    if is_symmetric:
        for offset in range(count * stride, pad_length(count) * stride, WIDTH):  # these rows become padding columns
            store(memory, out + offset, broadcast(np.float32(0)))
        for i in range(WIDTH, count, WIDTH):
            for j in range(0, i, WIDTH):
                transpose_block(memory, out + i * stride + j, out + j * stride + i, stride)


@jit_inline
def _multiply_by_dr2(memory: Array, out: int, v: int, b: int, x: Array, y: Array, stride: int) -> None:
    """Compute out[i, j] = Σ_k v[k] ΔR²[k, i] b[k, j] at a cost of M², for a jet in which no Δφ wraps.

    Column j weights the particles by v[k] b[k, j]. By the parallel axis theorem, out[i, j] is their second moment about
    their centroid, plus their total weight times the ΔR² from the centroid to particle i. Nothing cancels.
    """
    count = len(x)
    for j in range(0, count, WIDTH):
        total = centre_x = centre_y = broadcast(0.0)
        for k in range(count):
            weight = convert(load(memory, b + k * stride + j) * memory[np.uint64(v + k)], np.float64)
            total, centre_x, centre_y = total + weight, centre_x + weight * x[k], centre_y + weight * y[k]
        centre_x, centre_y = centre_x / maximum(total, 1e-300), centre_y / maximum(total, 1e-300)
        second_moment = broadcast(np.float32(0))
        for k in range(count):
            dx, dy = convert(centre_x - x[k], np.float32), convert(centre_y - y[k], np.float32)
            dr2 = dx * dx + dy * dy
            store(memory, out + k * stride + j, dr2)
            second_moment += load(memory, b + k * stride + j) * memory[np.uint64(v + k)] * dr2
        for i in range(_pad_row_count(count)):
            dr2 = load(memory, out + i * stride + j) if i < count else broadcast(np.float32(0))
            store(memory, out + i * stride + j, dr2 * convert(total, np.float32) + second_moment)


@jit_inline
def _reduce_rows(memory: Array, out: int, v: int, a: int, b: int, count: int, stride: int) -> None:
    """Compute out[j] = Σ_k v[k] a[k, j] b[k, j], four rows at a time. A negative `b` omits that factor."""
    for j in range(0, count, WIDTH):
        store(memory, out + j, broadcast(np.float32(0)))
    for k in range(0, count, 4):
        offset = np.uint64(v + k)
        weights = (
            memory[offset],
            memory[offset + np.uint64(1)],
            memory[offset + np.uint64(2)],
            memory[offset + np.uint64(3)],
        )
        for j in range(0, count, WIDTH):
            sums = load(memory, out + j)
            for row in range(4):
                entry_offset = (k + row) * stride + j
                entries = (
                    load(memory, a + entry_offset) * load(memory, b + entry_offset)
                    if b >= 0
                    else load(memory, a + entry_offset)
                )
                sums += entries * weights[row]
            store(memory, out + j, sums)


@jit_inline
def _multiply_elementwise(memory: Array, out: int, left: int, right: int, length: int) -> None:
    for i in range(0, length, WIDTH):
        store(memory, out + i, load(memory, left + i) * load(memory, right + i))


@jit
def compute_efps(
    offsets: Array,
    z: Array,
    x: Array,
    y: Array,
    jet_indices: Array,
    beta: float,
    steps: Array,
    first_pinned_step: int,
    vector_count: int,
    matrix_count: int,
    column_count: int,
) -> Array:
    """Execute the `steps` of a contraction program, and return values[row, column] with a row per jet index."""
    capacity = _get_stride(get_buffer_length(offsets))
    memory = allocate_aligned_floats((vector_count + matrix_count * capacity) * capacity)
    panel = allocate_aligned_floats(_PANEL_DEPTH * WIDTH)
    out = np.zeros((len(jet_indices), column_count))
    for row, jet in enumerate(jet_indices):
        start, stop = offsets[jet], offsets[jet + 1]
        if start == stop:
            continue
        count, is_euclidean = stop - start, not has_wrapped_pair(y, start, stop)
        stride, row_count = _get_stride(count), _pad_row_count(count)
        matrix_offset, matrix_size = vector_count * stride, pad_length(count) * stride  # vectors come first
        for j in range(0, count, WIDTH):
            vector_x, vector_y = load_masked(x, start + j, stop), load_masked(y, start + j, stop)
            store(memory, j, convert(load_masked(z, start + j, stop), np.float32))
            for i in range(row_count):
                other = np.uint64(min(start + i, stop - 1))
                dr2 = convert(compute_dr2(vector_x - x[other], vector_y - y[other]), np.float32)
                store(memory, matrix_offset + i * stride + j, compute_dr_power(dr2, beta))

        for pinned in range(-1, count if first_pinned_step < len(steps) else 0):
            for step in range(0 if pinned < 0 else first_pinned_step, first_pinned_step if pinned < 0 else len(steps)):
                operation, target, operand_1 = steps[step, 0], steps[step, 1], steps[step, 2]
                operand_2, operand_3, left_exponent = steps[step, 3], steps[step, 4], steps[step, 5] * beta
                if operation == VECTOR_MULTIPLY:
                    _multiply_elementwise(memory, target * stride, operand_1 * stride, operand_2 * stride, count)
                elif operation == HADAMARD:
                    _multiply_elementwise(
                        memory,
                        matrix_offset + target * matrix_size,
                        matrix_offset + operand_1 * matrix_size,
                        matrix_offset + operand_2 * matrix_size,
                        row_count * stride,
                    )
                elif operation == REDUCE:
                    other_matrix = matrix_offset + operand_3 * matrix_size if operand_3 >= 0 else -1
                    _reduce_rows(
                        memory,
                        target * stride,
                        operand_1 * stride,
                        matrix_offset + operand_2 * matrix_size,
                        other_matrix,
                        count,
                        stride,
                    )
                elif left_exponent == 2 and is_euclidean:
                    _multiply_by_dr2(
                        memory,
                        matrix_offset + target * matrix_size,
                        operand_1 * stride,
                        matrix_offset + operand_3 * matrix_size,
                        x[start:stop],
                        y[start:stop],
                        stride,
                    )
                elif operation == PRODUCT or operation == SYMMETRIC_PRODUCT:  # noqa: SIM109
                    left, right = matrix_offset + operand_2 * matrix_size, matrix_offset + operand_3 * matrix_size
                    _multiply_matrices(
                        memory,
                        matrix_offset + target * matrix_size,
                        operand_1 * stride,
                        left,
                        right,
                        count,
                        stride,
                        panel,
                        operation != PRODUCT,
                    )
                elif operation == PINNED_ROW:
                    for j in range(0, count, WIDTH):
                        store(memory, target * stride + j, load(memory, matrix_offset + pinned * stride + j))
                elif operation == VECTOR_SUM:
                    sums = broadcast(np.float32(0))
                    for j in range(0, count, WIDTH):
                        sums += load(memory, operand_1 * stride + j)
                    for j in range(0, count, WIDTH):
                        store(memory, target * stride + j, broadcast(reduce_sum(sums)))
                else:
                    out[row, target] += memory[operand_1 * stride] * (1.0 if pinned < 0 else z[start + pinned])
    return out
