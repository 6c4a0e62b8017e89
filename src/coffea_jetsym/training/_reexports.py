"""The names from lower packages that the manual imports from `coffea_jetsym.training`."""

from ..datasets.inputs import InputRequirements, Inputs
from ..datasets.sample import Sample
from ..evaluation.metrics import performance

__all__ = ["InputRequirements", "Inputs", "Sample", "performance"]
