"""The convolutional network of "Deep learning in color" (Komiske, Metodiev and Schwartz, arXiv:1612.01551)."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ...datasets.inputs import Inputs
from ...errors import JetsymError
from ..batches import Batch
from ..recipe import Recipe
from .layers import Rate, Width, create_mlp
from .pixels import GridArchitecture, GridNetwork
from .registry import register_architecture


@register_architecture
class CNN(GridArchitecture):
    """Convolutions, each followed by 2 × 2 pooling, a ReLU and dropout, and then one dense layer."""

    name = "cnn"
    recipe = Recipe(epochs=15, batch_size=128, learning_rate=1e-3, weight_decay=0.1)
    paper_learning_rate = 1e-3

    filters: Width = 64
    kernels: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=16)] = (8, 4, 4)
    width: Width = 128
    """The width of the dense layer."""
    dropout: Rate = 0.25
    """The dropout rate after the dense layer."""
    filter_dropout: Rate = 0.1
    """The dropout rate of whole filters after each convolution."""

    def build(self, inputs: Inputs, class_count: int) -> ConvolutionalNetwork:
        return ConvolutionalNetwork(self, class_count)


class ConvolutionalNetwork(GridNetwork):
    def __init__(self, settings: CNN, class_count: int) -> None:
        super().__init__(settings, settings.width, class_count)
        self.convolutions = nn.Sequential()
        size, channel_count = settings.pixels, self.canvas.channels
        for kernel_size in settings.kernels:
            convolution = nn.Conv2d(channel_count, settings.filters, kernel_size)
            # Pooling before the ReLU gives the same values, and quarters the ReLU's input.
            layers = convolution, nn.MaxPool2d(2), nn.ReLU(), nn.Dropout2d(settings.filter_dropout)
            self.convolutions.extend(nn.Sequential(*layers))
            size, channel_count = (size - kernel_size + 1) // 2, settings.filters
            if size < 1:
                raise JetsymError(
                    f"kernels={settings.kernels} reduces an image of pixels={settings.pixels} to size 0. "
                    "Use smaller kernels or more pixels."
                )
        self.dense = nn.Sequential(create_mlp(channel_count * size**2, settings.width), nn.Dropout(settings.dropout))

    def encode(self, batch: Batch) -> Tensor:
        return self.dense(torch.flatten(self.convolutions(self.canvas(batch["pixels"])), 1))
