"""Sequential recombination with the kT or the Cambridge/Aachen distance.

The pair with the minimum distance always consists of a pseudojet and its geometric nearest neighbour, so only nearest
neighbours are tracked. When a neighbour merges, the old distance remains as a lower bound, and is recomputed only if it
becomes the minimum. In float32, one jet in a few thousand would merge in another order.

Each merge depends on the previous one, which leaves most of the processor idle, so two jets are interleaved.
A pseudojet's id is the index of its hardest particle within the jet, and its slot is its position in the SIMD arrays.
Its version is its id with the step of its last merge in the high bits, which reveals a reference that is out of date.
"""

from typing import NamedTuple

import numpy as np

from .elementary import compute_dr2, compute_sincos
from .jit import Array, jit, jit_inline
from .simd import (
    WIDTH,
    Vector,
    broadcast,
    convert,
    get_lane_indices,
    load,
    load_masked,
    minimum,
    reduce_min,
    reinterpret,
    store,
    where,
)

# The components of a pseudojet: rapidity and φ relative to the jet's centre, then pT² and m² divided by (ΣpT)².
RAPIDITY, PHI, PT2, MASS2 = range(4)
UNLIMITED_DR2 = 1e150  # as `max_dr2`, merges all particles into one jet

_INTERLEAVED_JET_COUNT = 2
# A distance stores an id in its low bits, so one reduction finds both, and the harder pseudojet wins a tie.
_ID_MASK = (1 << 13) - 1
_ROW_LENGTH = _ID_MASK + 73  # a constant makes addressing cheap, and this one spreads the rows over the cache sets
_EMPTY_RAPIDITY, _EMPTY_DISTANCE = 1e150, 1e300  # the values in an empty slot
_REMOVED = -1  # the version of a pseudojet that no longer exists

# The rows of the float state: six by slot, then by id the momentum and the four components.
# _NEIGHBOUR holds a version, and _P_PLUS and _P_MINUS are E + pz and E − pz.
_X, _Y, _WEIGHT, _NEIGHBOUR, _NEIGHBOUR_DR2, _DISTANCE, _PX, _PY, _P_PLUS, _P_MINUS, _COMPONENTS = range(11)
# The rows of the integer state: one by slot, then two by id.
_ID, _SLOT, _VERSION = range(3)
# The entries of a jet's cursor. _CURRENT is an id, and _PARTNER its neighbour's id, or _REMOVED if that is out of date.
_START, _STOP, _REMAINING_COUNT, _CURRENT, _PARTNER, _IS_WIDE = range(6)


class Tree(NamedTuple):
    """The merges in reverse order. Step n of the jet with the particles `start:stop` is in row `start + n`.

    Step n splits a branch in two: the first part replaces that branch, and the second becomes branch n.
    A step that has itself as `split_branch` starts a tree, and both its parts are the root. Step 0 is such a step.
    """

    parts: Array  # [row, part, component]
    split_branch: Array  # [row]: the index of the branch that is split
    leaf_branch: Array  # [particle]: the branch that is this particle after the last step


@jit_inline
def _encode_ids(distances: Vector, ids: Vector) -> Vector:
    """Replace the low bits of `distances` by `ids`. Both are vectors, or both scalars."""
    # The offset prevents a zero distance from becoming a subnormal number, which is slow on some processors.
    return reinterpret(reinterpret(distances + 1e-300, np.int64) & ~_ID_MASK | ids, np.float64)


@jit_inline
def _decode_id(encoded: float) -> int:
    return reinterpret(encoded, np.int64) & _ID_MASK


@jit_inline
def _compute_dr2(dx: Vector, dy: Vector, is_wide: bool) -> Vector:
    """Return ΔR². Δφ is wrapped only for a wide jet, which has a particle at |φ| > π/2 from its centre.

    Callers pass `is_wide` as a constant, so that their loops compile without this branch.
    """
    return compute_dr2(dx, dy) if is_wide else dx * dx + dy * dy


