"""N-subjettiness for many N and β from one clustering."""

import numpy as np

from .clustering import PHI, RAPIDITY, Tree
from .elementary import compute_dr2, compute_dr_power, compute_power, wrap_angle
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    Vector,
    allocate_aligned_floats,
    broadcast,
    convert,
    get_buffer_length,
    load,
    load_masked,
    minimum,
    reduce_sum,
    sqrt,
    store,
    where,
)

# The stopping rule of FastJet's one-pass axes. The values that experiments store depend on it.
_PRECISION, _MAX_ITERATIONS = 1e-4, 1000


@jit_inline
def _compute_min_dr2(dr2: Array, n: int) -> Vector:
    """Return the minimum of the first `n` vectors in `dr2`. Up to three more are read, and must be infinite."""
    min_dr2 = broadcast(np.float32(np.inf))
    for offset in range(0, n * WIDTH, 4 * WIDTH):
        pair_min = minimum(load(dr2, offset), load(dr2, offset + WIDTH))
        min_dr2 = minimum(
            minimum(pair_min, minimum(load(dr2, offset + 2 * WIDTH), load(dr2, offset + 3 * WIDTH))), min_dr2
        )
    return min_dr2


@jit
def compute_taus(
    offsets: Array,
    z: Array,
    x: Array,
    y: Array,
    tree: Tree,
    radius: float,
    axis_counts: Array,
    betas: Array,
) -> Array:
    """Return τ[jet, N, β] with the exclusive subjets of `tree` as axes. `axis_counts` holds N in ascending order."""
    capacity = get_buffer_length(offsets)
    out = np.zeros((len(offsets) - 1, len(axis_counts), len(betas)), np.float32)
    dr2 = allocate_aligned_floats((capacity + 3) * WIDTH)  # ΔR² to each axis
    nearest_dr2 = allocate_aligned_floats(len(axis_counts) * WIDTH)
    sums = allocate_aligned_floats(len(axis_counts) * len(betas) * WIDTH)

    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        if stop - start <= axis_counts[0]:
            continue
        nonzero_count = np.searchsorted(axis_counts, stop - start)
        for k in range(nonzero_count * len(betas)):
            store(sums, k * WIDTH, broadcast(np.float32(0)))
        for first in range(start, stop, WIDTH):
            vector_x, vector_y = load_masked(x, first, stop), load_masked(y, first, stop)
            for axis in range(axis_counts[nonzero_count - 1] + 3):
                store(dr2, axis * WIDTH, broadcast(np.float32(np.inf)))
            k = 0
            for step in range(np.uint64(axis_counts[nonzero_count - 1])):
                row = np.uint64(start) + step
                for part, axis in enumerate((np.int64(tree.split_branch[row]), np.int64(step))):
                    dx, dy = vector_x - tree.parts[row, part, RAPIDITY], vector_y - tree.parts[row, part, PHI]
                    store(dr2, axis * WIDTH, convert(compute_dr2(dx, dy), np.float32))
                if axis_counts[k] == step + 1:
                    store(nearest_dr2, k * WIDTH, _compute_min_dr2(dr2, axis_counts[k]))
                    k += 1
            weight = convert(load_masked(z, first, stop), np.float32)
            for beta_index in range(len(betas)):
                for k in range(nonzero_count):
                    sum_offset = (beta_index * nonzero_count + k) * WIDTH
                    term = compute_dr_power(load(nearest_dr2, k * WIDTH) * (1 / radius**2), betas[beta_index])
                    store(sums, sum_offset, load(sums, sum_offset) + weight * term)
        for beta_index in range(len(betas)):
            for k in range(nonzero_count):
                out[jet, k, beta_index] = reduce_sum(load(sums, (beta_index * nonzero_count + k) * WIDTH))
    return out


