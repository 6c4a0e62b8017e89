"""Jet Rotational Metrics: the global minimum over the ring's angle, by branch and bound.

S(θ) is the cost of the ring at angle θ. Reassigning a particle to another ring point only adds a concave kink, so
wherever S″ ≤ c, S lies above the parabola of curvature c through an interval's endpoints. Intervals are bisected until
that lower bound excludes a value more than the tolerance below the current minimum. Each output is pruned by its own
values only, level by level, so it does not depend on which other outputs are computed. Pruning remains valid if S at an
endpoint is replaced by a lower bound, which the EMD uses at the angles where S cannot be below the current minimum.
"""

from math import pi

import numpy as np

from .jit import Array, jit, jit_inline
from .ring import (
    OUTPUT_COUNT,
    PERIOD,
    allocate_polar,
    compute_curvature_bounds,
    compute_nearest_costs,
    fill_polar,
)
from .ring_transport import RingWorkspace, compute_ring_transport_costs
from .simd import WIDTH, Vector, broadcast, get_buffer_length, load, maximum, minimum, pack_mask, store, where

# Relative tolerances. The remainder of the documented 1e-4 and 1e-3 covers rounding errors.
_NEAREST_TOLERANCE, _EMD_TOLERANCE = 6e-5, 6e-4
_ABSOLUTE_TOLERANCE = 1e-15
_GRID_SIZE = 4  # the number of angles in the first level
_INITIAL_CAPACITY = 64  # intervals per level

# An interval's state, with one lane per output: S at three angles, and the curvature term of the lower bound.
# _LEFT is infinite for an output that has pruned the interval.
_LEFT, _MIDDLE, _RIGHT, _CURVATURE = range(4)


@jit
def _allocate_intervals(capacity: int) -> tuple[Array, Array]:
    """Allocate the midpoint phases and the states of `capacity` intervals, for the current and the next level."""
    return np.zeros((2, capacity), np.int32), np.zeros((2, capacity, 4, WIDTH), np.float32)


@jit_inline
def _may_fall_below(left: Vector, right: Vector, curvature_bound: Vector, threshold: Vector) -> Vector:
    """Return whether left + (right − left) t − curvature_bound t (1 − t) < `threshold` for some t in [0, 1]."""
    lower = minimum(left, right)
    depth = maximum(curvature_bound - (maximum(left, right) - lower), 0)
    return depth * depth > 4 * curvature_bound * (lower - threshold)


