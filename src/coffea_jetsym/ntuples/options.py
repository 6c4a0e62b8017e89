"""The user's options for reading a file."""

from pydantic import PositiveFloat

from .._utils.options import Options
from .branches import Branches


class TrainingCollection(Options):
    """The jet collection that a tagger was trained on."""

    jets: str
    puppi: bool | None = None
    """Whether PUPPI weights were applied. None if the particles had none, or if the training files differed."""
    closure: bool = True
    branches: Branches | None = None


class ReadOptions(Options):
    """Which jets to read from a file. An option that is None is determined from the file."""

    jets: str | None = None
    """The jet collection. By default, the one that a tagger was trained on, or the only one, or FatJet."""
    tree: str | None = None
    """The tree. Required only if a ROOT file has several candidates."""
    radius: PositiveFloat | None = None
    """The jet radius. Required only if the collection does not fix it."""
    puppi: bool | None = None
    """Whether to apply PUPPI weights. By default, as in a tagger's training, or as the jets were clustered."""
    closure: bool | None = None
    """Whether to compare each jet's summed particles with the jet. By default yes, or as in a tagger's training."""
    branches: Branches | None = None
    """For a custom layout, the branch name of each role."""
    event_weight: str | None = None
    """The branch of event weights that a run's report and `sum_weights` sum. By default, the layout's."""
    trained_on: TrainingCollection | None = None
    """Supplies the defaults of `jets`, `branches`, `puppi` and `closure`."""
