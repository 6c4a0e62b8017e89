"""Features computed from particle pairs: each particle's neighbourhood, and the attention bias."""

import torch
from torch import Tensor, nn

_SOFTENING = 1e-5  # added to ΔR² / R², so that coincident particles give finite values
_SCALES = (0.03, 0.2)  # in units of the radius


def compute_squared_distances(particles: Tensor, radius: float) -> Tensor:
    """Return ΔR² / R² with shape (jets, particles, particles)."""
    x, y = particles[..., 1] / radius, particles[..., 2] / radius
    return (x[:, :, None] - x[:, None]) ** 2 + (y[:, :, None] - y[:, None]) ** 2 + _SOFTENING


def _compute_log_z(particles: Tensor) -> Tensor:
    return particles[..., 0].clamp(min=1e-7).log() + 5


class NeighbourFeatures(nn.Module):
    """Per-particle features: the local particle and pT densities, and the distance to the nearest harder particles.

    The nearest harder particle approximates the emitter, which locates the particle in the Lund plane. Attention needs
    far more jets to learn this. "Nearest" is a steep but smooth weighting, so scores are continuous at ties.
    """

    def __init__(self, columns: tuple[str, ...]) -> None:
        super().__init__()
        self.charge_index = columns.index("charge") if "charge" in columns else None
        self.width = 2 * len(_SCALES) + 2 + (self.charge_index is not None)

    def forward(self, particles: Tensor, squared_distances: Tensor) -> Tensor:
        with torch.autocast(particles.device.type, enabled=False):
            z, log_z = particles[..., 0], _compute_log_z(particles)
            count_and_pt = torch.stack([z.sign(), 50 * z], dim=-1)
            features = [
                ((squared_distances + scale**2).reciprocal() @ count_and_pt * scale**2 + 0.1).log() for scale in _SCALES
            ]

            neighbour_weights = (z[:, None] - z[:, :, None]).sign().relu() / (squared_distances * squared_distances)
            charge = torch.zeros_like(z) if self.charge_index is None else particles[..., self.charge_index]
            total, log_z_sum, charge_sum = (neighbour_weights @ torch.stack([z.sign(), log_z, charge], dim=-1)).split(
                1, dim=-1
            )
            total = total + 0.1  # the hardest particle has no harder neighbour
            features += [2.5 - total.log() / 4, (log_z_sum / total - log_z[..., None]) / 2]
            if self.charge_index is not None:
                features.append(charge[..., None] * charge_sum / total)
            return torch.cat(features, dim=-1)


class PairBias(nn.Module):
    """The attention bias (heads, jets, particles, particles), from each pair's ΔR, kT and mass."""

    def __init__(self, head_count: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(3, 16), nn.Linear(16, head_count, bias=False)

    @staticmethod
    def compute_pair_features(particles: Tensor, squared_distances: Tensor) -> Tensor:
        """Return log ΔR, log kT and log mass (small angles, in units of the jet's radius and pT), centred near zero."""
        log_z, log_dr = _compute_log_z(particles), 0.5 * squared_distances.log() + 1
        log_kt = torch.minimum(log_z[:, :, None], log_z[:, None]) + log_dr
        return torch.stack([log_dr, log_kt, 0.5 * (log_z[:, :, None] + log_z[:, None]) + log_dr])

    def forward(self, particles: Tensor, squared_distances: Tensor) -> Tensor:
        # Channels come first, so that the largest arrays of the whole network are never transposed.
        pairs = self.compute_pair_features(particles, squared_distances)
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, pairs.flatten(1)).relu_()
        return (self.output.weight @ hidden).unflatten(1, pairs.shape[1:])
