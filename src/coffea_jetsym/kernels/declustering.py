"""Walk clustering trees from the root: primary declusterings, soft drop, trimming and exclusive subjets."""

from typing import NamedTuple

import numpy as np

from .clustering import MASS2, PHI, PT2, RAPIDITY, Tree
from .jit import Array, jit, jit_inline

# The columns of `Declusterings.values`. KT and MASS are divided by the jet's ΣpT.
DELTA, KT, Z, MASS, PSI = range(5)


class Declusterings(NamedTuple):
    """The splittings along the harder branch. Jet j has those in `offsets[j]:offsets[j + 1]`, widest first."""

    offsets: Array
    values: Array  # [declustering, column]
    tree_rows: Array  # [declustering]: its row in the tree
    particle_exits: Array  # [particle]: the declustering whose softer part holds it, or the jet's last offset


@jit_inline
def _compute_separation(parts: Array, row: int, origin: int) -> tuple[float, float]:
    """Return Δy and Δφ from the part `origin` of a splitting to its other part."""
    dy = parts[row, 1 - origin, RAPIDITY] - parts[row, origin, RAPIDITY]
    dphi = parts[row, 1 - origin, PHI] - parts[row, origin, PHI]
    return dy, dphi - np.rint(dphi / (2 * np.pi)) * (2 * np.pi)


@jit
def find_primary_declusterings(offsets: Array, tree: Tree) -> Declusterings:
    """Follow the part with the larger pT from each jet's root down to one particle."""
    parts, capacity = tree.parts, len(tree.parts)
    result_offsets, values = np.zeros(len(offsets), np.int64), np.empty((capacity, PSI + 1))
    tree_rows, branch_exits, particle_exits = np.empty((3, capacity), np.int64)
    count = 0
    for jet in range(len(offsets) - 1):
        start, stop = offsets[jet], offsets[jet + 1]
        if start < stop:
            primary_row, mass2 = start, parts[start, 0, MASS2]
            for row in range(start + 1, stop):
                split_row = start + tree.split_branch[row]
                if split_row != primary_row:
                    branch_exits[row] = branch_exits[split_row]
                    continue
                harder = int(parts[row, 1, PT2] > parts[row, 0, PT2])
                dy, dphi = _compute_separation(parts, row, harder)
                delta, softer_pt = np.sqrt(dy * dy + dphi * dphi), np.sqrt(parts[row, 1 - harder, PT2])
                values[count, DELTA], values[count, KT] = delta, softer_pt * delta
                values[count, Z] = softer_pt / (softer_pt + np.sqrt(parts[row, harder, PT2]))
                values[count, MASS], values[count, PSI] = np.sqrt(mass2), np.arctan2(dy, dphi)
                primary_row, softer_row = (row, split_row) if harder else (split_row, row)
                tree_rows[count], branch_exits[softer_row], mass2 = row, count, parts[row, harder, MASS2]
                count += 1
            branch_exits[primary_row] = count
            for i in range(start, stop):
                particle_exits[i] = branch_exits[start + tree.leaf_branch[i]]
        result_offsets[jet + 1] = count
    return Declusterings(result_offsets, values[:count], tree_rows[:count], particle_exits)


@jit
def find_soft_drop_splittings(offsets: Array, values: Array, z_cut: float, beta: float, radius: float) -> Array:
    """Return, for each jet, the first declustering with z > z_cut (Δ / radius)^β, and the number of such ones.

    If there is none, the first is the jet's last offset.
    """
    out = np.zeros((2, len(offsets) - 1), np.int64)
    for jet in range(len(offsets) - 1):
        out[0, jet] = offsets[jet + 1]
        for index in range(offsets[jet + 1] - 1, offsets[jet] - 1, -1):
            if values[index, Z] > z_cut * (1.0 if beta == 0 else (values[index, DELTA] / radius) ** beta):
                out[0, jet] = index
                out[1, jet] += 1
    return out


@jit
def compute_root_pt2(offsets: Array, tree: Tree) -> Array:
    """Return, for each particle, the pT² of the root of its tree, divided by (ΣpT)²."""
    branch_pt2, out = np.empty((2, len(tree.parts)))
    for jet in range(len(offsets) - 1):
        start, stop = offsets[jet], offsets[jet + 1]
        for row in range(start, stop):
            split_row = start + tree.split_branch[row]
            branch_pt2[row] = tree.parts[row, 0, PT2] if split_row == row else branch_pt2[split_row]
        for i in range(start, stop):
            out[i] = branch_pt2[start + tree.leaf_branch[i]]
    return out


@jit
def compute_splitting_scales(offsets: Array, tree: Tree, steps: Array) -> Array:
    """Return min(pT) ΔR / ΣpT of each jet's `steps`, or 0 where the jet has too few particles."""
    out = np.zeros((len(offsets) - 1, len(steps)))
    for jet in range(len(out)):
        for column, step in enumerate(steps):
            row = offsets[jet] + step
            if row < offsets[jet + 1]:
                dy, dphi = _compute_separation(tree.parts, row, 0)
                out[jet, column] = np.sqrt(min(tree.parts[row, 0, PT2], tree.parts[row, 1, PT2]) * (dy**2 + dphi**2))
    return out


@jit
def find_exclusive_subjets(offsets: Array, tree: Tree, subjet_offsets: Array) -> Array:
    """Return [subjet, component], with the number of subjets per jet that `subjet_offsets` specifies."""
    out = np.empty((subjet_offsets[-1], MASS2 + 1))
    for jet in range(len(offsets) - 1):
        first = subjet_offsets[jet]
        for step in range(subjet_offsets[jet + 1] - first):
            row = offsets[jet] + step
            for component in range(MASS2 + 1):
                out[first + tree.split_branch[row], component] = tree.parts[row, 0, component]
                out[first + step, component] = tree.parts[row, 1, component]
    return out