@jit_inline
def _assign_to_axes(
    axes: Array, n: int, x: Array, y: Array, start: int, stop: int, axis_indices: Array, dr2: Array
) -> None:
    """Write the index of each particle's nearest axis to `axis_indices`, and the ΔR² to that axis to `dr2`."""
    for first in range(start, stop, WIDTH):
        vector_x, vector_y = load_masked(x, first, stop), load_masked(y, first, stop)
        min_dr2, nearest_axis = broadcast(np.inf), broadcast(np.int64(0))
        for k in range(n):
            distance = compute_dr2(vector_x - axes[0, k], vector_y - axes[1, k])
            min_dr2, nearest_axis = minimum(distance, min_dr2), where(distance < min_dr2, k, nearest_axis)
        store(axis_indices, first - start, nearest_axis)
        store(dr2, first - start, min_dr2)


@jit_inline
def _update_axes(
    axes: Array,
    n: int,
    z: Array,
    x: Array,
    y: Array,
    start: int,
    stop: int,
    axis_indices: Array,
    particle_weights: Array,
    beta: float,
) -> float:
    """Move each axis to the mean of its particles, weighted by z ΔR^(β − 2), and return the mean displacement.

    `particle_weights` holds ΔR² on entry, and is overwritten with the weights.
    """
    for first in range(start, stop, WIDTH):
        regularised_dr2 = load(particle_weights, first - start) + _PRECISION**2
        if beta == 1:
            factor = 1 / sqrt(regularised_dr2)
        elif beta == 2:
            factor = broadcast(1.0)
        else:
            factor = (
                convert(compute_power(convert(regularised_dr2, np.float32), beta / 2), np.float64) / regularised_dr2
            )
        store(particle_weights, first - start, load_masked(z, first, stop) * factor)
    displacement = 0.0
    for k in range(n):
        weights = shift_x = shift_y = broadcast(0.0)
        for first in range(start, stop, WIDTH):
            weight = where(load(axis_indices, first - start) == k, load(particle_weights, first - start), 0)
            weights += weight
            shift_x += weight * (load_masked(x, first, stop) - axes[0, k])
            shift_y += weight * wrap_angle(load_masked(y, first, stop) - axes[1, k])
        norm = reduce_sum(weights)
        if norm > 0:
            dx, dy = reduce_sum(shift_x) / norm, reduce_sum(shift_y) / norm
            axes[0, k], axes[1, k] = axes[0, k] + dx, axes[1, k] + dy
            displacement += np.sqrt(dx * dx + dy * dy)
    return displacement / n


@jit
def compute_minimised_taus(
    offsets: Array,
    z: Array,
    x: Array,
    y: Array,
    tree: Tree,
    radius: float,
    axis_counts: Array,
    betas: Array,
    is_requested: Array,
) -> Array:
    """Return τ[jet, N, β] where `is_requested[N, β]`, with the kT axes moved to a local minimum of each τ."""
    capacity = get_buffer_length(offsets)
    out = np.zeros((len(offsets) - 1, len(axis_counts), len(betas)), np.float32)
    axes, axis_indices, dr2 = np.empty((2, capacity)), np.empty(capacity, np.int64), np.empty(capacity)
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        if stop - start <= axis_counts[0]:
            continue
        for flat_index in range(is_requested.size):
            k, beta_index = divmod(flat_index, len(betas))
            if not is_requested[k, beta_index] or axis_counts[k] >= stop - start:
                continue
            n = axis_counts[k]
            for step in range(n):
                row = start + step
                for part, axis in enumerate((np.int64(tree.split_branch[row]), np.int64(step))):
                    axes[0, axis], axes[1, axis] = tree.parts[row, part, RAPIDITY], tree.parts[row, part, PHI]
            iteration, displacement = 0, np.inf
            while True:
                _assign_to_axes(axes, n, x, y, start, stop, axis_indices, dr2)
                if not displacement > _PRECISION or iteration == _MAX_ITERATIONS:
                    break
                iteration = iteration + 1
                displacement = _update_axes(axes, n, z, x, y, start, stop, axis_indices, dr2, betas[beta_index])
            tau = broadcast(np.float32(0))
            for first in range(start, stop, WIDTH):
                term = compute_dr_power(convert(load(dr2, first - start) / radius**2, np.float32), betas[beta_index])
                tau += convert(load_masked(z, first, stop), np.float32) * term
            out[jet, k, beta_index] = reduce_sum(tau)
    return out
