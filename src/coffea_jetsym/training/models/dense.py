"""The JRM paper's dense network, on any table of observables."""

from itertools import pairwise

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from ...datasets.inputs import InputRequirements, Inputs
from ...datasets.sample import Sample
from ..batches import Batch
from ..recipe import Recipe
from .base import Architecture, Network
from .branch_inputs import QuantileScaling
from .layers import Dropout, Rate, Widths
from .registry import register_architecture
from .scaling import AsinhScaling, Whitening

_MAX_JET_COUNT = 100_000  # for fitting the input scaling


@register_architecture
class Dense(Architecture):
    """Each hidden layer is followed by a ReLU, dropout and batch normalisation."""

    name = "dense"
    recipe = Recipe(epochs=14, batch_size=512, learning_rate=1e-2, weight_decay=0.5)

    widths: Widths = (800, 800, 800, 800, 800, 64)
    dropout: Rate = 0.3
    whiten: NonNegativeFloat = 0.03
    """The variance floor of the input whitening. 0 only standardises the inputs."""

    directions: NonNegativeInt = 32
    """Learn this many linear combinations of the whitened inputs, and at least two per class. 0 keeps all inputs."""

    @property
    def needs(self) -> InputRequirements:
        return InputRequirements(features=("jrm",))

    def build(self, inputs: Inputs, class_count: int) -> DenseNetwork:
        return DenseNetwork(self, inputs, class_count)


class DenseNetwork(Network):
    """The first layer takes the scaled features, followed by the scaled jet inputs. Either may be absent."""

    reads_jet_inputs = True

    def __init__(self, settings: Dense, inputs: Inputs, class_count: int) -> None:
        super().__init__(settings.widths[-1], class_count)
        direction_count = settings.directions and max(settings.directions, 2 * class_count)
        self.scaling: AsinhScaling | None = None
        if count := len(inputs.columns.get("features", ())):
            self.scaling = (
                Whitening(count, settings.whiten, direction_count) if settings.whiten else AsinhScaling(count)
            )
        self.jet_scaling = QuantileScaling("jet_inputs", len(inputs.jet_inputs)) if inputs.jet_inputs else None
        scaled_width = sum(scaling.width for scaling in (self.scaling, self.jet_scaling) if scaling is not None)
        self.layers = nn.Sequential()
        for input_width, width in pairwise((scaled_width, *settings.widths)):
            hidden = (
                nn.Linear(input_width, width),
                nn.ReLU(inplace=True),
                Dropout(settings.dropout),
                nn.BatchNorm1d(width),
            )
            self.layers.extend(nn.Sequential(*hidden))

    def calibrate(self, training: Sample) -> None:
        if self.scaling is not None:
            self.scaling.calibrate(torch.from_numpy(training.at_most(_MAX_JET_COUNT).tables["features"].load()[0]))

    def encode(self, batch: Batch) -> Tensor:
        if self.jet_scaling is None:
            return self.layers(self.scale_features(batch))
        jet_inputs = self.jet_scaling(batch["jet_inputs"])
        return self.layers(
            jet_inputs if self.scaling is None else torch.cat([self.scale_features(batch), jet_inputs], 1)
        )

    def scale_features(self, batch: Batch) -> Tensor:
        assert self.scaling is not None
        return self.scaling(batch["features"])
