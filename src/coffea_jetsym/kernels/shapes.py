"""Four-momenta of particles and jets, and sums over the particles around a jet axis."""

import numpy as np

from .clustering import MASS2, PHI, PT2, RAPIDITY
from .elementary import compute_dr2, compute_dr_power, compute_power, compute_sincos, wrap_angle
from .jit import Array, jit, jit_inline
from .simd import WIDTH, Vector, broadcast, convert, load_masked, reduce_sum, sqrt, where


@jit
def compute_rapidities(offsets: Array, z: Array, x: Array, mass: Array, summary: Array) -> tuple[Array, Array]:
    """Return each particle's rapidity minus its jet's η, and its transverse mass divided by the jet's ΣpT."""
    rapidity, transverse_mass = np.empty_like(z), np.empty_like(z)
    for jet in range(len(summary)):
        sum_pt, centre_eta = summary[jet, 0], summary[jet, 1]
        start, stop = np.uint64(offsets[jet]), np.uint64(offsets[jet + 1])
        for i in range(start, stop):  # two loops with short dependency chains are faster than one
            transverse_mass[i] = np.hypot(z[i], mass[i] / sum_pt) if mass[i] else z[i]
            rapidity[i] = z[i] / transverse_mass[i] * np.sinh(x[i] + centre_eta)
        for i in range(start, stop):
            rapidity[i] = np.arcsinh(rapidity[i]) - centre_eta
    return rapidity, transverse_mass


@jit
def compute_jet_momenta(offsets: Array, z: Array, x: Array, y: Array, mass: Array, summary: Array) -> Array:
    """Return [jet, component] of the sum of the particles, with the components of a clustering tree."""
    out = np.empty((len(summary), MASS2 + 1))
    for jet in range(len(out)):
        start, stop, sum_pt, centre_eta = offsets[jet], offsets[jet + 1], summary[jet, 0], summary[jet, 1]
        p_plus = p_minus = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            exp_eta = np.exp(x[i] + centre_eta)
            plus, minus = z[i] * exp_eta, z[i] / exp_eta
            mass2, momentum = (mass[i] / sum_pt) ** 2, 0.5 * (plus + minus)
            excess = mass2 / (np.sqrt(momentum * momentum + mass2) + momentum)  # E − |p|, without cancellation
            p_plus, p_minus = p_plus + plus + excess, p_minus + minus + excess
        px_sums = py_sums = broadcast(0.0)
        for first in range(start, stop, WIDTH):
            pt, (sine, cosine) = load_masked(z, first, stop), compute_sincos(load_masked(y, first, stop))
            px_sums, py_sums = px_sums + pt * cosine, py_sums + pt * sine
        px, py = reduce_sum(px_sums), reduce_sum(py_sums)
        out[jet, RAPIDITY], out[jet, PHI] = 0.5 * np.log(p_plus / p_minus) - centre_eta, np.arctan2(py, px)
        out[jet, PT2] = px * px + py * py
        out[jet, MASS2] = max(p_plus * p_minus - out[jet, PT2], 0.0)
        if stop - start == 1:  # without rounding errors, a massless particle gives exactly 0
            out[jet, MASS2] = (mass[start] / sum_pt) ** 2
    return out


@jit_inline
def _load_weights(z: Array, first: int, stop: int, kappa: float) -> Vector:
    """Return z^κ in float32, and 0 from `stop` on."""
    fraction = convert(load_masked(z, first, stop), np.float32)
    if kappa == 0:
        return where(fraction > 0, broadcast(np.float32(1)), 0)
    return fraction if kappa == 1 else compute_power(fraction, kappa)


@jit
def compute_angularities(
    offsets: Array, z: Array, x: Array, y: Array, axes: Array, radius: float, exponents: Array
) -> Array:
    """Return Σ z^κ (ΔR to the jet's row of `axes` / radius)^β for each jet and each row (κ, β) of `exponents`."""
    out = np.empty((len(offsets) - 1, len(exponents)))
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        for column in range(len(exponents)):
            kappa, beta, sums = exponents[column, 0], exponents[column, 1], broadcast(0.0)
            for first in range(start, stop, WIDTH):
                terms = _load_weights(z, first, stop, kappa)
                if beta:
                    dx = load_masked(x, first, stop) - axes[jet, RAPIDITY]
                    dr2 = compute_dr2(dx, load_masked(y, first, stop) - axes[jet, PHI]) * (1 / radius**2)
                    terms = where(terms > 0, terms * compute_dr_power(convert(dr2, np.float32), beta), 0)
                sums += convert(terms, np.float64)
            out[jet, column] = reduce_sum(sums)
    return out


@jit
def compute_jet_charges(offsets: Array, z: Array, charge: Array, kappas: Array) -> Array:
    """Return Σ q z^κ for each jet and each κ."""
    out = np.empty((len(offsets) - 1, len(kappas)))
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        for column, kappa in enumerate(kappas):
            sums = broadcast(0.0)
            for first in range(start, stop, WIDTH):
                sums += convert(_load_weights(z, first, stop, kappa), np.float64) * load_masked(charge, first, stop)
            out[jet, column] = reduce_sum(sums)
    return out


@jit
def compute_pulls(offsets: Array, z: Array, x: Array, y: Array, axes: Array) -> Array:
    """Return the two components and the magnitude of Σ z |r| r, where r is (Δy, Δφ) from the jet's row of `axes`."""
    out = np.empty((len(offsets) - 1, 3))
    for jet in range(len(out)):
        start, stop = offsets[jet], offsets[jet + 1]
        x_sums = y_sums = broadcast(0.0)
        for first in range(start, stop, WIDTH):
            dx = load_masked(x, first, stop) - axes[jet, RAPIDITY]
            dy = wrap_angle(load_masked(y, first, stop) - axes[jet, PHI])
            weight = load_masked(z, first, stop) * sqrt(dx * dx + dy * dy)
            x_sums, y_sums = x_sums + weight * dx, y_sums + weight * dy
        out[jet, 0], out[jet, 1] = reduce_sum(x_sums), reduce_sum(y_sums)
        out[jet, 2] = np.hypot(out[jet, 0], out[jet, 1])
    return out
