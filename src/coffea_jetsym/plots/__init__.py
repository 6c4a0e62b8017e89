"""Plots of jets. Each function returns a matplotlib figure, created without pyplot: save it with `savefig`."""

from .histograms import distributions
from .images import average_images, image
from .rings import reference_jets
from .substructure import groomed_jet, lund_plane

__all__ = ["average_images", "distributions", "groomed_jet", "image", "lund_plane", "reference_jets"]