@jit_inline
def _scan_particles(
    vector_x: Vector,
    vector_y: Vector,
    ids: Vector,
    first: int,
    x: Array,
    y: Array,
    count: int,
    max_dr2: float,
    is_wide: bool,
) -> tuple[Vector, Vector]:
    """Return ΔR² to the nearest of `count` particles, and its id, for the particles `ids`, which start at `first`."""
    min_dr2, neighbours = broadcast(max_dr2), ids
    for other in range(count):
        dr2 = _compute_dr2(vector_x - x[np.uint64(other)], vector_y - y[np.uint64(other)], is_wide)
        if first <= other < first + WIDTH:
            dr2 = where(ids == other, max_dr2, dr2)
        min_dr2, neighbours = minimum(dr2, min_dr2), where(dr2 < min_dr2, other, neighbours)
    return min_dr2, neighbours


@jit_inline
def _load_jet(
    state: Array,
    links: Array,
    cursor: Array,
    z: Array,
    x: Array,
    y: Array,
    transverse_mass: Array,
    is_kt: bool,
    winner_takes_all: bool,
    max_dr2: float,
) -> None:
    """Initialise the state from the particles `cursor[_START]:cursor[_STOP]`."""
    start, stop = cursor[_START], cursor[_STOP]
    count, is_wide = stop - start, False
    for i in range(np.uint64(start), np.uint64(stop)):
        is_wide |= abs(y[i]) > np.pi / 2
    cursor[_REMAINING_COUNT], cursor[_IS_WIDE] = count, is_wide
    for first in range(0, count, WIDTH):
        ids = convert(get_lane_indices(), np.int64) + first
        vector_x, vector_y = load_masked(x, start + first, stop), load_masked(y, start + first, stop)
        # A Cambridge/Aachen distance is the same for both members of a pair, so only one needs to find the other.
        arguments = vector_x, vector_y, ids, first, x[start:], y[start:], count if is_kt else min(count, first + WIDTH)
        min_dr2, neighbours = (
            _scan_particles(*arguments, max_dr2, True) if is_wide else _scan_particles(*arguments, max_dr2, False)
        )
        pt, mt = load_masked(z, start + first, stop), load_masked(transverse_mass, start + first, stop)
        min_dr2 = where(ids < count, min_dr2, _EMPTY_DISTANCE)
        weight = where(ids < count, pt * pt, 1) if is_kt else broadcast(1.0)
        sine, cosine = compute_sincos(vector_y)
        store(state, (_X, first), where(ids < count, vector_x, _EMPTY_RAPIDITY))
        store(state, (_Y, first), vector_y)
        store(state, (_WEIGHT, first), weight)
        store(state, (_NEIGHBOUR, first), convert(neighbours, np.float64))
        store(state, (_NEIGHBOUR_DR2, first), min_dr2)
        store(state, (_DISTANCE, first), _encode_ids(weight * min_dr2, ids))
        store(state, (_PX, first), pt if winner_takes_all else pt * cosine)
        store(state, (_PY, first), pt * sine)
        store(state, (_COMPONENTS + RAPIDITY, first), vector_x)
        store(state, (_COMPONENTS + PHI, first), vector_y)
        store(state, (_COMPONENTS + PT2, first), pt * pt)
        store(state, (_COMPONENTS + MASS2, first), (mt - pt) * (mt + pt))
        for row in range(_VERSION + 1):
            store(links, (row, first), ids)
    for i in range(0 if winner_takes_all else count):
        exp_rapidity = np.exp(x[start + i])
        state[_P_PLUS, i] = transverse_mass[start + i] * exp_rapidity
        state[_P_MINUS, i] = transverse_mass[start + i] / exp_rapidity


@jit_inline
def _select_pair(state: Array, links: Array, cursor: Array) -> None:
    """Set the cursor to the pseudojet with the minimum distance, and to its neighbour."""
    min_distance = load(state, (_DISTANCE, 0))
    for first in range(WIDTH, cursor[_REMAINING_COUNT], WIDTH):
        min_distance = minimum(load(state, (_DISTANCE, first)), min_distance)
    cursor[_CURRENT] = current = _decode_id(reduce_min(min_distance))
    version = np.int64(state[_NEIGHBOUR, np.uint64(links[_SLOT, current])])
    cursor[_PARTNER] = version & _ID_MASK if links[_VERSION, version & _ID_MASK] == version else _REMOVED


