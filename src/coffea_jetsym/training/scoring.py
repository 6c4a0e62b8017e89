"""Selection of torch's kernels for scoring: the fastest that compute in full float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .torch_state import full_float32

_MIN_ONEDNN_MULTIPLICATION_COUNT = 2**23  # below this, oneDNN's setup for each new shape outweighs the gain


@contextmanager
def use_scoring_kernels(device: torch.device) -> Iterator[None]:
    uses_mkl = device.type == "cpu" and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    with full_float32, _OneDnnLinear() if uses_mkl and not torch.is_autocast_enabled("cpu") else nullcontext():
        yield


class _OneDnnLinear(TorchFunctionMode):
    """Runs linear layers with oneDNN, as `torch.compile` does. MKL, torch's default, is twice as slow on AMD CPUs."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_apply_linear if func is torch.nn.functional.linear else func)(*args, **(kwargs or {}))


def _apply_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if input.dtype != torch.float32 or input.numel() * len(weight) < _MIN_ONEDNN_MULTIPLICATION_COUNT:
        return torch.nn.functional.linear(input, weight, bias)
    # Private operator: the public `to_mkldnn` route copies the input and the output of every layer.
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
