"""The Particle Flow Network, F(Σ Φ(particle)) (Komiske, Metodiev and Thaler, arXiv:1810.05165)."""

import torch
from torch import Tensor, nn

from ...datasets.inputs import Inputs
from ..batches import Batch
from ..recipe import Recipe
from .layers import Widths, create_mlp
from .pairs import NeighbourFeatures, compute_squared_distances
from .particles import ParticleArchitecture, ParticleNetwork
from .registry import register_architecture


@register_architecture
class PFN(ParticleArchitecture):
    name = "pfn"
    recipe = Recipe(epochs=24, batch_size=256, learning_rate=4e-3, weight_decay=0.1)

    particle_widths: Widths = (128, 128, 128)
    """The layer widths of Φ."""
    jet_widths: Widths = (128, 128, 128)
    """The layer widths of F."""
    surroundings: bool = False
    """Add the transformer's neighbour features to the inputs of Φ. The paper's network does not have them."""

    def build(self, inputs: Inputs, class_count: int) -> ParticleFlowNetwork:
        return ParticleFlowNetwork(self, inputs, class_count)


class ParticleFlowNetwork(ParticleNetwork):
    def __init__(self, settings: PFN, inputs: Inputs, class_count: int) -> None:
        super().__init__(settings, inputs, settings.jet_widths[-1], class_count)
        latent_width = settings.particle_widths[-1]
        self.surroundings = NeighbourFeatures(inputs.particles) if settings.surroundings else None
        feature_count = self.particle_features.width + (self.surroundings.width if self.surroundings else 0)
        self.per_particle = create_mlp(feature_count, *settings.particle_widths)
        self.per_jet = nn.Sequential(nn.BatchNorm1d(latent_width), create_mlp(latent_width, *settings.jet_widths))

    def pool(self, particles: Tensor, mask: Tensor) -> Tensor:
        features = self.particle_features(particles)
        if self.surroundings is not None:
            neighbour_features = self.surroundings(
                particles, compute_squared_distances(particles, self.particle_features.radius)
            )
            features = torch.cat([features, neighbour_features], dim=-1)
        latent = self.per_particle(features)
        return (latent * mask[..., None].to(latent.dtype)).sum(dim=1).float()

    def encode(self, batch: Batch) -> Tensor:
        return self.per_jet(self.pool_in_buckets(batch))
