"""Sums over each jet's particles."""

import numpy as np

from .jit import Array, jit


@jit
def compute_momentum_sums(offsets: Array, z: Array, x: Array, y: Array) -> Array:
    """Return [jet, (mass / ΣpT, √Σz²)], where mass is that of the sum of the particles, taken as massless."""
    out = np.empty((len(offsets) - 1, 2))
    for jet in range(len(out)):
        p_plus = p_minus = px = py = sum_z2 = 0.0
        for i in range(offsets[jet], offsets[jet + 1]):
            exp_eta = np.exp(x[i])
            p_plus, p_minus = p_plus + z[i] * exp_eta, p_minus + z[i] / exp_eta
            px, py = px + z[i] * np.cos(y[i]), py + z[i] * np.sin(y[i])
            sum_z2 += z[i] * z[i]
        out[jet, 0] = np.sqrt(max(p_plus * p_minus - px * px - py * py, 0))
        out[jet, 1] = np.sqrt(sum_z2)
    return out


@jit
def compute_composition(offsets: Array, z: Array, categories: Array, category_count: int) -> Array:
    """Return, for each jet, the particle count and then the pT fraction of each category."""
    out = np.zeros((len(offsets) - 1, 2 * category_count))
    for jet in range(len(out)):
        for i in range(offsets[jet], offsets[jet + 1]):
            out[jet, 2 * categories[i]] += 1
            out[jet, 2 * categories[i] + 1] += z[i]
    return out
