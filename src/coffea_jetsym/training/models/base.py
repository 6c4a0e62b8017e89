"""The base classes of a model: `Architecture` holds its settings, and builds its `Network`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..._utils.options import Options
from ...datasets.inputs import InputRequirements, Inputs
from ...datasets.sample import Sample
from ...datasets.tables import Table
from ...errors import JetsymError
from ..batches import Batch, iterate_batches
from ..recipe import Recipe
from ..scoring import use_scoring_kernels
from .branch_inputs import JetInputLayers


class Network(nn.Module):
    """An encoder and a linear head. All trained and calibrated values must be in its `state_dict`."""

    scoring_batch_size = 1024
    """The number of jets per forward pass without gradients."""
    reads_jet_inputs = False
    """Whether the network reads `batch["jet_inputs"]` itself. Otherwise `forward` combines them with the encoding."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.width = width
        self.head = nn.Linear(width, class_count)
        self.jet_layers: JetInputLayers | None = None

    def encode(self, batch: Batch) -> Tensor:
        """Map the tensors that `Inputs` describes to (jets, width). Apply any augmentation here, `if self.training`."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, in float32 even under mixed precision: bfloat16 would give many jets equal scores."""
        encoded = self.encode(batch)
        if self.jet_layers is not None:
            encoded = self.jet_layers(encoded, batch["jet_inputs"])
        with torch.autocast(encoded.device.type, enabled=False):
            return self.head(encoded.float())

    def calibrate(self, training: Sample) -> None:
        """Fit the input scaling, or load pretrained weights. Called once before training, on the CPU."""

    def precompute_frozen_layers(self, sample: Sample, max_bytes: float) -> Sample:
        """Return `sample` with at most `max_bytes` of cached output of frozen layers. Called on the device."""
        return sample

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the training loss. `batch["weight"]` has a mean of 1 over the whole sample."""
        return (nn.functional.cross_entropy(self(batch), batch["label"], reduction="none") * batch["weight"]).mean()

    def on_step_end(self, progress: float, learning_rate: float) -> None:
        """Update the network after an optimiser step. Gradients are disabled, and `progress` runs from 0 to 1."""

    def on_epoch_end(self) -> dict[str, float]:
        """Return additional metrics for this epoch's row of the history."""
        return {}

    def get_float_tensors(self) -> list[Tensor]:
        """Return the floating-point parameters and buffers, which weight averaging applies to."""
        return [tensor for tensor in (*self.parameters(), *self.buffers()) if tensor.is_floating_point()]

    @torch.no_grad()
    def predict_probabilities(self, tables: Mapping[str, Table]) -> np.ndarray:
        """Return float32 probabilities (jets, classes). The network is left in evaluation mode."""
        self.eval()
        device = self.head.weight.device
        with use_scoring_kernels(device):
            scores = [self(batch).softmax(dim=1) for batch in iterate_batches(tables, self.scoring_batch_size, device)]
        return torch.cat(scores).cpu().numpy() if scores else np.empty((0, self.head.out_features), np.float32)


class Architecture(Options):
    """A model type, with its settings as fields. `register_architecture` makes a subclass available by `name`."""

    name: ClassVar[str]
    recipe: ClassVar[Recipe] = Recipe()

    @property
    @abstractmethod
    def needs(self) -> InputRequirements:
        """The inputs that the network requires."""

    @abstractmethod
    def build(self, inputs: Inputs, class_count: int) -> Network:
        """Return a network with random weights. Loading a tagger calls this too, so it must not download anything."""

    def create_network(self, inputs: Inputs, class_count: int) -> Network:
        """Return the result of `build`, extended by layers for the jet inputs if it does not read them itself."""
        if inputs.particle_inputs and not self.takes_particle_inputs:
            raise JetsymError(
                f"This {self.name} model takes no particle inputs. Use --arch pfn, transformer or fusion, "
                "or leave out --particle-input."
            )
        network = self.build(inputs, class_count)
        if inputs.jet_inputs and not network.reads_jet_inputs:
            if type(network).forward is not Network.forward:
                raise JetsymError(
                    f"The {self.name} network overrides `forward`, so it takes jet inputs only if it reads "
                    "batch['jet_inputs'] and sets `reads_jet_inputs`."
                )
            network.jet_layers = JetInputLayers(len(inputs.jet_inputs), network.width)
        return network

    @property
    def takes_particle_inputs(self) -> bool:
        """Whether the network reads `batch["particle_inputs"]`."""
        return False

    @property
    def uses_generator_ids(self) -> bool:
        """Whether the network distinguishes more PDG ids than a detector does."""
        return False

    def get_default_recipe(self) -> Recipe:
        """Return `recipe`. A subclass may make the result depend on its settings."""
        return self.recipe
