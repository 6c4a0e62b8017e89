"""Size checks that run before a network's memory is allocated."""

import os
from collections.abc import Callable, Mapping
from math import inf, prod
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..datasets.inputs import InputRequirements, Inputs
from ..errors import JetsymError
from ..observables import Features
from .models import Architecture, Network
from .torch_state import isolate_torch

MAX_WEIGHT_COUNT = 2**31
MAX_TENSOR_COUNT = 20_000
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn}
_SMALL_TENSOR_SIZE = 4096
_UNSTORED_ELEMENT_COUNT = 2**26  # allowance for temporary tensors and attention masks
_BYTES_PER_TRAINED_WEIGHT = 20  # the weight, its gradient, AdamW's two moments and the best epoch's copy

Shapes = Mapping[str, tuple[int, ...]]


class _DryRun(TorchFunctionMode):
    """Counts new tensors and leaves large ones uninitialised, so that they occupy no physical memory.

    The meta device would do the same, but not all timm models can be built on it.
    """

    def __init__(self, max_element_count: int, message: str) -> None:
        super().__init__()
        self.remaining_element_count, self.remaining_tensor_count, self.message = (
            max_element_count,
            MAX_TENSOR_COUNT,
            message,
        )

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func in _FACTORIES:
            shape = kwargs.get("size", args[0] if args and not isinstance(args[0], int) else args)
            self.remaining_element_count -= prod(shape)
            self.remaining_tensor_count -= 1
            if min(self.remaining_element_count, self.remaining_tensor_count) < 0:
                raise JetsymError(self.message)
            if prod(shape) > _SMALL_TENSOR_SIZE:
                return torch.empty(shape, dtype=kwargs.get("dtype"))
        elif name.endswith("_") and not name.endswith("__") and name != "requires_grad_":
            target = args[0] if args else kwargs.get("tensor")
            if isinstance(target, Tensor) and target.numel() > _SMALL_TENSOR_SIZE:
                return target
        return func(*args, **kwargs)


@isolate_torch()
def _build_uninitialised(model: Architecture, inputs: Inputs, class_count: int, dry_run: _DryRun) -> Network:
    try:
        with torch.random.fork_rng(devices=[]), dry_run:
            return model.create_network(inputs, class_count)
    except RuntimeError as error:  # the allocator could not reserve the address space
        raise JetsymError(dry_run.message) from error


def validate_architecture_size(
    model: Architecture, features: Features | None = None, requirements: InputRequirements | None = None
) -> None:
    """Call `validate_network_size` with typical inputs, which is possible before any file is read."""
    validate_network_size(
        model, Inputs.of(requirements or model.needs, ["pt", "pdgId"], radius=1.0, features=features), 2
    )


def validate_network_size(model: Architecture, inputs: Inputs, class_count: int) -> None:
    """Raise if the network is too large to train."""
    remedy = "Reduce its widths, depth or image size."
    limits = f"{MAX_WEIGHT_COUNT:,} weights or {MAX_TENSOR_COUNT:,} tensors"
    dry_run = _DryRun(MAX_WEIGHT_COUNT, f"This {model.name} model is too large: the limit is {limits}. {remedy}")
    parameters = _build_uninitialised(model, inputs, class_count, dry_run).parameters()
    required_bytes = sum(
        tensor.numel() * (_BYTES_PER_TRAINED_WEIGHT if tensor.requires_grad else 4) for tensor in parameters
    )
    if required_bytes > 2**30 and required_bytes > (available_bytes := _get_memory_limit()):
        raise JetsymError(
            f"Training this {model.name} model needs at least {required_bytes / 1e9:.1f} GB, "
            f"and {available_bytes / 1e9:.1f} GB are available. {remedy}"
        )


def _get_memory_limit() -> float:
    if not hasattr(os, "sysconf"):  # Windows
        return inf
    gpu_limits = [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]
    return max([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *gpu_limits])


def validate_weight_shapes(model: Architecture, inputs: Inputs, class_count: int | None, shapes: Shapes) -> None:
    """Raise unless the network has exactly the tensors in `shapes`. `class_count=None` is a network without a head."""
    message = "the weights do not fit the network that the settings describe"
    dry_run = _DryRun(min(MAX_WEIGHT_COUNT, 2 * sum(map(prod, shapes.values()))) + _UNSTORED_ELEMENT_COUNT, message)
    state = _build_uninitialised(model, inputs, class_count or 1, dry_run).state_dict()
    expected = {
        name: tuple(tensor.shape) for name, tensor in state.items() if class_count or not name.startswith("head.")
    }
    if expected != shapes:
        raise JetsymError(message)
