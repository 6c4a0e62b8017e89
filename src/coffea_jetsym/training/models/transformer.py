"""A transformer on particles, with the pairwise attention bias of the Particle Transformer (arXiv:2202.03772)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from ...datasets.inputs import Inputs
from ...errors import JetsymError
from ..batches import Batch
from ..recipe import Recipe
from .layers import Depth, Dropout, Rate, Width, create_mlp
from .pairs import NeighbourFeatures, PairBias, compute_squared_distances
from .particles import ParticleArchitecture, ParticleNetwork
from .registry import register_architecture


@register_architecture
class Transformer(ParticleArchitecture):
    name = "transformer"
    recipe = Recipe(epochs=20, batch_size=256, learning_rate=4e-3, weight_decay=0.1)

    width: Width = 64
    depth: Depth = 3
    heads: Annotated[Width, Field(le=256)] = 4
    pairwise: bool = True
    """Bias the attention by each pair's ΔR, kT and mass."""
    surroundings: bool = True
    """Add per-particle features: the local density, the nearest harder particles, and the angle to the beam axis."""
    dropout: Rate = 0.0

    def build(self, inputs: Inputs, class_count: int) -> TransformerNetwork:
        if self.width % self.heads:
            raise JetsymError(f"width={self.width} is not divisible by heads={self.heads}. Use a multiple of `heads`.")
        return TransformerNetwork(self, inputs, class_count)


class AttentionBlock(nn.Module):
    def __init__(self, width: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.head_count = head_count
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.gather = nn.Sequential(nn.Linear(width, width), Dropout(dropout))
        self.mix = nn.Sequential(
            nn.LayerNorm(width), create_mlp(width, 2 * width), nn.Linear(2 * width, width), Dropout(dropout)
        )
        # Initialised as the identity, so the model starts as a Particle Flow Network, which converges much faster.
        for output_layer in (self.gather[0], self.mix[2]):
            for parameter in output_layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        query, key, value = (
            self.project(tokens).unflatten(-1, (3, self.head_count, -1)).permute(2, 3, 0, 1, 4).contiguous()
        )
        attention = ((query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2) + bias).float().softmax(dim=-1)
        tokens = tokens + self.gather((attention @ value).permute(1, 2, 0, 3).flatten(2))
        return tokens + self.mix(tokens)


class TransformerNetwork(ParticleNetwork):
    def __init__(self, settings: Transformer, inputs: Inputs, class_count: int) -> None:
        width = settings.width
        if settings.surroundings:
            inputs = inputs.but(particles=(*inputs.particles, "beam"))
        super().__init__(settings, inputs, 2 * width, class_count)
        self.radius = inputs.radius
        self.surroundings = NeighbourFeatures(inputs.particles) if settings.surroundings else None
        feature_count = self.particle_features.width + (self.surroundings.width if self.surroundings else 0)
        self.embed = nn.Sequential(create_mlp(feature_count, 2 * width), nn.Linear(2 * width, width))
        self.pair_bias = PairBias(settings.heads) if settings.pairwise else None
        self.blocks = nn.ModuleList(
            AttentionBlock(width, settings.heads, settings.dropout) for _ in range(settings.depth)
        )
        self.per_particle = create_mlp(width, 2 * width)
        self.per_jet = nn.Sequential(nn.BatchNorm1d(2 * width), create_mlp(2 * width, 2 * width, 2 * width))

    def pool(self, particles: Tensor, mask: Tensor) -> Tensor:
        features, squared_distances = (
            self.particle_features(particles),
            compute_squared_distances(particles, self.radius),
        )
        if self.surroundings is not None:
            features = torch.cat([features, self.surroundings(particles, squared_distances)], dim=-1)
        tokens = self.embed(features)
        bias = torch.where(mask, 0.0, -1e4)[:, None].to(tokens.dtype)
        if self.pair_bias is not None:
            bias = self.pair_bias(particles, squared_distances) + bias
        for block in self.blocks:
            tokens = block(tokens, bias)
        latent = self.per_particle(tokens)
        # A sum, not a mean, so that the result depends on the multiplicity.
        return (latent * mask[..., None].to(latent.dtype)).sum(dim=1).float()

    def encode(self, batch: Batch) -> Tensor:
        particles = batch["particles"]
        if self.surroundings is not None:
            # Colour flows between a jet and the beams. cos 2θ to their direction is taken before the jet is rotated.
            x, y = (particles[..., 1:3] ** 2).split(1, dim=-1)
            particles = torch.cat([particles, (x - y) / (x + y + (self.radius / 12) ** 2)], dim=-1)
        return self.per_jet(self.pool_in_buckets(batch | {"particles": particles}))