@jit_inline
def _bisect_intervals(
    phases: Array,
    intervals: Array,
    level: int,
    interval_count: int,
    half_width: int,
    first_half: int,
    threshold: Vector,
) -> int:
    """Write the interval halves that some output cannot prune to the next level, and return their number."""
    next_count, next_level = 0, 1 - level
    for i in range(interval_count):
        curvature_bound = load(intervals, (level, i, _CURVATURE, 0))
        is_active = load(intervals, (level, i, _MIDDLE, 0)) < np.inf
        for half in range(first_half, 2):
            left, right = load(intervals, (level, i, _LEFT + half, 0)), load(intervals, (level, i, _MIDDLE + half, 0))
            is_candidate = _may_fall_below(left, right, curvature_bound, threshold) & is_active
            phases[next_level, next_count] = phases[level, i] + (2 * half - 1) * (half_width // 2)
            store(intervals, (next_level, next_count, _LEFT, 0), where(is_candidate, left, np.inf))
            store(intervals, (next_level, next_count, _RIGHT, 0), right)
            next_count += pack_mask(is_candidate) != 0
    return next_count


@jit
def compute_jrms(
    offsets: Array,
    z: Array,
    x: Array,
    y: Array,
    radius: float,
    ring_radii: Array,
    kappas: Array,
    searches: Array,
    betas: Array,
    rotate: bool,
    workspace: RingWorkspace | None,
) -> Array:
    """Return [jet, column, (JRM, θ)] for one ring radius per jet. With a `workspace`, the measure is the EMD.

    A row of `searches` holds n, two indices into `kappas`, and the column of each output or −1. `betas` holds each
    search's free β.
    """
    tolerance = _NEAREST_TOLERANCE if workspace is None else _EMD_TOLERANCE
    column_count = 0
    initial_left = np.full((len(searches), WIDTH), np.inf, np.float32)  # unused outputs start as pruned
    for search in range(len(searches)):
        for output in range(OUTPUT_COUNT):
            if searches[search, 3 + output] >= 0:
                initial_left[search, output], column_count = 0, column_count + 1
    out = np.empty((len(offsets) - 1, column_count, 2), np.float32)
    polar = allocate_polar(get_buffer_length(offsets), len(kappas))
    (phases, intervals) = _allocate_intervals(_INITIAL_CAPACITY)
    minima, minimum_phases = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.int32)

    for jet in range(len(out)):
        count = offsets[jet + 1] - offsets[jet]
        fill_polar(polar, z, x, y, offsets[jet], offsets[jet + 1], radius, ring_radii[jet], kappas)
        search = 0
        while count and search < len(searches):
            n, kappa_rows = searches[search, 0], (searches[search, 1], searches[search, 2])
            # The first level is a grid. Each point is the left endpoint of an interval that its bound covers.
            interval_count, half_width, level, first_half = (_GRID_SIZE if rotate else 1), PERIOD // _GRID_SIZE, 0, 1
            for i in range(interval_count):
                phases[0, i] = i * half_width
                store(intervals, (0, i, _LEFT, 0), load(initial_left, (search, 0)))
            best_cost, best_phase = broadcast(np.float32(np.inf)), broadcast(np.int32(0))
            if workspace is not None:
                workspace.solution_counts.fill(0)

            while interval_count and 2 * interval_count <= phases.shape[1]:
                radians = half_width * (2 * pi / PERIOD) / n
                for i in range(interval_count):
                    phase, is_active = phases[level, i], load(intervals, (level, i, _LEFT, 0)) < np.inf
                    costs = compute_nearest_costs(polar, count, n, kappa_rows, betas[search], phase)
                    store(intervals, (level, i, _MIDDLE, 0), where(is_active, costs, np.inf))
                    if workspace is not None:
                        store(minima, 0, best_cost)  # only a cost below the current minimum must be exact
                        midpoint_costs = intervals[level, i, _MIDDLE]
                        compute_ring_transport_costs(
                            polar, count, n, kappa_rows, betas[search], phase, minima, midpoint_costs, workspace
                        )
                    midpoint_cost = load(intervals, (level, i, _MIDDLE, 0))
                    best_phase = where(midpoint_cost < best_cost, phase, best_phase)
                    best_cost = minimum(midpoint_cost, best_cost)
                    if rotate:
                        bound = compute_curvature_bounds(
                            polar, count, n, kappa_rows, betas[search], phase, radians, workspace is not None
                        )
                        store(intervals, (level, i, _CURVATURE, 0), bound * (radians * radians / 2))
                for i in range(_GRID_SIZE if first_half else 0):
                    store(intervals, (0, i, _RIGHT, 0), load(intervals, (0, (i + 1) % _GRID_SIZE, _MIDDLE, 0)))
                threshold = best_cost * (1 - tolerance) - _ABSOLUTE_TOLERANCE
                interval_count = (
                    _bisect_intervals(phases, intervals, level, interval_count, half_width, first_half, threshold)
                    if rotate and half_width > 1
                    else 0
                )
                half_width, level, first_half = half_width // 2, 1 - level, 0

            if interval_count:  # the buffers are too small: enlarge them and repeat this search
                phases, intervals = _allocate_intervals(4 * phases.shape[1])
                continue
            store(minima, 0, best_cost)
            store(minimum_phases, 0, best_phase)
            for output in range(OUTPUT_COUNT):
                column = searches[search, 3 + output]
                if column >= 0:
                    out[jet, column, 0] = minima[output]
                    out[jet, column, 1] = (minimum_phases[output] & (PERIOD - 1)) * (2 * pi / PERIOD) / n
            search += 1
    return out
