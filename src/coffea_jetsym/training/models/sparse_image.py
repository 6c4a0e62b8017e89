"""A particle model on the non-zero pixels of a jet image: about 40 tokens instead of 5,184 pixels."""

import torch
from torch import Tensor

from ...datasets.inputs import KINEMATICS, Inputs
from ..batches import Batch
from ..recipe import Recipe
from .base import Network
from .composite import CompositeArchitecture
from .pixels import ImageArchitecture
from .registry import register_architecture

_COLOUR_COLUMNS = ("charged_fraction", "has_charged", "has_neutral", "more_charged")


@register_architecture
class SparseImage(ImageArchitecture, CompositeArchitecture):
    name = "sparse-image"
    recipe = Recipe(epochs=24, batch_size=256, learning_rate=4e-3, weight_decay=0.1)
    encoders = {"pfn": {"surroundings": True}, "transformer": {"width": 32, "depth": 2}}  # noqa: RUF012
    unused_settings = {"pdg_ids"}  # noqa: RUF012

    encoder: str = "pfn"

    def build(self, inputs: Inputs, class_count: int) -> SparseImageNetwork:
        columns = KINEMATICS + (_COLOUR_COLUMNS if self.channels == "color" else ())
        pixel_width = (self.image_width or 2 * inputs.radius) / self.pixels
        return SparseImageNetwork(
            self.encoder_architecture.build(inputs.but(particles=columns), class_count), self.pixels // 2, pixel_width
        )


class SparseImageNetwork(Network):
    def __init__(self, body: Network, centre_index: int, pixel_width: float) -> None:
        super().__init__(body.width, body.head.out_features)
        self.body, self.centre_index, self.pixel_width = body, centre_index, pixel_width
        del body.head

    def create_tokens(self, pixels: Tensor) -> Tensor:
        """Convert each non-zero pixel to a particle at the pixel's centre."""
        position = (pixels[..., :2] - self.centre_index) * self.pixel_width
        if pixels.shape[-1] == 3:
            return torch.cat([pixels[..., 2:], position], dim=-1)
        charged, neutral, charged_count = pixels[..., 2:].split(1, dim=-1)
        z = charged + neutral
        colour = charged / z.clamp(min=1e-12), charged.sign(), neutral.sign(), charged_count.clamp(min=1).log()
        return torch.cat([z, position, *colour], dim=-1)

    def encode(self, batch: Batch) -> Tensor:
        return self.body.encode({"particles": self.create_tokens(batch["pixels"])})