@jit_inline
def _recombine(state: Array, target: int, merged: int, winner_takes_all: bool) -> None:
    """Add the pseudojet with the id `merged` to the one with the id `target`."""
    px = state[_PX, target] + state[_PX, merged]
    if winner_takes_all:
        winner = merged if state[_PX, merged] > state[_PX, target] else target
        x, y, pt2 = state[_COMPONENTS + RAPIDITY, winner], state[_COMPONENTS + PHI, winner], px * px
    else:
        state[_PY, target] = py = state[_PY, target] + state[_PY, merged]
        state[_P_PLUS, target] = p_plus = state[_P_PLUS, target] + state[_P_PLUS, merged]
        state[_P_MINUS, target] = p_minus = state[_P_MINUS, target] + state[_P_MINUS, merged]
        rapidity_factor, tangent, pt2 = p_plus / p_minus, py / px, px * px + py * py
        state[_COMPONENTS + MASS2, target] = max(p_plus * p_minus - pt2, 0.0)
        x, y = 0.5 * np.log(rapidity_factor), np.arctan(tangent) if px > 0 else np.arctan2(py, px)
    state[_COMPONENTS + RAPIDITY, target], state[_COMPONENTS + PHI, target] = x, y
    state[_PX, target], state[_COMPONENTS + PT2, target] = px, pt2


@jit_inline
def _merge_pair(tree: Tree, state: Array, links: Array, cursor: Array, winner_takes_all: bool) -> None:
    """Merge the cursor's pair into the current pseudojet. A pseudojet that is its own neighbour becomes a root."""
    target = np.uint64(min(cursor[_CURRENT], cursor[_PARTNER]))
    merged = np.uint64(max(cursor[_CURRENT], cursor[_PARTNER]))
    step = cursor[_REMAINING_COUNT] - 1
    cursor[_CURRENT], cursor[_REMAINING_COUNT] = target, step
    row = np.uint64(cursor[_START] + step)
    for component in range(MASS2 + 1):
        tree.parts[row, 0, component] = state[_COMPONENTS + component, target]
        tree.parts[row, 1, component] = state[_COMPONENTS + component, merged]
    tree.split_branch[row], tree.leaf_branch[np.uint64(cursor[_START]) + merged] = target, step
    links[_VERSION, target], links[_VERSION, merged] = np.int64(target) + step * (_ID_MASK + 1), _REMOVED

    slot, last = np.uint64(links[_SLOT, merged]), np.uint64(step)  # the last pseudojet moves to the free slot
    for field in range(_DISTANCE + 1):
        state[field, slot] = state[field, last]
    links[_ID, slot] = links[_ID, last]
    links[_SLOT, np.uint64(links[_ID, slot])] = slot
    state[_X, last], state[_WEIGHT, last] = _EMPTY_RAPIDITY, 1.0
    state[_NEIGHBOUR_DR2, last] = state[_DISTANCE, last] = _EMPTY_DISTANCE
    if target != merged:
        _recombine(state, target, merged, winner_takes_all)
    if step == 0:  # `split_branch` holds ids until all steps are known
        for index in range(np.uint64(cursor[_START]), np.uint64(cursor[_STOP])):
            tree.split_branch[index] = tree.leaf_branch[np.uint64(cursor[_START] + tree.split_branch[index])]


@jit_inline
def _scan_slots(
    state: Array, links: Array, cursor: Array, max_dr2: float, updates_others: bool, is_wide: bool
) -> float:
    """Return the encoded ΔR² to the current pseudojet's neighbour. Its own slot must hold `_EMPTY_RAPIDITY`."""
    current = np.uint64(cursor[_CURRENT])
    x, y = state[_COMPONENTS + RAPIDITY, current], state[_COMPONENTS + PHI, current]
    version, min_dr2 = links[_VERSION, current], broadcast(_encode_ids(max_dr2, cursor[_CURRENT]))
    for first in range(0, cursor[_REMAINING_COUNT], WIDTH):
        ids = load(links, (_ID, first))
        dr2 = _compute_dr2(load(state, (_X, first)) - x, load(state, (_Y, first)) - y, is_wide)
        min_dr2 = minimum(_encode_ids(dr2, ids), min_dr2)
        if updates_others:  # adding 0 keeps LLVM from using masked stores, which are very slow on AMD processors
            previous_dr2 = load(state, (_NEIGHBOUR_DR2, first))
            store(state, (_NEIGHBOUR, first), where(dr2 < previous_dr2, version, load(state, (_NEIGHBOUR, first))) + 0)
            dr2 = minimum(dr2, previous_dr2)
            store(state, (_NEIGHBOUR_DR2, first), dr2 + 0)
            store(state, (_DISTANCE, first), _encode_ids(load(state, (_WEIGHT, first)) * dr2, ids))
    return reduce_min(min_dr2)


