"""Immutable specifications of the observables, and the adapter between awkward arrays and the kernels."""

from .adapter import centre_particles, get_radius_parameter, map_jets
from .features import Features
from .functions import basics, efp, images, isotropy, jrm, nsubjettiness, reference_jet
from .image import Image, compute_sparse_pixels, dense_images
from .jets import Jets
from .registration import register_observable
from .substructure import apply_soft_drop, apply_trimming, compute_lund_plane, find_subjets

__all__ = [
    "Features",
    "Image",
    "Jets",
    "apply_soft_drop",
    "apply_trimming",
    "basics",
    "centre_particles",
    "compute_lund_plane",
    "compute_sparse_pixels",
    "dense_images",
    "efp",
    "find_subjets",
    "get_radius_parameter",
    "images",
    "isotropy",
    "jrm",
    "map_jets",
    "nsubjettiness",
    "reference_jet",
    "register_observable",
]
