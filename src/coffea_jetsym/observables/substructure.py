"""The public functions that return a list for each jet: groomed particles, subjets and Lund declusterings.

They follow FastJet: E-scheme recombination in rapidity, with the particles' masses where they have them. A jet that is
empty or has an unphysical particle gives an empty list.
"""

from collections.abc import Callable
from functools import partial

import awkward as ak
import numpy as np
from awkward.contents import Content, ListOffsetArray, NumpyArray, RecordArray

from ..errors import JetsymError
from ..kernels import map_blocks
from ..kernels.clustering import MASS2, PHI, PT2, RAPIDITY
from ..kernels.declustering import KT, MASS, find_exclusive_subjets
from ..kernels.jit import Array
from .adapter import filter_particles, map_jets
from .clustering import CAMBRIDGE_AACHEN, Clustering, get_declusterings, get_tree
from .evaluation import validate_radius
from .groomers import Groomer, SoftDrop, Trimming
from .jets import MAX_PARTICLE_COUNT, Jets
from .validation import validate_choice, validate_integer

_ListEvaluator = Callable[[Jets], tuple[Array, Array]]
"""A function from a block of jets to the length of each jet's list, and values[item, field]."""


def apply_soft_drop(parts: ak.Array, *, z_cut: float = 0.1, beta: float = 0.0, radius: float | None = None) -> ak.Array:
    """Groom jets with soft drop: drop the softer part of each splitting until one has z > z_cut (ΔR / R)^β.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        z_cut: The threshold on z = min(pT) / (pT₁ + pT₂) of a Cambridge/Aachen splitting.
        beta: The angular exponent, of either sign. If no splitting passes, one particle remains.
        radius: The jet radius R, needed unless `beta` is 0. The default is the one that `constituents` stored.

    Returns:
        The surviving particles as four-vectors, in their order, with the outer axes, fields and radius of `parts`.

    Raises:
        JetsymError: If `parts` is not an array of particles, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[60.0, 1.0, 40.0]], "eta": [[0.0, 0.7, 0.2]], "phi": 0.0})
        >>> jetsym.apply_soft_drop(parts).pt.tolist()
        [[60.0, 40.0]]
    """
    return _apply_groomer(parts, SoftDrop(z_cut, beta), radius)


def apply_trimming(parts: ak.Array, *, subjet_radius: float = 0.2, pt_fraction: float = 0.05) -> ak.Array:
    """Trim jets: keep the inclusive kT subjets that have at least `pt_fraction` of the jet's pT.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        subjet_radius: The radius of the kT clustering.
        pt_fraction: The threshold, as a fraction of the pT of the sum of all the jet's particles.

    Returns:
        The surviving particles as four-vectors, in their order, with the outer axes, fields and radius of `parts`.

    Raises:
        JetsymError: If `parts` is not an array of particles, or a parameter is invalid.

    Examples:
        >>> parts = ak.zip({"pt": [[60.0, 1.0, 2.0]], "eta": [[0.0, 0.7, 0.1]], "phi": 0.0})
        >>> jetsym.apply_trimming(parts).pt.tolist()
        [[60.0, 2.0]]
    """
    return _apply_groomer(parts, Trimming(subjet_radius, pt_fraction), None)


def find_subjets(
    parts: ak.Array,
    *,
    n: int = 2,
    algorithm: str = "kt",
    z_cut: float = 0.1,
    beta: float = 0.0,
    radius: float | None = None,
) -> ak.Array:
    """Find each jet's exclusive subjets, or the pair of subjets that passes soft drop.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        n: The number of subjets. A jet with fewer particles gives one subjet per particle.
        algorithm: `"kt"`, `"ca"` (Cambridge/Aachen), or `"soft_drop"` for CMS's pair. If no splitting passes soft drop,
            the remaining particle is the only subjet.
        z_cut: As in `apply_soft_drop`; only for `"soft_drop"`.
        beta: As in `apply_soft_drop`; only for `"soft_drop"`.
        radius: As in `apply_soft_drop`.

    Returns:
        For each jet, a list of four-vectors with `pt`, `eta`, `phi` and `mass`, in descending pT order.

    Raises:
        JetsymError: If `parts` is not an array of particles, or a parameter is invalid or does not suit `algorithm`.

    Examples:
        >>> parts = ak.zip({"pt": [[60.0, 1.0, 40.0]], "eta": [[0.0, 0.7, 0.2]], "phi": 0.0})
        >>> jetsym.find_subjets(parts, n=2, algorithm="kt").pt.tolist()
        [[60.0, 41.0]]
    """
    validate_choice("algorithm", algorithm, ("kt", "ca", "soft_drop"))
    n, groomer = validate_integer("n", n, 1, MAX_PARTICLE_COUNT), SoftDrop(z_cut, beta)
    if algorithm == "soft_drop" and n != 2:
        raise JetsymError(f'algorithm="soft_drop" gives 2 subjets, not n={n}. Use n=2, or the algorithm "kt" or "ca".')
    if algorithm != "soft_drop" and groomer != SoftDrop():
        raise JetsymError(f'z_cut and beta apply only to algorithm="soft_drop", not to algorithm="{algorithm}".')
    validate_radius(parts, radius, groomer.needs_radius)

    def compute(jets: Jets) -> tuple[Array, Array]:
        if algorithm == "soft_drop":
            counts, subjets = _find_soft_drop_subjets(jets, groomer)
        else:
            counts = np.minimum(jets.counts, n)
            offsets = np.cumulative_sum(counts, include_initial=True)
            subjets = find_exclusive_subjets(jets.offsets, get_tree(jets, Clustering(algorithm)), offsets)
        return counts, _convert_subjets_to_detector_frame(jets, counts, subjets)

    return _convert_to_vectors(_compute_record_lists(parts, compute, ["pt", "eta", "phi", "mass"], radius))


