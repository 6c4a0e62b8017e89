"""The layers for jet and particle inputs, whose stored values may hold sentinels, heavy tails, NaN and infinities."""

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor, nn

from ...datasets.sample import Sample
from .layers import create_mlp

_LEVELS = np.array([0, *ndtr(np.linspace(-3, 3, 19)), 1])  # the quantiles of the knots, dense in the tails
_MAX_SCORE = 3.5
_MAX_MAGNITUDE = 1e30  # keeps the differences of knots, and their slopes, finite in float32
_MAX_JET_COUNTS = {"jet_inputs": 100_000, "particle_inputs": 20_000}
_HIDDEN_WIDTH = 64


class QuantileScaling(nn.Module):
    """Maps each column of the table `table_name` to a standard normal distribution, with a piecewise linear function.

    The knots are quantiles, so outliers and sentinels do not affect the scale of the other values. The function is
    constant outside the training range. NaN maps to 0, and sets a second output if the training values had any NaN.
    """

    knots: Tensor
    slopes: Tensor
    lowest_score: Tensor
    has_nan: Tensor

    def __init__(self, table_name: str, column_count: int) -> None:
        super().__init__()
        self.table_name, self.column_count, self.width = table_name, column_count, 2 * column_count
        self.register_buffer("knots", torch.zeros(column_count, len(_LEVELS)))
        self.register_buffer("slopes", torch.zeros(column_count, len(_LEVELS) - 1))
        self.register_buffer("lowest_score", torch.zeros(column_count))
        self.register_buffer("has_nan", torch.zeros(column_count))

    def calibrate(self, training: Sample) -> None:
        table = training.at_most(_MAX_JET_COUNTS[self.table_name]).tables[self.table_name].load()[0]
        for index, values in enumerate(table.T):
            knots, scores = _fit_knots(values[~np.isnan(values)])
            slopes = np.diff(scores) / np.diff(knots).clip(min=1 / _MAX_MAGNITUDE)
            self.knots[index], self.slopes[index] = torch.from_numpy(knots), torch.from_numpy(slopes)
            self.lowest_score[index], self.has_nan[index] = scores[0], float(np.isnan(values).any())

    def forward(self, values: Tensor) -> Tensor:
        is_nan, lower, upper = values.isnan(), self.knots[:, :-1], self.knots[:, 1:]
        distances = torch.minimum(torch.maximum(torch.where(is_nan, 0.0, values)[..., None], lower), upper) - lower
        scores = (distances * self.slopes).sum(dim=-1) + self.lowest_score
        return torch.cat([torch.where(is_nan, 0.0, scores), is_nan * self.has_nan], dim=-1)


class JetInputLayers(nn.Module):
    """Adds to a network's encoding of a jet a correction that depends on that encoding and on the jet inputs."""

    def __init__(self, input_count: int, width: int) -> None:
        super().__init__()
        self.scaling = QuantileScaling("jet_inputs", input_count)
        self.embed = create_mlp(self.scaling.width, _HIDDEN_WIDTH, _HIDDEN_WIDTH)
        self.combine = nn.Sequential(create_mlp(width + _HIDDEN_WIDTH, _HIDDEN_WIDTH), nn.Linear(_HIDDEN_WIDTH, width))

    def forward(self, encoded: Tensor, jet_inputs: Tensor) -> Tensor:
        return encoded + self.combine(torch.cat([encoded, self.embed(self.scaling(jet_inputs))], dim=1))


def _fit_knots(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles `_LEVELS` of `values`, and the normal score of each. Knots may repeat."""
    if not len(values):
        return np.zeros(len(_LEVELS)), np.zeros(len(_LEVELS))
    distinct_values, counts = np.unique(values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE), return_counts=True)
    # A sentinel may be most of a column. With its count capped, the other values still span the whole range.
    counts = np.minimum(counts, np.quantile(counts, 0.9))
    cumulative_counts = np.cumsum(counts)
    index = np.searchsorted(cumulative_counts, _LEVELS * cumulative_counts[-1])
    mid_ranks = (cumulative_counts - counts / 2)[index] / cumulative_counts[-1]
    return distinct_values[index].astype(np.float64), ndtri(mid_ranks).clip(-_MAX_SCORE, _MAX_SCORE)
