"""Enumeration of a timm model's blocks, and execution of the layers before or after one of them."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

_CONTAINER_TYPES = nn.Sequential, nn.ModuleList


def iterate_layers(module: nn.Module, is_in_container: bool = False) -> Iterator[tuple[nn.Module, bool]]:
    """Yield `(layer, is_block)` in order, with stages flattened. A block is a compound layer in a container."""
    for child in module.children():
        if isinstance(child, _CONTAINER_TYPES) or isinstance(getattr(child, "blocks", None), _CONTAINER_TYPES):
            yield from iterate_layers(child, isinstance(child, _CONTAINER_TYPES))
        else:
            yield (
                child,
                is_in_container and sum(any(True for _ in layer.parameters()) for layer in child.children()) > 1,
            )


def trace_sequential_layers(model: Any, layers: list[nn.Module], example: Tensor) -> list[nn.Module] | None:
    """Return the `layers` that `model.forward_features` calls, or None unless each one's output is the next input."""
    calls: list[tuple[nn.Module, list[Any], Any]] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(
                layer.register_forward_hook(
                    lambda layer, args, kwargs, output: calls.append((layer, [*args, *kwargs.values()], output)),
                    with_kwargs=True,
                )
            )
        result = model.forward_features(example)
    next_inputs = [arguments for _, arguments, _ in calls[1:]] + [[result]]
    is_sequential = all(
        len(arguments) == 1 and arguments[0] is output
        for (_, _, output), arguments in zip(calls, next_inputs, strict=False)
    )
    has_tensor_input = (
        calls and calls[0][0] is layers[0] and len(calls[0][1]) == 1 and isinstance(calls[0][1][0], Tensor)
    )
    return [layer for layer, _, _ in calls] if has_tensor_input and is_sequential else None


class _LayerReached(Exception):
    pass


def capture_layer_input(layer: nn.Module, model: nn.Module, images: Tensor) -> Tensor:
    """Return the input that `layer` receives in `model(images)`, without running `layer` or any later one."""

    def raise_with_input(_: nn.Module, args: tuple[Tensor, ...]) -> None:
        raise _LayerReached(args[0])

    with layer.register_forward_pre_hook(raise_with_input):
        try:
            model(images)
        except _LayerReached as reached:
            return reached.args[0]
    raise AssertionError("the model does not call the layer")