@jit_inline
def _find_neighbour(state: Array, links: Array, cursor: Array, is_kt: bool, max_dr2: float) -> None:
    """Find the current pseudojet's nearest neighbour. After a kT merge, it may become that of softer pseudojets."""
    current, updates_others = np.uint64(cursor[_CURRENT]), is_kt and cursor[_PARTNER] != _REMOVED
    if cursor[_IS_WIDE]:
        encoded_dr2 = _scan_slots(state, links, cursor, max_dr2, updates_others, True)
    elif updates_others:
        encoded_dr2 = _scan_slots(state, links, cursor, max_dr2, True, False)
    else:
        encoded_dr2 = _scan_slots(state, links, cursor, max_dr2, False, False)
    x, y = state[_COMPONENTS + RAPIDITY, current], state[_COMPONENTS + PHI, current]
    slot, weight = np.uint64(links[_SLOT, current]), state[_COMPONENTS + PT2, current] if is_kt else 1.0
    state[_X, slot], state[_Y, slot], state[_WEIGHT, slot], state[_NEIGHBOUR_DR2, slot] = x, y, weight, encoded_dr2
    state[_DISTANCE, slot] = _encode_ids(weight * encoded_dr2, cursor[_CURRENT])
    state[_NEIGHBOUR, slot] = links[_VERSION, _decode_id(encoded_dr2)]


@jit_inline
def _cluster_interleaved(
    tree: Tree,
    states: Array,
    links: Array,
    cursors: Array,
    offsets: Array,
    particles: tuple[Array, Array, Array, Array],
    is_kt: bool,
    winner_takes_all: bool,
    max_dr2: float,
) -> None:
    next_jet, is_running = 0, True
    while is_running:
        is_running = False
        for k in range(_INTERLEAVED_JET_COUNT):
            cursor = cursors[k]
            while cursor[_REMAINING_COUNT] == 0 and next_jet < len(offsets) - 1:
                cursor[_START], cursor[_STOP] = offsets[next_jet], offsets[next_jet + 1]
                z, x, y, transverse_mass = particles
                _load_jet(states[k], links[k], cursor, z, x, y, transverse_mass, is_kt, winner_takes_all, max_dr2)
                next_jet += 1
            if cursor[_REMAINING_COUNT]:
                _select_pair(states[k], links[k], cursor)
                is_running = True
        for k in range(_INTERLEAVED_JET_COUNT):
            cursor = cursors[k]
            if cursor[_REMAINING_COUNT] and cursor[_PARTNER] != _REMOVED:
                _merge_pair(tree, states[k], links[k], cursor, winner_takes_all)
            if cursor[_REMAINING_COUNT] and links[k, _VERSION, np.uint64(cursor[_CURRENT])] != _REMOVED:
                states[k, _X, np.uint64(links[k, _SLOT, np.uint64(cursor[_CURRENT])])] = _EMPTY_RAPIDITY
        for k in range(_INTERLEAVED_JET_COUNT):
            cursor = cursors[k]
            if cursor[_REMAINING_COUNT] and links[k, _VERSION, np.uint64(cursor[_CURRENT])] != _REMOVED:
                _find_neighbour(states[k], links[k], cursor, is_kt, max_dr2)


@jit
def build_tree(
    offsets: Array,
    z: Array,
    x: Array,
    y: Array,
    transverse_mass: Array,
    is_kt: bool,
    winner_takes_all: bool,
    max_dr2: float,
) -> Tree:
    """Cluster each jet inclusively with the radius √`max_dr2`. `x` holds the particles' rapidities."""
    tree = Tree(np.empty((len(z), 2, 4)), np.empty(len(z), np.int32), np.empty(len(z), np.int32))
    states = np.empty((_INTERLEAVED_JET_COUNT, _COMPONENTS + MASS2 + 1, _ROW_LENGTH))
    links = np.empty((_INTERLEAVED_JET_COUNT, _VERSION + 1, _ROW_LENGTH), np.int64)
    cursors = np.zeros((_INTERLEAVED_JET_COUNT, _IS_WIDE + 1), np.int64)
    _cluster_interleaved(
        tree, states, links, cursors, offsets, (z, x, y, transverse_mass), is_kt, winner_takes_all, max_dr2
    )
    return tree
