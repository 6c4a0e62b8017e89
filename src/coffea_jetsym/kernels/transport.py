"""Exact optimal transport from many weighted particles to a few sinks of equal demand.

Each particle is first assigned to the sink that minimises its cost minus the sink's dual potential. Weight then flows
from sinks with an excess to sinks with a deficit, along shortest paths in the graph of sinks. An edge's length is the
minimum extra cost of reassigning one particle. The potentials of a similar problem serve as a warm start, and give a
lower bound on the total cost before any weight is moved.
"""

from typing import NamedTuple

import numpy as np

from .elementary import compute_dr2
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    Vector,
    broadcast,
    convert,
    count_trailing_zeros,
    get_lane_indices,
    load,
    load_masked,
    minimum,
    pack_mask,
    reduce_min,
    reduce_sum,
    sqrt,
    store,
    where,
)

_ROUNDING_MARGIN = 4e-6  # allows for the relative rounding error of a float32 sum of positive terms


class Workspace(NamedTuple):
    """The solver's buffers. The last axis is padded to a multiple of the SIMD width."""

    cost: Array  # [sink, particle], filled by the caller; the padding must be finite
    potentials: Array  # [sink], at most 0: the caller sets the warm start, and the solver updates it
    transposed_cost: Array  # [particle, sink]
    initial_sinks: Array  # [particle]
    flows: Array  # [sink, particle], zero between calls
    members: Array  # [sink, :member_counts[sink]]: the particles that flow to the sink
    member_counts: Array
    transfer_cost: Array  # [from, to]: the minimum extra cost of reassigning a particle
    transfer_member: Array  # [from, to]: that particle's index in `members[from]`
    excess: Array
    distance: Array
    visited_penalty: Array  # added to a distance: infinite for padding and for visited sinks
    previous: Array


def allocate_workspace(offsets: Array, sink_count: int) -> Workspace:
    """Allocate buffers for the largest jet in `offsets`."""
    particle_count, padded_sink_count = (count + -count % WIDTH for count in (np.diff(offsets).max(), sink_count))
    return Workspace(
        cost=np.empty((sink_count, particle_count), np.float32),
        potentials=np.zeros(padded_sink_count, np.float32),
        transposed_cost=np.zeros((particle_count, padded_sink_count), np.float32),
        initial_sinks=np.empty(particle_count, np.int32),
        flows=np.zeros((sink_count, particle_count)),
        members=np.empty((sink_count, particle_count), np.uint32),
        member_counts=np.zeros(sink_count, np.uint32),
        transfer_cost=np.empty((sink_count, padded_sink_count), np.float32),
        transfer_member=np.zeros((sink_count, padded_sink_count), np.uint32),
        excess=np.empty(sink_count),
        distance=np.empty(padded_sink_count, np.float32),
        visited_penalty=np.empty(padded_sink_count, np.float32),
        previous=np.empty(padded_sink_count, np.uint32),
    )


@jit_inline
def _update_argmin(values: Vector, first: int, best_value: float, best_index: int) -> tuple[float, int]:
    """Return the minimum of `values` and its index if it is below `best_value`, and otherwise the previous pair."""
    vector_min = reduce_min(values)
    index = first + count_trailing_zeros(pack_mask(values == vector_min)) if vector_min < best_value else best_index
    return min(vector_min, best_value), index


@jit_inline
def _update_transfer_costs(workspace: Workspace, sink_count: int, sink: int, first_member: int) -> None:
    """Update the transfer costs of `sink` with its members from `first_member` on. 0 recomputes them all."""
    cost = workspace.transposed_cost
    for first in range(0, sink_count, WIDTH):
        transfer_cost = load(workspace.transfer_cost, (sink, first)) if first_member else broadcast(np.float32(np.inf))
        transfer_member = load(workspace.transfer_member, (sink, first))
        for k in range(np.uint32(first_member), workspace.member_counts[sink]):
            particle = workspace.members[sink, k]
            extra_cost = load(cost, (particle, first)) - cost[particle, sink]
            transfer_member = where(extra_cost < transfer_cost, k, transfer_member)
            transfer_cost = minimum(extra_cost, transfer_cost)
        store(workspace.transfer_cost, (sink, first), transfer_cost)
        store(workspace.transfer_member, (sink, first), transfer_member)


