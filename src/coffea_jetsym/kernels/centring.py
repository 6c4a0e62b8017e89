"""Select, sort and centre each jet's particles. All other kernels take the result."""

import numpy as np

from .elementary import compute_sincos, wrap_angle
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    broadcast,
    get_buffer_length,
    load,
    load_masked,
    reduce_sum,
    reinterpret,
    sqrt,
    store,
    store_masked,
    where,
)

# A larger |η| is a placeholder such as −999, and e^η would overflow in the clustering.
MAX_ABS_ETA = 100.0


@jit_inline
def _passes_pt_cut(pt: float, min_pt: float) -> bool:
    return (pt > 0) & (pt >= min_pt)


@jit
def count_particles(offsets: Array, pt: Array, eta: Array, phi: Array, min_pt: float) -> Array:
    """Return each jet's number of selected particles, or 0 if any particle other than padding is unphysical."""
    counts = np.empty(len(offsets) - 1, np.int64)
    for jet in range(len(counts)):
        selected_count = invalid_count = 0
        for i in range(np.uint64(offsets[jet]), np.uint64(offsets[jet + 1])):
            is_valid = (pt[i] > 0) & (pt[i] < np.inf) & (abs(eta[i]) < MAX_ABS_ETA) & (abs(phi[i]) < np.inf)
            invalid_count += (pt[i] != 0) & (not is_valid)
            selected_count += _passes_pt_cut(pt[i], min_pt)
        counts[jet] = 0 if invalid_count else selected_count
    return counts


@jit_inline
def _rank_keys(keys: Array, count: int, ranks: Array) -> None:
    """Rank distinct `keys` in descending order by counting, so that no branch depends on the data."""
    for first in range(0, count, WIDTH):
        key_vector, rank = load(keys, first), broadcast(np.int32(0))
        for other in range(count):
            rank = where(key_vector < keys[other], rank + 1, rank)
        store(ranks, first, rank)


@jit_inline
def _sorts_before(i: int, j: int, pt: Array, eta: Array, phi: Array) -> bool:
    """Return whether particle `i` sorts before `j`: by descending pT, then ascending η, then ascending φ."""
    if pt[i] != pt[j]:
        return pt[i] > pt[j]
    return eta[i] < eta[j] if eta[i] != eta[j] else phi[i] < phi[j]


@jit
def centre_jets(
    input_offsets: Array,
    pt: Array,
    eta: Array,
    phi: Array,
    min_pt: float,
    offsets: Array,
    source_rows: Array,
    z: Array,
    x: Array,
    y: Array,
    summary: Array,
) -> None:
    """Fill `z`, `x`, `y`, each particle's input row in `source_rows`, and each jet's `summary`: ΣpT, centre η, r̄.

    `input_offsets` delimits the jets in `pt`, `eta` and `phi`, and `offsets` in the outputs. Particles are sorted
    before any summation, so all later results are bit-identical for any input order.
    """
    capacity = get_buffer_length(offsets)
    rows, keys, ranks = np.empty(capacity + 1, np.int64), np.zeros(capacity, np.int32), np.empty(capacity, np.int32)
    for jet in range(len(offsets) - 1):
        start, stop = offsets[jet], offsets[jet + 1]
        if start == stop:
            summary[jet, 0] = summary[jet, 1] = summary[jet, 2] = np.nan
            continue
        count = 0
        for row in range(input_offsets[jet], input_offsets[jet + 1]):
            rows[count] = row
            count += _passes_pt_cut(pt[row], min_pt)

        index_range = 1
        while index_range < count:
            index_range *= 2
        for i in range(count):  # the index replaces the low bits, which makes the keys distinct
            keys[i] = reinterpret(np.float32(pt[rows[i]]), np.int32) & -index_range | i
        _rank_keys(keys, count, ranks)
        for i in range(count):
            source_rows[start + ranks[i]] = rows[i]
        for i in range(start + 1, stop):  # an insertion sort corrects the order of the truncated keys
            row, position = source_rows[i], i
            while position > start and _sorts_before(row, source_rows[position - 1], pt, eta, phi):
                source_rows[position] = source_rows[position - 1]
                position -= 1
            source_rows[position] = row

        # Coordinates are relative to the leading particle, so that exactly collinear particles get exactly zero.
        leading_eta, leading_phi = np.float64(eta[source_rows[start]]), np.float64(phi[source_rows[start]])
        for i in range(start, stop):
            row = source_rows[i]
            z[i], x[i], y[i] = pt[row], eta[row] - leading_eta, phi[row] - leading_phi
        pt_sums = eta_sums = sine_sums = cosine_sums = broadcast(0.0)
        for i in range(start, stop, WIDTH):
            weight = load_masked(z, i, stop)
            sine, cosine = compute_sincos(wrap_angle(load_masked(y, i, stop)))
            pt_sums, eta_sums = pt_sums + weight, eta_sums + weight * load_masked(x, i, stop)
            sine_sums, cosine_sums = sine_sums + weight * sine, cosine_sums + weight * cosine
        sum_pt = reduce_sum(pt_sums)
        centre_x, centre_y = reduce_sum(eta_sums) / sum_pt, np.arctan2(reduce_sum(sine_sums), reduce_sum(cosine_sums))

        radius_sums = broadcast(0.0)
        for i in range(start, stop, WIDTH):
            fraction = load_masked(z, i, stop) / sum_pt
            dx, dy = load_masked(x, i, stop) - centre_x, wrap_angle(load_masked(y, i, stop) - centre_y)
            store_masked(z, i, stop, fraction)
            store_masked(x, i, stop, dx)
            store_masked(y, i, stop, dy)
            radius_sums += fraction * sqrt(dx * dx + dy * dy)
        summary[jet, 0], summary[jet, 1], summary[jet, 2] = sum_pt, leading_eta + centre_x, reduce_sum(radius_sums)
