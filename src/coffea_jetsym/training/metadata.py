"""The metadata of a tagger. The field names are the keys of tagger.json."""

from typing import Any

from pydantic import Field

from .. import __version__
from .._utils.options import Options
from ..datasets.inputs import Inputs
from ..evaluation.distributions import ScoreDistribution
from ..evaluation.thresholds import ThresholdMap
from ..ntuples.options import TrainingCollection
from .plugin_records import PluginRecord
from .recipe import Recipe

MAX_FOLD_COUNT = 100


class TrainingRecord(Options):
    """The settings, jet counts and history of the training that produced a tagger."""

    key: str
    recipe: Recipe
    jets: dict[str, int]
    validation_jets: dict[str, int]
    dropped: dict[str, int]
    sources: tuple[str, ...]
    history: list[dict[str, int | float]]
    best_epoch: int
    start: str | None = None
    """The fingerprint of the pretrained encoder that initialised the training."""
    distributions: dict[str, ScoreDistribution] = {}  # noqa: RUF012
    """Each signal class's discriminant on training jets, which a report draws over that of the test jets."""


class TaggerMetadata(Options):
    """Everything in a tagger except its weights."""

    version: str = __version__
    architecture: str
    settings: dict[str, Any]
    inputs: Inputs
    classes: tuple[str, ...]
    background: str
    labelling: dict[str, Any] = {}  # noqa: RUF012
    """The label options of the training, which an evaluation uses as its defaults."""
    collection: TrainingCollection | None = None
    thresholds: tuple[ThresholdMap, ...] = ()
    training: TrainingRecord | None = None
    """With `fold_count`, the jet counts and the history are those of the first fold's model."""
    fold_count: int | None = Field(default=None, ge=2, le=MAX_FOLD_COUNT, exclude_if=lambda value: value is None)
    """The number of models, if each event is scored by the one that was trained without it."""
    plugins: tuple[PluginRecord, ...] = Field(default=(), exclude_if=lambda value: not value)
