"""Input scaling for a table of observables. It is part of the network, so it is saved and exported with it."""

import numpy as np
import torch
from torch import Tensor, nn

_GAIN_LEARNING_RATE_FACTOR = 5.0  # the learning rate of the gains, relative to that of the weights


class AsinhScaling(nn.Module):
    """Maps each column to asinh(x / `knee`), standardised.

    asinh is logarithmic for observables that span decades, and smooth through zero. Each column's `knee` minimises
    its skewness.
    """

    knee: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, column_count: int) -> None:
        super().__init__()
        self.width = column_count
        self.register_buffer("knee", torch.ones(column_count))
        self.register_buffer("mean", torch.zeros(column_count))
        self.register_buffer("scale", torch.ones(column_count))

    def calibrate(self, values: Tensor) -> None:
        self.knee.copy_(_find_min_skewness_scale(values[:: len(values) // 5000 + 1]))
        std, mean = torch.std_mean(_compute_asinh(values / self.knee), dim=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(std > 1e-5, 1 / std, 0))  # a constant column maps to 0 for any input

    def forward(self, values: Tensor) -> Tensor:
        return ((_compute_asinh(values / self.knee) - self.mean) * self.scale).clamp(-8, 8)


class Whitening(AsinhScaling):
    """Projects the scaled columns on their principal components, with unit variance and a trainable gain each.

    Many observables are strongly correlated, and the discriminating information often lies in their small differences.
    These are amplified by at most 1 / sqrt(`floor`). So are uninformative components, which a network would overfit.
    To limit that, the components are projected down to `direction_count` dimensions.
    """

    axes: Tensor

    def __init__(self, column_count: int, floor: float, direction_count: int) -> None:
        super().__init__(column_count)
        self.floor, self.width = floor, min(column_count, direction_count or column_count)
        self.register_buffer("axes", torch.eye(column_count))
        self.gains = nn.Parameter(torch.full((1, column_count), 1 / _GAIN_LEARNING_RATE_FACTOR))
        mixing = torch.empty(column_count, self.width).uniform_(-1, 1) / column_count**0.5
        self.mixing = nn.Parameter(mixing) if self.width < column_count else None

    def calibrate(self, values: Tensor) -> None:
        super().calibrate(values)
        standardised = super().forward(values).double()
        variances, axes = torch.linalg.eigh(standardised.T @ standardised / len(standardised))
        self.axes.copy_(axes * (variances.clamp(min=0) + self.floor).rsqrt())

    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):  # the small differences need float32
            components = super().forward(values) @ self.axes * (_GAIN_LEARNING_RATE_FACTOR * self.gains)
            return components if self.mixing is None else components @ self.mixing


def _compute_asinh(values: Tensor) -> Tensor:
    """Compute asinh from its definition, because `torch.asinh` is not vectorised on a CPU."""
    magnitude = values.abs().clamp(max=1e18)
    return values.sign() * (magnitude + (magnitude * magnitude + 1).sqrt()).log()


def _find_min_skewness_scale(values: Tensor) -> Tensor:
    magnitudes = values.abs()
    median = torch.where(magnitudes > 0, magnitudes, torch.nan).nanmedian(dim=0).values.nan_to_num(1.0).clamp(min=1e-30)
    knees = torch.tensor(np.logspace(1, -3, 9), dtype=torch.float32)[:, None] * median
    skews = []
    for knee in knees:
        transformed = _compute_asinh(values / knee)
        skews.append((((transformed - transformed.mean(0)) / transformed.std(0)) ** 3).mean(0).abs().nan_to_num(0.0))
    return knees.gather(0, torch.stack(skews).argmin(dim=0, keepdim=True))[0]