@jit_inline
def _find_nearest_deficit(workspace: Workspace, sink_count: int, source: int, tolerance: float) -> int:
    """Return the nearest sink with a deficit (Dijkstra), or −1. Update the potentials to give its path zero cost."""
    potentials, distance, previous = workspace.potentials, workspace.distance, workspace.previous
    for first in range(0, sink_count, WIDTH):
        sink_indices = get_lane_indices() + first
        store(distance, first, where(sink_indices == source, 0, broadcast(np.float32(np.inf))))
        store(workspace.visited_penalty, first, where(sink_indices < sink_count, 0, broadcast(np.float32(np.inf))))
    target, target_distance = np.int64(source), np.float32(0)
    while target >= 0 and workspace.excess[target] >= -tolerance:
        current, path_offset = target, target_distance + potentials[target]
        target, target_distance = -1, np.float32(np.inf)
        for first in range(0, sink_count, WIDTH):
            penalty = where(get_lane_indices() + first == current, np.inf, load(workspace.visited_penalty, first))
            reduced_cost = load(workspace.transfer_cost, (current, first)) - load(potentials, first)
            old_distance, new_distance = load(distance, first), reduced_cost + penalty + path_offset
            store(workspace.visited_penalty, first, penalty)
            store(previous, first, where(new_distance < old_distance, current, load(previous, first)))
            store(distance, first, minimum(new_distance, old_distance))
            target_distance, target = _update_argmin(
                minimum(new_distance, old_distance) + penalty, first, target_distance, target
            )
    for first in range(0, sink_count if target >= 0 else 0, WIDTH):
        store(potentials, first, load(potentials, first) + minimum(load(distance, first) - target_distance, 0))
    return int(target)


@jit_inline
def _compute_path_capacity(workspace: Workspace, source: int, sink: int) -> float:
    """Return the maximum flow along the path from `source` to `sink`."""
    members, transfer_member, previous = workspace.members, workspace.transfer_member, workspace.previous
    amount = np.inf
    while sink != source:
        from_sink = previous[sink]
        previous_sink = previous[from_sink]
        particle = members[from_sink, transfer_member[from_sink, sink]]
        if from_sink != source and members[previous_sink, transfer_member[previous_sink, from_sink]] == particle:
            # Rounding routed one particle through an intermediate sink, whose flow would limit the path. Skip it.
            previous[sink] = previous_sink
            transfer_member[previous_sink, sink] = transfer_member[previous_sink, from_sink]
        else:
            amount, sink = min(amount, workspace.flows[from_sink, particle]), from_sink
    return amount


@jit_inline
def _transfer_flow(workspace: Workspace, sink_count: int, from_sink: int, to_sink: int, amount: float) -> None:
    """Move `amount` of the cheapest particle's flow from `from_sink` to `to_sink`."""
    members, flows, member_counts = workspace.members, workspace.flows, workspace.member_counts
    member_index = workspace.transfer_member[from_sink, to_sink]
    particle = members[from_sink, member_index]
    if flows[to_sink, particle] == 0:
        members[to_sink, member_counts[to_sink]] = particle
        member_counts[to_sink] += 1
        _update_transfer_costs(workspace, sink_count, to_sink, member_counts[to_sink] - 1)
    flows[to_sink, particle] += amount
    flows[from_sink, particle] -= amount
    if flows[from_sink, particle] == 0:
        member_counts[from_sink] -= 1
        members[from_sink, member_index] = members[from_sink, member_counts[from_sink]]
        _update_transfer_costs(workspace, sink_count, from_sink, 0)


@jit_inline
def _assign_particles(workspace: Workspace, weights: Array, count: int, sink_count: int) -> float:
    """Set `initial_sinks` from the potentials. Return their dual objective, a lower bound on the total cost."""
    weighted_costs = weight_sums = broadcast(np.float32(0))
    for first in range(0, count, WIDTH):
        min_cost, best_sink = broadcast(np.float32(np.inf)), broadcast(np.int32(0))
        for sink in range(np.uint32(sink_count)):
            reduced_cost = load(workspace.cost, (sink, first)) - workspace.potentials[sink]
            best_sink = where(reduced_cost < min_cost, sink, best_sink)
            min_cost = minimum(reduced_cost, min_cost)
        store(workspace.initial_sinks, first, best_sink)
        weight = convert(load_masked(weights, first, count), np.float32)
        weighted_costs, weight_sums = weighted_costs + weight * min_cost, weight_sums + weight
    potential_sum = 0.0
    for sink in range(np.uint32(sink_count)):
        potential_sum += workspace.potentials[sink]
    return reduce_sum(weighted_costs) * (1 - _ROUNDING_MARGIN) + reduce_sum(weight_sums) * potential_sum / sink_count


