"""The public functions that compute observables from particles.

`parts` is an awkward array whose innermost lists are the particles of one jet, with pt, eta and phi or other momentum
fields. Results are float32 and have its outer axes. A jet that is empty or has an unphysical particle gives NaN.
"""

from collections.abc import Iterable, Sequence

import awkward as ak
from awkward.contents import Content

from ..errors import JetsymError
from .basics import Basic
from .efp import EFP
from .evaluation import compute_record_layout, map_specs
from .features import Features
from .graphs import canonicalise_graph, enumerate_connected_graphs
from .image import DEFAULT_PIXELS, Image, compute_sparse_pixels, create_dense_layout, create_sparse_layout
from .isotropy import DEFAULT_POINT_COUNT, Isotropy
from .jets import Jets
from .jrm import DEFAULT_BETAS, DEFAULT_KAPPAS, DEFAULT_RING_POINT_COUNTS, JRM
from .nsubjettiness import DEFAULT_AXIS_COUNTS, Tau
from .spec import Spec
from .validation import convert_to_list, expand_parameter_grid, validate_boolean

Integers = int | Iterable[int]
Numbers = float | Iterable[float]


def _compute_record(parts: ak.Array, specs: Iterable[Spec], radius: float | None) -> ak.Array:
    specs_by_name = {spec.name: spec for spec in specs}
    return map_specs(parts, specs_by_name.values(), lambda jets: compute_record_layout(jets, specs_by_name), radius)


def _expand_jrm_grid(n: Integers, kappa: Numbers, beta: Numbers) -> Iterable[tuple[int, float, float]]:
    return expand_parameter_grid(n=n, kappa=kappa, beta=beta)


def jrm(
    parts: ak.Array,
    *,
    radius: float | None = None,
    n: Integers = DEFAULT_RING_POINT_COUNTS,
    kappa: Numbers = DEFAULT_KAPPAS,
    beta: Numbers = DEFAULT_BETAS,
    measure: str = "nearest",
    ring: str = "mean",
    rotate: bool = True,
) -> ak.Array:
    """Compute Jet Rotational Metrics: the minimum over θ of Σ z^κ (ΔR to a ring of n points / R)^β.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        n: The number of points on the ring; one value or several.
        kappa: The exponent of the pT fractions; one value or several. Only 1 is infrared and collinear safe.
        beta: The exponent of the distances; one value or several.
        measure: `"nearest"` assigns each particle to its nearest point; `"emd"` transports equal weight to each point.
        ring: The ring radius: `"mean"` is r̄ = Σ z r, and `"edge"` is R.
        rotate: Whether to minimise over θ. If False, θ is 0.

    Returns:
        One record per jet, with a field such as `jrm2_k0p5_b1` for each combination of `n`, `kappa` and `beta`.

    Raises:
        JetsymError: If `parts` is not an array of particles, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> result = jetsym.jrm(parts, radius=0.4, n=1, kappa=1, beta=2)
        >>> print(f"{result.jrm1_k1_b2[0]:.3f}")
        0.500
    """
    return _compute_record(
        parts,
        (JRM(*options, measure, ring, rotate) for options in _expand_jrm_grid(n, kappa, beta)),
        radius,
    )


def reference_jet(
    parts: ak.Array,
    *,
    radius: float | None = None,
    n: Integers = DEFAULT_RING_POINT_COUNTS,
    kappa: Numbers = DEFAULT_KAPPAS,
    beta: Numbers = DEFAULT_BETAS,
    measure: str = "nearest",
    ring: str = "mean",
) -> ak.Array:
    """Compute the radius and the angle of the ring that minimises each JRM.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        n: As in `jrm`.
        kappa: As in `jrm`.
        beta: As in `jrm`.
        measure: As in `jrm`.
        ring: As in `jrm`.

    Returns:
        One record per jet, with `mean_radius` (r̄) and a field such as `jrm2_k1_b1_theta` for each JRM. The angle θ is
        in [0, 2π/n), measured from +η towards +φ.

    Raises:
        JetsymError: If `parts` is not an array of particles, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> result = jetsym.reference_jet(parts, radius=0.4, n=2, kappa=1, beta=1)
        >>> print(f"{result.mean_radius[0]:.3f} {result.jrm2_k1_b1_theta[0]:.3f}")
        0.200 0.000
    """
    angles = [JRM(*options, measure, ring, theta=True) for options in _expand_jrm_grid(n, kappa, beta)]
    return _compute_record(parts, [Basic("mean_radius"), *angles], radius)


