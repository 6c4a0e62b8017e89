"""Code shared by the image models: their settings, the paper's recipe, and rasterisation on the device."""

from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from ...datasets.inputs import InputRequirements
from ...datasets.sample import Sample
from ...observables import Image
from ...observables.image import CHANNELS, DEFAULT_PIXELS
from ..recipe import Recipe
from .base import Architecture, Network

PAPER_RECIPE = Recipe(epochs=80, batch_size=128, weight_decay=0, schedule="constant", average=0, patience=0, seed=42)
_MAX_JET_COUNT = 100_000
_MIN_STD = 1e-4  # as a fraction of the jet's pT; bounds the scale of a pixel that is almost always zero


class ImageArchitecture(Architecture):
    """The settings of every model on jet images."""

    pixels: PositiveInt = DEFAULT_PIXELS
    image_width: PositiveFloat | None = None
    """The extent of the image in η and in φ. By default, twice the radius."""
    channels: Literal["color", "pt"] = "color"

    @property
    def image(self) -> Image:
        return Image(self.pixels, self.image_width, self.channels)

    @property
    def needs(self) -> InputRequirements:
        return InputRequirements(image=self.image)


class GridArchitecture(ImageArchitecture):
    """The settings of the image paper's models, which take dense images."""

    paper_learning_rate: ClassVar[float] = 1e-5

    standardise: bool = True
    """Standardise each pixel of the pT channels to zero mean and unit variance over the training jets."""
    preset: Literal["paper"] | None = None
    """`paper` selects the training settings of the image paper."""

    def get_default_recipe(self) -> Recipe:
        return PAPER_RECIPE.but(learning_rate=self.paper_learning_rate) if self.preset else self.recipe


class Rasterizer(nn.Module):
    """Converts lists of non-zero pixels to standardised images (jets, channels, η, φ), in channels-last layout."""

    scale: Tensor
    blank: Tensor
    """The standardised empty image. Like `scale`, it has shape (pixels², channels)."""

    def __init__(self, settings: GridArchitecture) -> None:
        super().__init__()
        self.pixels, self.channels = settings.pixels, len(CHANNELS[settings.channels])
        self.standardised_channel_count = min(self.channels, 2) if settings.standardise else 0
        self.register_buffer("scale", torch.ones(self.pixels**2, self.channels))
        self.register_buffer("blank", torch.zeros(self.pixels**2, self.channels))

    def calibrate(self, training: Sample) -> None:
        subset = training.at_most(_MAX_JET_COUNT)
        pixels = subset.tables["pixels"].load()[0]
        pixel_index = pixels[:, 0].astype(np.int64) * self.pixels + pixels[:, 1].astype(np.int64)
        for channel in range(self.standardised_channel_count):
            values = pixels[:, 2 + channel].astype(np.float64)
            mean, mean_square = (
                np.bincount(pixel_index, weights, self.pixels**2) / len(subset) for weights in (values, values**2)
            )
            scale = 1 / (np.sqrt((mean_square - mean**2).clip(min=0)) + _MIN_STD)
            self.scale[:, channel], self.blank[:, channel] = torch.from_numpy(scale), torch.from_numpy(-mean * scale)

    def forward(self, pixels: Tensor) -> Tensor:
        # An exported model may receive NaN, which must not become an out-of-range index.
        pixel_index = (pixels[..., 0] * self.pixels + pixels[..., 1]).long().clamp(0, self.pixels**2 - 1)
        values = pixels[..., 2:] * self.scale[pixel_index]  # padding adds zeros to the first pixel
        images = self.blank.expand(pixels.shape[0], -1, -1).scatter_add(
            1, pixel_index[..., None].expand_as(values), values
        )
        return images.unflatten(1, (self.pixels, self.pixels)).permute(0, 3, 1, 2)


class GridNetwork(Network):
    def __init__(self, settings: GridArchitecture, width: int, class_count: int) -> None:
        super().__init__(width, class_count)
        self.canvas = Rasterizer(settings)

    @property
    def scoring_batch_size(self) -> int:  # type: ignore[override]
        """A size that saturates a GPU, or that fits a CPU's cache."""
        return 256 if self.canvas.blank.is_cuda else 16

    def calibrate(self, training: Sample) -> None:
        self.canvas.calibrate(training)