def compute_lund_plane(parts: ak.Array) -> ak.Array:
    """Compute the primary Lund plane: the Cambridge/Aachen splittings along each jet's harder branch.

    Args:
        parts: An array whose innermost lists are the particles of one jet.

    Returns:
        For each jet, a list of records that starts with the last merge. `delta` is ΔR between the two parts, `kt` the
        softer pT times `delta`, `z` the softer pT over the sum of both, `mass` the pair's mass, and `psi` is
        atan2(Δy, Δφ) from the harder part to the softer.

    Raises:
        JetsymError: If `parts` is not an array of particles.

    Examples:
        >>> parts = ak.zip({"pt": [[60.0, 20.0]], "eta": [[0.0, 0.25]], "phi": 0.0})
        >>> jetsym.compute_lund_plane(parts)[["delta", "kt", "z"]].tolist()
        [[{'delta': 0.25, 'kt': 5.0, 'z': 0.25}]]
    """

    def compute(jets: Jets) -> tuple[Array, Array]:
        declusterings = get_declusterings(jets)
        counts, values = np.diff(declusterings.offsets), declusterings.values.copy()
        values[:, [KT, MASS]] *= np.repeat(jets.sum_pt, counts)[:, None]
        return counts, values

    return _compute_record_lists(parts, compute, ["delta", "kt", "z", "mass", "psi"], None)


def _convert_to_vectors(particles: ak.Array) -> ak.Array:
    from .._utils.vectors import add_vector_behavior  # importing vector takes 0.3 s, and most programs do not need it

    return add_vector_behavior(particles)


def _apply_groomer(parts: ak.Array, groomer: Groomer, radius: float | None) -> ak.Array:
    return _convert_to_vectors(filter_particles(parts, partial(_compute_grooming_mask, groomer=groomer, radius=radius)))


def _compute_grooming_mask(parts: ak.Array, groomer: Groomer, radius: float | None) -> ak.Array:
    """Return whether each particle of `parts` survives `groomer`. Padding does not."""
    validate_radius(parts, radius, groomer.needs_radius)

    def compute(jets: Jets) -> Content:
        mask = np.zeros(len(jets.source.pt), bool)

        def fill_block(start: int, stop: int) -> None:
            block = jets[start:stop]
            mask[block.source_rows] = groomer.compute_mask(block)

        map_blocks(fill_block, jets.offsets)
        return ListOffsetArray(ak.index.Index64(jets.source.offsets), NumpyArray(mask))

    return map_jets(parts, compute, radius=radius, fields=["mass"])


def _compute_record_lists(
    parts: ak.Array, evaluate: _ListEvaluator, field_names: list[str], radius: float | None
) -> ak.Array:
    """Compute a list of float32 records for each jet of `parts`."""

    def compute(jets: Jets) -> Content:
        blocks = map_blocks(lambda start, stop: evaluate(jets[start:stop]), jets.offsets)
        initial = np.zeros(1, np.int64), np.empty((0, len(field_names)))
        counts, values = map(np.concatenate, zip(initial, *blocks, strict=True))
        records = RecordArray([NumpyArray(column.astype(np.float32)) for column in values.T], field_names)
        return ListOffsetArray(ak.index.Index64(np.cumsum(counts)), records)

    return map_jets(parts, compute, radius=radius, fields=["mass"])


def _find_soft_drop_subjets(jets: Jets, groomer: SoftDrop) -> tuple[Array, Array]:
    """Return each jet's subjet count, and [subjet, component]."""
    declusterings, parts = get_declusterings(jets), get_tree(jets, CAMBRIDGE_AACHEN).parts
    first_indices, passing_counts = groomer.find_splittings(jets)
    has_splitting = np.diff(declusterings.offsets) > 0
    # Without a passing splitting, the harder part of the last one remains. A lone particle is both parts of its root.
    indices = np.where(passing_counts > 0, first_indices, first_indices - 1)
    rows = jets.offsets[:-1].copy()
    rows[has_splitting] = declusterings.tree_rows[indices[has_splitting]]
    pairs = parts[rows[jets.is_valid]]
    pairs = np.where((pairs[:, 1, PT2] > pairs[:, 0, PT2])[:, None, None], pairs[:, ::-1], pairs)
    counts = jets.is_valid + np.minimum(passing_counts, 1)
    return counts, pairs[np.arange(2) < counts[jets.is_valid, None]]


def _convert_subjets_to_detector_frame(jets: Jets, counts: Array, subjets: Array) -> Array:
    """Convert [subjet, component] to pT, η, φ and mass in the detector's frame, sorted by pT within each jet."""
    jet_indices = np.repeat(np.arange(len(jets)), counts)
    subjets = subjets[np.lexsort((-subjets[:, PT2], jet_indices))]
    leading_indices = jets.offsets[jet_indices]
    centre_phi = jets.source.phi[jets.source_rows[leading_indices]] - jets.y[leading_indices]
    pt, mass = np.sqrt(subjets[:, [PT2, MASS2]].T) * jets.sum_pt[jet_indices]
    with np.errstate(all="ignore"):  # back-to-back particles can sum to pT = 0
        eta = np.arcsinh(np.hypot(pt, mass) / pt * np.sinh(subjets[:, RAPIDITY] + jets.centre_eta[jet_indices]))
    return np.column_stack([pt, eta, (subjets[:, PHI] + centre_phi + np.pi) % (2 * np.pi) - np.pi, mass])