def nsubjettiness(
    parts: ak.Array,
    *,
    radius: float | None = None,
    n: Integers = DEFAULT_AXIS_COUNTS,
    beta: Numbers = DEFAULT_BETAS,
    axes: str = "kt",
    coordinate: str = "eta",
) -> ak.Array:
    """Compute N-subjettiness: τ_N = Σ z (ΔR to the nearest of N axes / R)^β.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        n: The number of axes; one value or several.
        beta: The exponent of the distances; one value or several.
        axes: Exclusive `"kt"`, winner-take-all kT (`"wta"`), or kT axes moved to a local minimum (`"onepass"`).
        coordinate: `"eta"` treats particles as massless; `"rapidity"` uses their masses.

    Returns:
        One record per jet, with a field such as `tau3_b1` for each combination of `beta` and `n`.

    Raises:
        JetsymError: If `parts` is not an array of particles, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> jetsym.nsubjettiness(parts, radius=0.4, n=[1, 2], beta=1).tolist()
        [{'tau1_b1': 0.5, 'tau2_b1': 0.0}]
    """
    grid = expand_parameter_grid(beta=beta, n=n)
    return _compute_record(parts, (Tau(count, exponent, axes, coordinate) for exponent, count in grid), radius)


def efp(
    parts: ak.Array,
    *,
    max_degree: int | None = None,
    graphs: Iterable[Iterable[Sequence[int]]] | None = None,
    beta: Numbers = DEFAULT_BETAS,
) -> ak.Array:
    """Compute energy flow polynomials: Σ over particle tuples of Π z Π ΔR^β.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        max_degree: Use all connected multigraphs with at most this many edges. The default is 5, without `graphs`.
        graphs: Multigraphs as edge lists, such as `[[(0, 1), (1, 2), (2, 0)]]`.
        beta: The exponent of the distances; one value or several.

    Returns:
        One record per jet, with a field such as `efp_n3_d3_k1_b0p5` for each combination of `beta` and graph.

    Raises:
        JetsymError: If an argument is invalid, both `max_degree` and `graphs` are set, or a graph is too expensive.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> result = jetsym.efp(parts, graphs=[[(0, 1)]], beta=1)
        >>> print(f"{result.efp_n2_d1_k0_b1[0]:.3f}")
        0.200
    """
    if graphs is not None and max_degree is not None:
        raise JetsymError("Pass either max_degree or graphs, not both.")
    if graphs is None:
        selected_graphs = enumerate_connected_graphs(5 if max_degree is None else max_degree)
    else:
        selected_graphs = tuple(map(canonicalise_graph, convert_to_list("graphs", graphs)))
    return _compute_record(
        parts,
        (EFP(graph, exponent) for exponent, graph in expand_parameter_grid(beta=beta, graphs=selected_graphs)),
        None,
    )


def isotropy(parts: ak.Array, *, radius: float | None = None, points: int = DEFAULT_POINT_COUNT) -> ak.Array:
    """Compute the minimum cost Σ z ΔR / R of transporting a jet to a uniform disk of the jet radius.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        points: The number of equally weighted points that represent the disk.

    Returns:
        One number per jet.

    Raises:
        JetsymError: If `parts` is not an array of particles, a parameter is invalid, or the radius is unknown.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0]], "eta": 0.0, "phi": 0.0})
        >>> print(f"{jetsym.isotropy(parts, radius=0.4)[0]:.2f}")
        0.67
    """
    spec = Isotropy(points)
    return map_specs(parts, [spec], lambda jets: compute_record_layout(jets, {spec.name: spec})[spec.name], radius)


def basics(parts: ak.Array) -> ak.Array:
    """Compute the particle count, ΣpT, mass, pT dispersion, r̄ and the composition of each jet.

    Args:
        parts: An array whose innermost lists are the particles of one jet.

    Returns:
        One record per jet. The composition fields are present only if the particles have `charge` or `pdgId`.

    Raises:
        JetsymError: If `parts` is not an array of particles.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> jetsym.basics(parts)[["n_particles", "sum_pt"]].tolist()
        [{'n_particles': 2.0, 'sum_pt': 10.0}]
    """
    return Features("basic")(parts)


def images(
    parts: ak.Array,
    *,
    radius: float | None = None,
    pixels: int = DEFAULT_PIXELS,
    width: float | None = None,
    channels: str = "color",
    sparse: bool = False,
) -> ak.Array:
    """Compute jet images, with the jet's centre in the middle of pixel `pixels // 2`.

    Args:
        parts: An array whose innermost lists are the particles of one jet.
        radius: The jet radius R. The default is the one that `constituents` stored in `parts`.
        pixels: The number of pixels per side.
        width: The side length in η and φ. The default is 2R.
        channels: `"color"` is charged pT, neutral pT and charged count; `"pt"` is one channel. pT is normalised to 1.
        sparse: Whether to return each jet's list of non-zero pixels, which `dense_images` converts to an image.

    Returns:
        An array of type `... * channel * η * φ` or, with `sparse`, lists of records with `row`, `column` and one field
        per channel.

    Raises:
        JetsymError: If an argument is invalid, the width is unknown, or `"color"` lacks both `charge` and `pdgId`.

    Examples:
        >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
        >>> print(jetsym.images(parts, radius=0.4, pixels=8, channels="pt").type)
        1 * 1 * 8 * 8 * float32
    """
    image, sparse = Image(pixels, width, channels), validate_boolean("sparse", sparse)

    def compute(jets: Jets) -> Content:
        sparse_pixels = compute_sparse_pixels(jets, image)
        if sparse:
            return create_sparse_layout(sparse_pixels, image)
        return create_dense_layout(sparse_pixels, image.pixels)

    return map_specs(parts, [image], compute, radius)