@jit_inline
def _balance_sinks(workspace: Workspace, weights: Array, count: int, sink_count: int) -> float:
    """Starting from `initial_sinks`, move weight until every sink has its demand. Return the total cost."""
    members, flows, member_counts, excess = (
        workspace.members,
        workspace.flows,
        workspace.member_counts,
        workspace.excess,
    )
    sinks, particles = range(np.uint32(sink_count)), range(np.uint32(count))
    for sink in sinks:
        member_counts[sink] = excess[sink] = 0
        for particle in particles:
            workspace.transposed_cost[particle, sink] = workspace.cost[sink, particle]
    demand = 0.0
    for particle in particles:
        sink = np.uint32(workspace.initial_sinks[particle])
        members[sink, member_counts[sink]], flows[sink, particle] = particle, weights[particle]
        member_counts[sink] += weights[particle] > 0
        excess[sink] += weights[particle]
        demand += weights[particle]
    demand /= sink_count
    for sink in sinks:
        excess[sink] -= demand
        _update_transfer_costs(workspace, sink_count, sink, 0)

    tolerance, total_cost = 1e-12 * demand, 0.0
    while True:
        source, max_excess = np.uint32(0), 0.0
        for sink in sinks:
            source, max_excess = (sink if excess[sink] > max_excess else source), max(excess[sink], max_excess)
        if not max_excess > tolerance * sink_count:
            break
        deficit_sink = _find_nearest_deficit(workspace, sink_count, source, tolerance)
        if deficit_sink < 0:  # no path exists only if the costs overflowed
            total_cost = np.nan
            break
        target = np.uint32(deficit_sink)
        amount = min(max_excess, -excess[target], _compute_path_capacity(workspace, source, target))
        excess[source] -= amount
        excess[target] += amount
        while target != source:  # in reverse, so that each sink's `transfer_member` is read before its members change
            _transfer_flow(workspace, sink_count, workspace.previous[target], target, amount)
            target = workspace.previous[target]

    for sink in sinks:
        for k in range(member_counts[sink]):
            total_cost += flows[sink, members[sink, k]] * workspace.cost[sink, members[sink, k]]
            flows[sink, members[sink, k]] = 0
    return total_cost


@jit_inline
def solve_transport(
    workspace: Workspace, weights: Array, count: int, sink_count: int, cutoff: float
) -> tuple[float, bool]:
    """Return the minimum total cost for the first `count` particles, and True.

    If the initial potentials give a lower bound of at least `cutoff`, return that bound and False instead.
    """
    lower_bound = _assign_particles(workspace, weights, count, sink_count)
    if lower_bound >= cutoff:
        return lower_bound, False
    return _balance_sinks(workspace, weights, count, sink_count), True


@jit
def compute_transport_to_points(
    offsets: Array, z: Array, x: Array, y: Array, radius: float, reference: Array, workspace: Workspace
) -> Array:
    """Return the cost, at ΔR / R, of transporting each jet to the points `radius * reference[(η, φ), point]`."""
    point_count, out = reference.shape[1], np.empty(len(offsets) - 1)
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        for point in range(point_count):
            eta, phi = radius * reference[0, point], radius * reference[1, point]
            # These initial potentials are exact for a jet with all its particles at the centre.
            workspace.potentials[point] = np.sqrt(eta * eta + phi * phi) / radius - 1
            for i in range(start, stop, WIDTH):
                dr2 = compute_dr2(load_masked(x, i, stop) - eta, load_masked(y, i, stop) - phi)
                store(workspace.cost, (point, i - start), sqrt(convert(dr2, np.float32)) * (1 / radius))
        out[jet] = solve_transport(workspace, z[start:stop], stop - start, point_count, np.inf)[0]
    return out
