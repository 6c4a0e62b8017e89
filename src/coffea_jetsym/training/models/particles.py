"""Code shared by the particle models: per-particle features, augmentation, and bucketing by multiplicity."""

from abc import abstractmethod
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ...datasets.inputs import KINEMATICS, InputRequirements, Inputs
from ..batches import Batch
from .base import Architecture, Network
from .branch_inputs import QuantileScaling

_DETECTOR_IDS = (11, 13, 22, 211, 130)
_GENERATOR_IDS = (*_DETECTOR_IDS, 321, 2212, 2112)  # all other ids are one further category
# Charged particles other than e and μ that generators leave undecayed, for models without a charge column.
_CHARGED_IDS = (15, 211, 321, 411, 431, 521, 541, 2212, 3112, 3222, 3312, 3334, 4122, 4232, 5132, 5332)
_MIN_NUCLEUS_ID = 1e9


class ParticleArchitecture(Architecture):
    """The settings of every model on particles."""

    charge: bool = True
    """Use the particles' charges, if the input has them."""
    particle_type: bool = True
    """Use the particles' PDG ids, if the input has them."""
    pdg_ids: Literal["detector", "generator"] = "detector"
    """`detector` reduces ids to 11, 13, 22, 211 and 130. `generator` also identifies kaons, protons and neutrons."""
    augment: bool = True
    """Rotate and reflect each jet about its axis, at random, in training."""
    max_particles: PositiveInt = 256
    """The maximum number of particles per jet. The hardest are kept."""

    @property
    def needs(self) -> InputRequirements:
        return InputRequirements(particles=KINEMATICS + ("charge",) * self.charge + ("pdg_id",) * self.particle_type)

    @property
    def uses_generator_ids(self) -> bool:
        return self.particle_type and self.pdg_ids == "generator"

    @property
    def takes_particle_inputs(self) -> bool:
        return True

    @abstractmethod
    def build(self, inputs: Inputs, class_count: int) -> ParticleNetwork: ...


class ParticleFeatures(nn.Module):
    """Converts each particle's columns to features of order one. `input_count` particle inputs follow `columns`."""

    known_ids: Tensor
    charged_ids: Tensor

    def __init__(self, columns: tuple[str, ...], radius: float, uses_generator_ids: bool, input_count: int = 0) -> None:
        super().__init__()
        self.columns, self.radius, self.uses_generator_ids = columns, radius, uses_generator_ids
        known_ids = _GENERATOR_IDS if uses_generator_ids else _DETECTOR_IDS
        self.register_buffer("known_ids", torch.tensor(known_ids, dtype=torch.float32), persistent=False)
        self.register_buffer("charged_ids", torch.tensor(_CHARGED_IDS, dtype=torch.float32), persistent=False)
        widths = {"charge": 2, "pdg_id": len(known_ids) + 2 * uses_generator_ids}
        self.width = 6 + sum(widths.get(name, 1) for name in columns[3:])
        self.input_scaling = QuantileScaling("particle_inputs", input_count) if input_count else None
        self.width += self.input_scaling.width if self.input_scaling else 0

    def map_to_detector_ids(self, pdg_id: Tensor, charge: Tensor | None) -> Tensor:
        """Return the unsigned id that a detector gives. CMS's forward ids 1 and 2 become 130 and 22."""
        unsigned = pdg_id.abs()
        if charge is None:
            is_charged = (unsigned == self.charged_ids).any(dim=-1, keepdim=True) | (unsigned > _MIN_NUCLEUS_ID)
        else:
            is_charged = charge != 0
        unsigned = torch.where(unsigned == 2, 22.0, unsigned)
        is_identified = (unsigned == 11) | (unsigned == 13) | (unsigned == 22)
        return torch.where(is_identified, unsigned, torch.where(is_charged, 211.0, 130.0))

    def forward(self, particles: Tensor) -> Tensor:
        z, x, y, *other_columns = particles[..., : len(self.columns)].split(1, dim=-1)
        x, y = x / self.radius, y / self.radius
        r = (x * x + y * y + 1e-5).sqrt()
        features = [(z.clamp(min=1e-7).log() + 5) / 1.7, 5 * z, 3 * x, 3 * y, 4 * r - 1.5, r.log() + 1.5]
        columns = dict(zip(self.columns[3:], other_columns, strict=True))
        for name, values in columns.items():
            if name == "charge":
                features += [values, values.abs()]
            elif name == "pdg_id" and not self.uses_generator_ids:
                features.append((self.map_to_detector_ids(values, columns.get("charge")) == self.known_ids).float())
            elif name == "pdg_id":
                unsigned, sign = values.abs(), values.sign()
                strangeness, baryon_number = sign * (unsigned == 321), sign * (unsigned > 1000)
                features += [(unsigned == self.known_ids).float(), strangeness, baryon_number]
            else:
                features.append(values)
        if self.input_scaling is not None:
            features.append(self.input_scaling(particles[..., len(self.columns) :]))
        return torch.cat(features, dim=-1)


class ParticleNetwork(Network):
    """A network on `batch["particles"]`. Columns other than z, x, y, charge and pdg_id are used unchanged."""

    def __init__(self, settings: ParticleArchitecture, inputs: Inputs, width: int, class_count: int) -> None:
        super().__init__(width, class_count)
        self.augment, self.max_particles = settings.augment, settings.max_particles
        self.particle_features = ParticleFeatures(
            inputs.particles, inputs.radius, settings.pdg_ids == "generator", len(inputs.particle_inputs)
        )

    def pool(self, particles: Tensor, mask: Tensor) -> Tensor:
        """Reduce (jets, particles, columns) to one vector per jet, ignoring the particles where `mask` is False."""
        raise NotImplementedError

    def pool_in_buckets(self, batch: Batch) -> Tensor:
        """Call `pool` on buckets of jets with similar multiplicity, to minimise the computation on padding.

        Buckets are formed within a random batch. Whole batches of similar multiplicity would be dominated by one class.
        """
        particles = batch["particles"][:, : self.max_particles]
        if "particle_inputs" in batch:
            particles = torch.cat([particles, batch["particle_inputs"][:, : self.max_particles]], dim=-1)
        if self.training and self.augment:
            particles = rotate_randomly(particles)
        mask = particles[..., 0] > 0
        bucket_capacity = 2048 if particles.device.type == "cpu" else 131_072  # fits a CPU's cache; saturates a GPU
        if torch.compiler.is_exporting() or mask.numel() <= bucket_capacity:  # bucketing synchronises with the device
            return self.pool(particles, mask)
        lengths = (mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(dim=1).clamp(min=1)
        lengths, order = lengths.sort(descending=True, stable=True)
        particles, mask, sorted_lengths = particles[order], mask[order], lengths.tolist()
        buckets, start = [], 0
        while start < len(sorted_lengths):
            length = sorted_lengths[start]
            stop = start + max(1, bucket_capacity // length)
            buckets.append(self.pool(particles[start:stop, :length], mask[start:stop, :length]))
            start = stop
        return torch.cat(buckets)[order.argsort()]


def rotate_randomly(particles: Tensor) -> Tensor:
    """Rotate each jet about its axis by a random angle, and reflect it with probability 1/2."""
    z, x, y, other_columns = particles.tensor_split((1, 2, 3), dim=-1)
    angle, reflection_draw = torch.rand(2, len(particles), 1, 1, device=particles.device)
    cos, sin = (2 * torch.pi * angle).cos(), (2 * torch.pi * angle).sin()
    y = torch.where(reflection_draw < 0.5, y, -y)
    return torch.cat([z, cos * x - sin * y, sin * x + cos * y, other_columns], dim=-1)
