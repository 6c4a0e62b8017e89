"""Slow, independent reference implementations of the observables, and test jets."""

import itertools
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

SAMPLE = Path(__file__).parent.parent / "examples" / "data" / "quark_gluon.root"


def read_sample_jets(count):
    """Read the first `count` jets of the example file."""
    tree = uproot.open(SAMPLE)["jets"]
    return ak.zip(
        {name: tree[f"part_{name}"].array(entry_stop=count) for name in ("pt", "eta", "phi", "charge", "pdgId")}
    )


def generate_random_jets(counts, seed=0, width=0.2, phi=3.1):
    """Generate float64 jets with `counts` particles. They straddle φ = π and have no ties."""
    rng, particle_count = np.random.default_rng(seed), sum(counts)
    columns = {
        "pt": rng.exponential(2, particle_count) ** 2 + 0.01,
        "eta": rng.normal(1.2, width, particle_count),
        "phi": wrap_angle(rng.normal(phi, width, particle_count)),
        "mass": rng.choice([0, 0.14, 0.94], particle_count),
        "charge": rng.integers(-1, 2, particle_count),
    }
    return ak.unflatten(ak.zip(columns), counts)


def create_jet(pt, eta, phi):
    """Create an array that holds one jet."""
    return ak.zip({name: [np.asarray(values, float)] for name, values in (("pt", pt), ("eta", eta), ("phi", phi))})


def stack_fields(result):
    """Stack the fields of a record array as the columns of a NumPy array."""
    return np.stack([ak.to_numpy(result[field]) for field in result.fields], axis=-1)


def wrap_angle(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def centre_jet(jet):
    """Return the pT fractions, and the positions as Δη + iΔφ."""
    pt, eta, phi = (np.asarray(jet[name], float) for name in ("pt", "eta", "phi"))
    z = pt / pt.sum()
    return z, eta - z @ eta + 1j * wrap_angle(phi - np.angle(z @ np.exp(1j * phi)))


def compute_ring_costs(jet, radius, n, kappa, beta, thetas, measure="nearest", ring="mean"):
    """Return the cost of the jet against a ring of `n` points at each of the angles `thetas`."""
    z, points = centre_jet(jet)
    ring_radius = z @ abs(points) if ring == "mean" else radius
    ring_points = ring_radius * np.exp(1j * (np.asarray(thetas)[:, None] + 2 * np.pi * np.arange(n) / n))
    costs, weights = (abs(points[None, :, None] - ring_points[:, None, :]) / radius) ** beta, z**kappa
    if measure == "nearest":
        return costs.min(axis=2) @ weights
    import ot

    return np.array([weights.sum() * ot.emd2(weights / weights.sum(), np.full(n, 1 / n), cost) for cost in costs])


def compute_jrm(jet, radius, n, kappa, beta, steps=600, rounds=6, **variant):
    """Scan a grid of angles and the particles' azimuths, then refine the three lowest local minima."""
    period = 2 * np.pi / n
    z, points = centre_jet(jet)
    thetas = np.unique(
        np.concatenate([np.arange(steps) * period / steps, np.angle(points[np.argsort(-z)[:steps]]) % period])
    )
    values = compute_ring_costs(jet, radius, n, kappa, beta, thetas, **variant)
    local_minima = np.flatnonzero((values <= np.roll(values, 1)) & (values <= np.roll(values, -1)))
    minimum = values.min()
    for theta in thetas[local_minima[np.argsort(values[local_minima])[:3]]]:
        for half_width in period / steps / 4.0 ** np.arange(rounds):
            trials = theta + np.linspace(-half_width, half_width, 9)
            trial_costs = compute_ring_costs(jet, radius, n, kappa, beta, trials, **variant)
            theta, minimum = trials[trial_costs.argmin()], min(minimum, trial_costs.min())
    return minimum


def compute_fastjet_taus(jets, radius, n, beta, axes="KT_Axes", massive=False):
    import fastjet

    pt, eta, phi = (ak.values_astype(jets[name], np.float64) for name in ("pt", "eta", "phi"))
    energy = np.hypot(pt * np.cosh(eta), jets.mass if massive else 0)
    momenta = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "E": energy}
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 10.0)
    sequence = fastjet.ClusterSequence(ak.zip(momenta, with_name="Momentum4D"), definition)
    return ak.to_numpy(sequence.njettiness(axes_definition=axes, njets=list(n), beta=beta, R0=radius))


def compute_efp(jet, edges, beta):
    z, points = centre_jet(jet)
    differences = points[:, None] - points
    angles = np.hypot(differences.real, wrap_angle(differences.imag)) ** beta
    vertices = sorted({0} if not edges else set(itertools.chain(*edges)))
    operands = [(z, [vertex]) for vertex in vertices] + [(angles, list(edge)) for edge in edges]
    return np.einsum(*itertools.chain(*operands), [], optimize=("greedy", 10**8))


def compute_image(jet, pixels, width):
    z, points = centre_jet(jet)
    edges, charged = (np.arange(pixels + 1) - pixels // 2 - 0.5) * width / pixels, np.asarray(jet["charge"]) != 0
    weights = z * charged, z * ~charged, 1.0 * charged
    channels = np.array([np.histogram2d(points.real, points.imag, [edges, edges], weights=w)[0] for w in weights])
    channels[:2] /= channels[:2].sum() or 1
    return channels
