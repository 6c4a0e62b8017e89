"""The EMD between a jet and a ring at a given angle, or a lower bound where that suffices.

Any potentials give a lower bound, at a small fraction of the cost of a solution. The optimal potentials vary
continuously with the angle, so those interpolated between the two nearest solved angles give a tight bound, and a
warm start if the bound is too low. Each output has its own solutions, and so does not depend on the other outputs.
"""

from math import pi
from typing import NamedTuple

import numpy as np

from .elementary import compute_dr_power
from .jit import Array, jit_inline
from .ring import OUTPUT_COUNT, PERIOD, SEARCH_BETAS, PolarParticles, compute_squared_sine
from .simd import WIDTH, broadcast, convert, load, store
from .transport import Workspace, allocate_workspace, solve_transport

_HISTORY_LENGTH = 32  # solutions kept for each output; a further one replaces the oldest


class RingWorkspace(NamedTuple):
    """The solver's buffers, and the solutions of the current search."""

    solver: Workspace
    dr2: Array  # [point, particle]
    solution_counts: Array  # [output]
    solution_phases: Array  # [output, solution], from 0 to PERIOD
    solution_potentials: Array  # [output, solution, 1 + point], extended cyclically by one point at each end


def allocate_ring_workspace(offsets: Array, point_count: int) -> RingWorkspace:
    """Allocate buffers for the largest jet in `offsets` and rings of up to `point_count` points."""
    solver = allocate_workspace(offsets, point_count)
    return RingWorkspace(
        solver=solver,
        dr2=np.empty_like(solver.cost),
        solution_counts=np.zeros(OUTPUT_COUNT, np.int64),
        solution_phases=np.empty((OUTPUT_COUNT, _HISTORY_LENGTH), np.int64),
        solution_potentials=np.zeros((OUTPUT_COUNT, _HISTORY_LENGTH, len(solver.potentials) + 2), np.float32),
    )


@jit_inline
def _interpolate_potentials(workspace: RingWorkspace, n: int, output: int, phase: int) -> None:
    """Set the solver's potentials by linear interpolation between the solutions on either side of `phase`."""
    solution_count = min(workspace.solution_counts[output], _HISTORY_LENGTH)
    left = right = 0
    left_gap = right_gap = PERIOD
    for solution in range(solution_count):
        gap = (phase - workspace.solution_phases[output, solution]) & (PERIOD - 1)
        left, left_gap = (solution if gap < left_gap else left), min(gap, left_gap)
        right, right_gap = (solution if PERIOD - gap < right_gap else right), min(PERIOD - gap, right_gap)
    # A rotation by one period maps each point to the next, so a neighbour beyond the period is read with a shift.
    left_shift, right_shift = 1 - (phase < left_gap), 1 + (phase + right_gap >= PERIOD)
    fraction = left_gap / (left_gap + right_gap)
    for first in range(0, n, WIDTH):
        left_potentials = load(workspace.solution_potentials, (output, left, first + left_shift))
        right_potentials = load(workspace.solution_potentials, (output, right, first + right_shift))
        potentials = left_potentials * (1 - fraction) + right_potentials * fraction
        store(workspace.solver.potentials, first, potentials if solution_count else broadcast(np.float32(0)))


@jit_inline
def _record_solution(workspace: RingWorkspace, n: int, output: int, phase: int) -> None:
    solution = workspace.solution_counts[output] % _HISTORY_LENGTH
    workspace.solution_counts[output] += 1
    workspace.solution_phases[output, solution] = phase
    potentials = workspace.solution_potentials[output, solution]
    for point in range(n):
        potentials[1 + point] = workspace.solver.potentials[point]
    potentials[0], potentials[n + 1] = potentials[n], potentials[1]


@jit_inline
def compute_ring_transport_costs(
    polar: PolarParticles,
    count: int,
    n: int,
    kappa_rows: tuple[int, int],
    free_beta: float,
    phase: int,
    cutoffs: Array,
    costs: Array,
    workspace: RingWorkspace,
) -> None:
    """Replace each finite entry of `costs` by the cost of transporting 1/n of the weight to each ring point.

    An output's cost is exact if it is below its entry in `cutoffs`. Otherwise it may be a lower bound.
    """
    solver, unsigned_phase = workspace.solver, phase & (PERIOD - 1)
    for point in range(n):
        direction = (point * PERIOD + unsigned_phase) // n
        for i in range(0, count, WIDTH):
            half_angle = convert(direction - load(polar.phase, i), np.float32) * (pi / PERIOD)
            store(workspace.dr2, (point, i), compute_squared_sine(half_angle) * load(polar.b, i) + load(polar.a, i))

    filled_beta = 0.0
    for output in range(OUTPUT_COUNT):
        if costs[output] < np.inf:
            beta = SEARCH_BETAS[output // 2] if output > 1 else free_beta
            weights = polar.weights[kappa_rows[output % 2]]
            for point in range(n if beta != filled_beta else 0):  # the two κ share the cost matrix
                for i in range(0, count, WIDTH):
                    store(solver.cost, (point, i), compute_dr_power(load(workspace.dr2, (point, i)), beta))
            filled_beta = beta
            _interpolate_potentials(workspace, n, output, unsigned_phase)
            costs[output], is_solved = solve_transport(solver, weights, count, n, cutoffs[output])
            if is_solved:
                _record_solution(workspace, n, output, unsigned_phase)
