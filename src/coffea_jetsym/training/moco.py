"""Momentum Contrast (He et al., arXiv:1911.05722): an encoder learns, without labels, to match two views of a jet."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from .._utils.hashing import compute_digest
from .._utils.plugins import compute_plugin_digests
from ..datasets.inputs import KINEMATICS, InputRequirements, Inputs
from ..datasets.sample import Sample
from ..errors import JetsymError
from .augmentation import AugmentationOptions, compute_pixel_tensor
from .batches import Batch
from .checkpoints import claim_checkpoint
from .encoder import Encoder
from .lightning_module import train_network
from .models import Architecture, Network, list_architecture_plugins
from .models.layers import Rate
from .models.particles import ParticleNetwork
from .recipe import Hardware, Recipe
from .sizing import validate_network_size
from .torch_state import isolate_torch

_MIN_JET_COUNT = 64
_GROUP_JET_COUNT = 32
_COLLAPSE_SPREAD = 0.05  # an encoder with a smaller spread has collapsed


class MoCo(AugmentationOptions):
    """The settings of a pretraining."""

    recipe: ClassVar[Recipe] = Recipe(epochs=20, batch_size=256, learning_rate=1e-3, weight_decay=0.05, average=0)

    queue: Annotated[PositiveInt, Field(le=2**20)] = 4096
    """The number of earlier keys that serve as negatives. It is capped at half the number of jets."""
    momentum: Rate = 0.99
    """The fraction of its weights that the key encoder retains in each step."""
    temperature: PositiveFloat = 0.2
    """The divisor of the similarities in the contrastive loss."""
    embedding: Annotated[PositiveInt, Field(le=2048)] = 128
    """The dimension of a key."""

    @staticmethod
    def needs(model: Architecture) -> InputRequirements:
        """Return the inputs for pretraining `model`: those that it needs, and the particles that are augmented."""
        needs = model.needs
        if needs.features:
            raise JetsymError(
                f"The {model.name} model takes observables, which cannot be recomputed for each augmented view. "
                "Pretrain an image or particle model, such as swin-custom."
            )
        return needs | InputRequirements(particles=KINEMATICS + (needs.image.particle_fields if needs.image else ()))


@isolate_torch()
def pretrain_with_moco(
    sample: Sample,
    architecture: Architecture,
    moco: MoCo | None = None,
    recipe: Recipe | None = None,
    hardware: Hardware | None = None,
    *,
    checkpoints: Path | None = None,
    progress: bool = False,
) -> Encoder:
    """Pretrain an encoder on a `sample` that holds `MoCo.needs(architecture)`. Labels and weights are ignored."""
    moco, recipe = moco or MoCo(), (recipe or MoCo.recipe).but(average=0.0)
    if recipe.disco:
        raise JetsymError(f"disco={recipe.disco:g} needs a background class, and pretraining has none. Omit --disco.")
    if len(sample) < _MIN_JET_COUNT:
        raise JetsymError(
            f"Pretraining needs at least {_MIN_JET_COUNT} jets, not {len(sample)}. Check the files and the cut."
        )
    key = compute_pretraining_key(sample, architecture, moco, recipe)
    sample = sample.restrict_to(sample.inputs.restrict_to(MoCo.needs(architecture)))
    inputs = sample.inputs.restrict_to(architecture.needs)
    validate_network_size(architecture, inputs, 1)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        encoder = architecture.build(inputs, 1)
        encoder.calibrate(sample)
        network = MoCoNetwork(encoder, moco.but(queue=min(moco.queue, len(sample) // 2)), sample.inputs)

    particles = replace(sample, tables={"particles": sample.tables["particles"]}, label=np.zeros(len(sample)))
    hardware = hardware or Hardware()
    with claim_checkpoint(checkpoints, key, hardware) as checkpoint:
        history = train_network(network, particles, None, recipe, hardware, checkpoint=checkpoint, progress=progress)
    weights = {
        name: tensor.contiguous() for name, tensor in encoder.state_dict().items() if not name.startswith("head.")
    }
    return Encoder(architecture, inputs, weights, history, key)


def compute_pretraining_key(sample: Sample, architecture: Architecture, moco: MoCo, recipe: Recipe) -> str:
    digests = compute_plugin_digests(list_architecture_plugins(architecture)).values()
    return compute_digest(architecture.name, architecture, moco, recipe.but(average=0.0), sample.fingerprint, *digests)


def normalise_in_random_groups(values: Tensor) -> Tensor:
    """Apply batch normalisation within groups of jets that are drawn at random in each call.

    Jet images are so similar that an untrained encoder maps them to nearly one point, and stays collapsed without
    normalisation. If a query and its key were normalised in the same group, the statistics would identify the pair.
    """
    group_count = max(2, len(values) // _GROUP_JET_COUNT)
    group_index = torch.randperm(len(values), device=values.device) % group_count
    with torch.autocast(values.device.type, enabled=False):
        is_same_group = (group_index[:, None] == group_index).float()
        averaging_matrix = is_same_group / is_same_group.sum(dim=1, keepdim=True)
        centred = values.float() - averaging_matrix @ values.float()
        return centred * (averaging_matrix @ centred.square() + 1e-6).rsqrt()


class ProjectionNetwork(Network):
    """An encoder followed by the two-layer projection head, which only the contrastive loss uses."""

    def __init__(self, encoder: Network, embedding_size: int) -> None:
        super().__init__(4 * embedding_size, embedding_size)
        self.encoder, self.hidden = encoder, nn.Linear(encoder.width, self.width, bias=False)

    def encode(self, batch: Batch) -> Tensor:
        return normalise_in_random_groups(self.hidden(normalise_in_random_groups(self.encoder.encode(batch)))).relu()

    def forward(self, batch: Batch) -> Tensor:
        return nn.functional.normalize(super().forward(batch), dim=1)


class MoCoNetwork(Network):
    """The query encoder, the momentum (key) encoder and the queue of earlier keys."""

    queue: Tensor

    def __init__(self, encoder: Network, settings: MoCo, inputs: Inputs) -> None:
        super().__init__(1, 1)
        del self.head
        encoder.head.requires_grad_(False)
        for module in encoder.modules():
            if isinstance(module, ParticleNetwork):
                module.augment = False  # disables the random rotations
        self.settings, self.inputs = settings, inputs
        self.query = ProjectionNetwork(encoder, settings.embedding)
        self.key = copy.deepcopy(self.query).requires_grad_(False).eval()
        self.register_buffer("queue", nn.functional.normalize(torch.randn(settings.queue, settings.embedding), dim=1))
        self.step_metrics: list[Tensor] = []
        self.progress = 0.0

    def train(self, mode: bool = True) -> Self:
        """Keep the key encoder in evaluation mode, so that its batch normalisation does not leak batch statistics."""
        super().train(mode)
        self.key.eval()
        return self

    def create_view(self, particles: Tensor) -> Batch:
        inputs = self.inputs
        particles = self.settings.create_view(particles, inputs.radius)
        if not inputs.image:
            return {"particles": particles}
        charge = particles[..., inputs.particles.index("charge")] if inputs.image.particle_fields else None
        return {"pixels": compute_pixel_tensor(particles, charge, inputs.image, inputs.radius)}

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the InfoNCE loss. A query's negatives are the other keys of its batch and the keys in the queue."""
        with torch.no_grad():
            keys = self.key(self.create_view(batch["particles"]))
        queries = self.query(self.create_view(batch["particles"]))
        with torch.autocast(keys.device.type, enabled=False):
            candidates = torch.cat([keys, self.queue])
            logits = queries @ candidates.T / self.settings.temperature
        targets = torch.arange(len(keys), device=keys.device)
        self.queue.copy_(candidates[: len(self.queue)])
        spread = queries.detach().var(dim=0).sum().sqrt()
        self.step_metrics.append(torch.stack([(logits.argmax(dim=1) == targets).float().mean(), spread]))
        return nn.functional.cross_entropy(logits, targets)

    def on_step_end(self, progress: float, learning_rate: float) -> None:
        self.progress = progress
        torch.foreach.lerp_(self.key.get_float_tensors(), self.query.get_float_tensors(), 1 - self.settings.momentum)

    def on_epoch_end(self) -> dict[str, float]:
        """Return `matched` (the top-1 accuracy of the queries) and `spread` (1 if uniform, 0 if collapsed)."""
        matched, spread = torch.stack(self.step_metrics).mean(dim=0).tolist()
        self.step_metrics.clear()
        if spread < _COLLAPSE_SPREAD and self.progress > 0.25:
            raise JetsymError(
                f"The encoder has collapsed: it gives every jet nearly the same vector (spread {spread:.3f}). "
                "Try a lower --learning-rate, or more jets."
            )
        return {"matched": matched, "spread": spread}
