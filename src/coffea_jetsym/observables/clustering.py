"""The rapidities, clustering trees and declusterings of a block of jets. Each is computed once, on first use."""

from typing import NamedTuple

from ..kernels.clustering import UNLIMITED_DR2, Tree, build_tree
from ..kernels.declustering import Declusterings, find_primary_declusterings
from ..kernels.jit import Array
from ..kernels.shapes import compute_jet_momenta, compute_rapidities
from .jets import Jets, cache_per_jets


class Clustering(NamedTuple):
    """A jet definition. The defaults give one E-scheme tree per jet, as FastJet's exclusive clustering does."""

    algorithm: str
    """Either "kt" or "ca"."""
    winner_takes_all: bool = False
    uses_masses: bool = True
    max_dr2: float = UNLIMITED_DR2


KT, CAMBRIDGE_AACHEN = Clustering("kt"), Clustering("ca")


@cache_per_jets
def get_rapidities(jets: Jets) -> tuple[Array, Array]:
    """Return each particle's rapidity minus its jet's η, and its transverse mass divided by the jet's ΣpT."""
    return compute_rapidities(jets.offsets, jets.z, jets.x, jets.mass.astype(float), jets.summary)


@cache_per_jets
def get_jet_momenta(jets: Jets) -> Array:
    """Return [jet, component] of the sum of each jet's particles, with the components of a `Tree`."""
    return compute_jet_momenta(*jets.buffers, jets.mass.astype(float), jets.summary)


@cache_per_jets
def get_tree(jets: Jets, clustering: Clustering) -> Tree:
    x, transverse_mass = get_rapidities(jets) if clustering.uses_masses else (jets.x, jets.z)
    options = clustering.algorithm == "kt", clustering.winner_takes_all, clustering.max_dr2
    return build_tree(jets.offsets, jets.z, x, jets.y, transverse_mass, *options)


@cache_per_jets
def get_declusterings(jets: Jets) -> Declusterings:
    """Return the primary declusterings of the Cambridge/Aachen tree."""
    return find_primary_declusterings(jets.offsets, get_tree(jets, CAMBRIDGE_AACHEN))
