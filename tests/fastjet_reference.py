"""Substructure computed with FastJet, or by brute force on its four-vectors."""

import itertools

import awkward as ak
import fastjet
import numpy as np

_ALGORITHMS = {"kt": fastjet.kt_algorithm, "ca": fastjet.cambridge_algorithm}


def cluster_jets(jets, algorithm):
    """Cluster an array of jets through FastJet's array interface."""
    pt, eta, phi = (ak.values_astype(jets[name], np.float64) for name in ("pt", "eta", "phi"))
    energy = np.hypot(pt * np.cosh(eta), jets["mass"] if "mass" in jets.fields else 0)
    momenta = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "E": energy}
    definition = fastjet.JetDefinition(_ALGORITHMS[algorithm], 10.0)
    return fastjet.ClusterSequence(ak.zip(momenta, with_name="Momentum4D"), definition)


def convert_to_pseudojets(jet):
    """Return the particles of one jet as PseudoJets, each with its index as `user_index`."""
    pseudojets = []
    for index, particle in enumerate(jet.tolist()):
        pt, eta, phi = particle["pt"], particle["eta"], particle["phi"]
        energy = np.hypot(pt * np.cosh(eta), particle.get("mass", 0))
        pseudojets.append(fastjet.PseudoJet(pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), energy))
        pseudojets[-1].set_user_index(index)
    return pseudojets


def cluster_jet(jet, algorithm, radius=10.0, scheme=fastjet.E_scheme):
    """Return the inclusive jets of one jet's particles."""
    return fastjet.JetDefinition(_ALGORITHMS[algorithm], radius, scheme)(convert_to_pseudojets(jet))


def find_primary_splittings(jet):
    """Return the pair, the harder part and the softer part of each primary splitting, as lists of PseudoJets."""
    (pair,), splittings = cluster_jet(jet, "ca"), []
    while pair.has_pieces():
        harder, softer = fastjet.sorted_by_pt(pair.pieces())
        splittings.append((pair, harder, softer))
        pair = harder
    return splittings


def compute_correlator(jet, point_count, angle_count, beta):
    particles = convert_to_pseudojets(jet)
    z = np.array([particle.pt() for particle in particles]) / sum(particle.pt() for particle in particles)
    angles = np.array([[a.delta_R(b) for b in particles] for a in particles]) ** beta
    return sum(
        z[list(indices)].prod()
        * np.prod(sorted(angles[pair] for pair in itertools.combinations(indices, 2))[:angle_count])
        for indices in itertools.combinations(range(len(z)), point_count)
    )
