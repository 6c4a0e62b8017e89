"""Sums of the momenta of each jet's particles."""

from typing import NamedTuple

import numpy as np

from .columns import Array


class Momenta(NamedTuple):
    pt: Array
    eta: Array
    phi: Array

    def take(self, indices: Array) -> Momenta:
        return Momenta(self.pt[indices], self.eta[indices], self.phi[indices])

    def compute_delta_r(self, other: Momenta) -> Array:
        with np.errstate(invalid="ignore"):
            return np.hypot(self.eta - other.eta, (self.phi - other.phi + np.pi) % (2 * np.pi) - np.pi)


def sum_lists(offsets: Array, values: Array) -> Array:
    """Return the sum of each list of `values`. For booleans, return whether any is true."""
    is_nonempty = offsets[1:] > offsets[:-1]
    sums = np.zeros(len(is_nonempty), values.dtype)
    sums[is_nonempty] = np.add.reduceat(values, offsets[:-1][is_nonempty])
    return sums


def sum_momenta(offsets: Array, particles: Momenta) -> Momenta:
    """Return each jet's momentum sum; NaN if it has no particles, or one with a negative pT or a non-finite value."""
    with np.errstate(all="ignore"):
        pt = np.where(particles.pt < 0, np.nan, particles.pt)
        px, py, pz = (
            sum_lists(offsets, np.where(pt == 0, 0, pt * direction))
            for direction in (np.cos(particles.phi), np.sin(particles.phi), np.sinh(particles.eta))
        )
        total = np.hypot(px, py)
        total[(total == 0) | ~np.isfinite(total + pz)] = np.nan
        return Momenta(total, np.arcsinh(pz / total), np.arctan2(py, px))


def compute_invariant_mass(offsets: Array, particles: Momenta) -> Array:
    """Return each jet's invariant mass, with its particles treated as massless."""
    particles_float64 = Momenta(*(values.astype(np.float64) for values in particles))
    total = sum_momenta(offsets, particles_float64)
    with np.errstate(all="ignore"):
        energy = sum_lists(
            offsets, np.where(particles_float64.pt == 0, 0, particles_float64.pt * np.cosh(particles_float64.eta))
        )
    return compute_mass_from_energy(energy, total.pt, total.eta)


def compute_mass_from_energy(energy: Array, pt: Array, eta: Array) -> Array:
    """Return the invariant mass. It is 0 where E < p, which rounding causes for many light particles."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.maximum(energy.astype(np.float64) ** 2 - (pt * np.cosh(eta.astype(np.float64))) ** 2, 0))


class Sums(NamedTuple):
    """The four-momentum sum of each jet's particles, as the closure test uses it."""

    pt: Array
    eta: Array
    phi: Array
    mass: Array

    @property
    def momenta(self) -> Momenta:
        return Momenta(self.pt, self.eta, self.phi)

    def take(self, indices: Array) -> Sums:
        """Return the sums at `indices`, with NaN for index −1."""
        return Sums(*(np.append(values, np.nan)[indices] for values in self))


def compute_sums(offsets: Array, particles: Momenta, masses: Array | None = None) -> Sums:
    """Sum each jet's particles, which are massless if `masses` is None. NaN arises as in `sum_momenta`.

    The light-cone components E ± pz keep m/pT accurate to 5e-4 in float32 at any η, where E² − p² would cancel.
    """
    with np.errstate(all="ignore"):
        pt, exp_eta = particles.pt, np.exp(particles.eta)
        plus, minus = pt * exp_eta, pt / exp_eta
        if masses is not None:
            momentum, mass_squared = (plus + minus) / 2, np.square(np.fmax(masses, 0))
            energy_excess = mass_squared / (np.sqrt(np.square(momentum) + mass_squared) + momentum)
            plus, minus = plus + energy_excess, minus + energy_excess
        components = (pt * np.cos(particles.phi), pt * np.sin(particles.phi), plus, minus)
        nonpositive = np.flatnonzero(pt <= 0)
        for values in components:
            values[nonpositive] = np.where(pt[nonpositive] == 0, 0, np.nan)
        px, py, plus, minus = (sum_lists(offsets, values).astype(np.float64) for values in components)
        total = np.hypot(px, py)
        total[(total == 0) | ~np.isfinite(total + plus + minus)] = np.nan
        mass = np.sqrt(np.maximum(plus * minus - total**2, 0))
        return Sums(total, np.arcsinh((plus - minus) / (2 * total)), np.arctan2(py, px), mass)
