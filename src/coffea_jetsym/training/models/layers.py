"""Small layers that several models share."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[PositiveInt, Field(le=2**15)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=256)]
Depth = Annotated[PositiveInt, Field(le=256)]


class Dropout(nn.Dropout):
    """Dropout that splits a 64-bit random number into four. On a CPU, `nn.Dropout` costs as much as a linear layer."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.device.type == "cpu"):
            return super().forward(input)
        bits = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: input.numel()].view(input.shape)
        mask = draws.ge_(int(self.p * 2**16) - 2**15).to(input.dtype)
        return input * mask.mul_(1 / (1 - self.p))


def create_mlp(*widths: int) -> nn.Sequential:
    """Return linear layers between consecutive `widths`, each followed by a ReLU."""
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))
