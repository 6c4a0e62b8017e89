"""Expand a command's typed parameters into the flags that they are created from."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import typer

_ConfigFlag = Annotated[
    list[str] | None, typer.Option(metavar="FILE.toml", help="Read defaults for any option from this file. Repeatable.")
]


def expand_flags(command: Callable[..., None], **factories: Callable[..., Any]) -> Callable[..., None]:
    """Replace each parameter of `command` that is named in `factories` with that factory's flags, and add --config.

    A factory's own parameters are expanded in the same way. The factories are called in their order here.
    """

    def iterate_flags(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
        for name, parameter in _get_parameters(function).items():
            yield from iterate_flags(factories[name]) if name in factories else [parameter]

    def call_with_flags(function: Callable[..., Any], values: dict[str, Any]) -> Any:
        names = _get_parameters(function)
        groups = {name: call_with_flags(factory, values) for name, factory in factories.items() if name in names}
        return function(**{name: values[name] for name in names if name not in groups}, **groups)

    @functools.wraps(command, assigned=("__module__", "__name__", "__doc__"))
    def run_command(**values: Any) -> None:
        call_with_flags(command, values)

    config = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_ConfigFlag)
    flags = [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in (*iterate_flags(command), config)]
    run_command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run_command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run_command


def _get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters without evaluating the annotations, whose classes are not imported for --help."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
