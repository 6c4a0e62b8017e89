"""Random augmentations for contrastive learning, applied to the particles on the device."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from .._utils.options import Options
from ..observables import Image
from .models.layers import Rate


class AugmentationOptions(Options):
    """The differences between two views of a jet. As in the image paper, there is no rotation or reflection."""

    shift: NonNegativeFloat = 0.05
    """The maximum translation of the whole jet in η and in φ, as a fraction of the radius."""
    pt_smearing: NonNegativeFloat = 0.2
    """The standard deviation of the noise on the logarithm of each particle's pT."""
    position_smearing: NonNegativeFloat = 0.1
    """The standard deviation of a soft particle's position, in units of the radius. Above `soft` it falls as 1 / pT."""
    soft: NonNegativeFloat = 0.002
    """The fraction of the jet's pT below which a particle is soft."""
    drop: Rate = 0.1
    """The probability that a soft particle is removed."""
    split: Rate = 0.05
    """The probability that a particle is split into two collinear particles."""

    def create_view(self, particles: Tensor, radius: float) -> Tensor:
        """Augment `particles` (jets, particles, z x y ...). The result has twice the length, sorted by descending z."""
        z = particles[..., 0]
        drop_draw, split_draw, fraction_draw = torch.rand(3, *z.shape, device=z.device)
        z = z * ((z >= self.soft) | (drop_draw >= self.drop) | (z == z.amax(dim=1, keepdim=True)))
        daughter_z = z * (0.1 + 0.4 * fraction_draw) * (split_draw < self.split)
        z, other_columns = torch.cat([z - daughter_z, daughter_z], dim=1), particles[..., 1:].repeat(1, 2, 1)

        position_std = self.position_smearing * (self.soft / z.clamp(min=1e-12)).clamp(max=1)
        displacement = position_std[..., None] * torch.randn(*z.shape, 2, device=z.device)
        displacement += self.shift * (2 * torch.rand(len(z), 1, 2, device=z.device) - 1)
        other_columns[..., :2] += radius * displacement
        z = z * (self.pt_smearing * torch.randn_like(z)).exp()
        z, order = (z / z.sum(dim=1, keepdim=True)).sort(dim=1, descending=True)
        return torch.cat(
            [z[..., None], other_columns.take_along_dim(order[..., None], dim=1) * z.sign()[..., None]], dim=-1
        )


def compute_pixel_tensor(particles: Tensor, charge: Tensor | None, image: Image, radius: float) -> Tensor:
    """Return the `pixels` tensor of `particles`: the values of `compute_sparse_pixels`, sorted by pixel index."""
    pixel_count = image.pixels
    cell = (particles[..., 1:3] * (pixel_count / (image.width or 2 * radius)) + (pixel_count // 2 + 0.5)).floor()
    z = particles[..., 0] * ((cell >= 0) & (cell < pixel_count)).all(dim=-1)
    z = z / z.sum(dim=1, keepdim=True).clamp(min=1e-30)
    if charge is None:
        values = z[..., None]
    else:
        values = torch.stack([z * (charge != 0), z * (charge == 0), z.sign() * (charge != 0)], dim=-1)

    # After sorting by pixel index, the particles in one pixel are adjacent. Each such run is summed into one row.
    pixel_index, order = torch.where(z > 0, cell[..., 0] * pixel_count + cell[..., 1], pixel_count**2).sort(dim=1)
    is_run_start = (pixel_index.diff(dim=1, prepend=pixel_index[:, :1] - 1) > 0)[..., None]
    cell, values = (tensor.take_along_dim(order[..., None], dim=1) for tensor in (cell * z.sign()[..., None], values))
    rows = torch.cat([cell * is_run_start, values], dim=-1)
    return torch.zeros_like(rows).scatter_add_(1, (is_run_start.cumsum(dim=1) - 1).expand_as(rows), rows)
