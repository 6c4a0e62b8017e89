"""An encoder of the image or the particles, combined with the dense network on observables."""

from typing import Any, ClassVar

import torch
from pydantic import field_serializer
from torch import Tensor, nn

from ...datasets.inputs import InputRequirements, Inputs
from ...datasets.sample import Sample
from ..batches import Batch
from ..recipe import Recipe
from .base import Network
from .composite import CompositeArchitecture, JsonDict
from .dense import Dense
from .layers import create_mlp
from .registry import register_architecture

_DENSE_WEIGHT_DECAY = 0.4
_ENCODERS = "sparse-image", "pfn", "transformer", "cnn", "vit-custom", "swin-custom", "vit-tiny", "swin-tiny", "timm"


@register_architecture
class Fusion(CompositeArchitecture):
    name = "fusion"
    encoders: ClassVar[dict[str, dict[str, Any]]] = {name: {} for name in _ENCODERS} | {"pfn": {"surroundings": True}}

    encoder: str = "pfn"
    dense_settings: JsonDict = {}  # noqa: RUF012

    @property
    def dense(self) -> Dense:
        return Dense.from_values(self.dense_settings)

    @field_serializer("dense_settings")
    def _serialise_dense_settings(self, _: dict[str, Any]) -> dict[str, Any]:
        return self.dense.model_dump(mode="json")

    @property
    def needs(self) -> InputRequirements:
        return InputRequirements(features=("jrm", "nsub", "efp", "basic")) | self.encoder_architecture.needs

    @property
    def uses_generator_ids(self) -> bool:
        return self.encoder_architecture.uses_generator_ids

    @property
    def takes_particle_inputs(self) -> bool:
        return self.encoder_architecture.takes_particle_inputs

    def get_default_recipe(self) -> Recipe:
        """Return the encoder's recipe, because that branch converges more slowly."""
        return self.encoder_architecture.get_default_recipe()

    def build(self, inputs: Inputs, class_count: int) -> FusionNetwork:
        return FusionNetwork(
            self.encoder_architecture.build(inputs, class_count), self.dense.build(inputs, class_count), class_count
        )


class FusionNetwork(Network):
    """The logits are the mean of the two branches' logits, plus a correction computed from both encodings.

    Each branch also has a separate loss. Otherwise the branch that converges faster leaves no gradient for the other.
    """

    reads_jet_inputs = True  # in the dense branch

    def __init__(self, encoder: Network, dense: Network, class_count: int) -> None:
        super().__init__(64, class_count)
        self.encoder, self.dense = encoder, dense
        self.joint = create_mlp(encoder.width + dense.width, self.width)
        nn.init.zeros_(self.head.weight)

    @property
    def scoring_batch_size(self) -> int:  # type: ignore[override]
        return self.encoder.scoring_batch_size

    def calibrate(self, training: Sample) -> None:
        self.encoder.calibrate(training)
        self.dense.calibrate(training)

    def precompute_frozen_layers(self, sample: Sample, max_bytes: float) -> Sample:
        return self.encoder.precompute_frozen_layers(sample, max_bytes)

    def on_step_end(self, progress: float, learning_rate: float) -> None:
        """Apply extra weight decay to the dense branch, which would overfit with the encoder's recipe."""
        matrices: list[Tensor] = [parameter for parameter in self.dense.parameters() if parameter.ndim > 1]
        torch.foreach.mul_(matrices, max(0.0, 1 - _DENSE_WEIGHT_DECAY * learning_rate))

    def _compute_logits(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of the combined network, the encoder and the dense network."""
        encoder_output, dense_output = self.encoder.encode(batch).float(), self.dense.encode(batch).float()
        joint = self.joint(torch.cat([encoder_output, dense_output], dim=1)).float()
        with torch.autocast(joint.device.type, enabled=False):
            branch_logits = self.encoder.head(encoder_output), self.dense.head(dense_output)
            return (branch_logits[0] + branch_logits[1]) / 2 + self.head(joint), *branch_logits

    def forward(self, batch: Batch) -> Tensor:
        return self._compute_logits(batch)[0]

    def compute_loss(self, batch: Batch) -> Tensor:
        logits = torch.stack(self._compute_logits(batch), dim=2)
        losses = nn.functional.cross_entropy(logits, batch["label"][:, None].expand(-1, 3), reduction="none")
        return (losses.mean(dim=1) * batch["weight"]).mean()
