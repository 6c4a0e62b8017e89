"""A timm model on the jet image. Only its last blocks are trained, and the output of the frozen ones is cached."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from ...datasets.sample import Sample
from ...datasets.tables import Table
from ...errors import JetsymError
from ..batches import Batch, DeviceLookupTable, iterate_batches
from .blocks import capture_layer_input, iterate_layers, trace_sequential_layers
from .pixels import GridArchitecture, GridNetwork


class BackboneNetwork(GridNetwork):
    """`backbone` has no classifier, and takes images of `size` pixels on a side."""

    def __init__(
        self, settings: GridArchitecture, backbone: Any, size: int, unfrozen: int | Literal["all"], class_count: int
    ) -> None:
        super().__init__(settings, getattr(backbone, "head_hidden_size", backbone.num_features), class_count)
        self.backbone, self.size = backbone, size
        self.trainable_layers: list[nn.Module] = [backbone]
        self.frozen_block_count = 0
        if unfrozen != "all":
            layers, are_blocks = zip(*iterate_layers(backbone), strict=True)
            block_starts = [*np.flatnonzero(are_blocks), len(layers)]
            if unfrozen >= len(block_starts):
                raise JetsymError(
                    f"unfrozen={unfrozen}, but the model has {len(block_starts) - 1} blocks. Lower it, or use all."
                )
            self.trainable_layers, self.frozen_block_count = (
                list(layers[block_starts[-1 - unfrozen] :]),
                len(block_starts) - 1 - unfrozen,
            )
            backbone.requires_grad_(False)
            for layer in self.trainable_layers:
                layer.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        """Keep frozen layers in evaluation mode (no dropout, fixed batch statistics), so their output is constant."""
        super().train(mode)
        self.backbone.eval()
        for layer in self.trainable_layers:
            layer.train(mode)
        return self

    def create_images(self, pixels: Tensor) -> Tensor:
        images = self.canvas(pixels)
        if self.size == self.canvas.pixels:
            return images
        return nn.functional.interpolate(images, (self.size, self.size), mode="bilinear")

    def encode(self, batch: Batch) -> Tensor:
        if "frozen" not in batch:
            return self.backbone(self.create_images(batch["pixels"]))
        values = batch["frozen"].float()
        if "over_budget" in batch and len(uncached_index := batch["over_budget"].nonzero()[:, 0]):
            values[uncached_index] = self._run_frozen_layers(batch["pixels"][uncached_index]).float()
        for layer in self._trainable_sequence or ():
            values = layer(values)
        return self.backbone.forward_head(values) if self.trainable_layers else values

    def precompute_frozen_layers(self, sample: Sample, max_bytes: float) -> Sample:
        """Cache the frozen layers' output for as many jets as fit in `max_bytes`. The rest is recomputed."""
        if not len(sample) or (self.trainable_layers and not (self.frozen_block_count and self._trainable_sequence)):
            return sample
        device, pixels = self.canvas.blank.device, sample.tables["pixels"]
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
        shape = self._run_frozen_layers(self._empty_pixels).shape[1:]
        cached_count = min(len(sample), int(max_bytes // (shape.numel() * dtype.itemsize)))
        if not cached_count:
            return sample
        rows, start = torch.empty(cached_count, *shape, dtype=dtype, device=device), 0
        for batch in iterate_batches({"pixels": pixels[:cached_count]}, self.scoring_batch_size, device):
            stop = start + len(batch["pixels"])
            rows[start:stop], start = self._run_frozen_layers(batch["pixels"]), stop
        jet_index = np.arange(len(sample))
        tables = {**sample.tables, "frozen": DeviceLookupTable(jet_index.clip(max=cached_count - 1), rows=rows)}
        if cached_count < len(sample):
            tables["over_budget"] = Table(jet_index >= cached_count)
        else:
            del tables["pixels"]
        return replace(sample, tables=tables)

    def _run_frozen_layers(self, pixels: Tensor) -> Tensor:
        images = self.create_images(pixels)
        return (
            capture_layer_input(self.trainable_layers[0], self.backbone, images)
            if self.trainable_layers
            else self.backbone(images)
        )

    @property
    def _empty_pixels(self) -> Tensor:
        return self.canvas.blank.new_zeros(1, 1, 2 + self.canvas.channels)

    @cached_property
    def _trainable_sequence(self) -> list[nn.Module] | None:
        """The layers between the frozen ones and the pooling, or None if they cannot be run separately."""
        return (
            trace_sequential_layers(self.backbone, self.trainable_layers, self.create_images(self._empty_pixels))
            if self.trainable_layers
            else []
        )
