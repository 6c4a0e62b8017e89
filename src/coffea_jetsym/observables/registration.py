"""The decorator that makes a user's function available as a feature."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from .._utils.options import Options
from .._utils.plugins import Plugin, add_plugin
from ..errors import JetsymError
from .plugin import KINEMATIC_FIELDS, ObservableDefinition
from .registry import is_reserved_name


class _ObservableOptions(Options):
    name: str
    fields: tuple[str, ...]
    irc_safe: bool
    fill_value: float | None


def register_observable(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    fields: Any = (),
    irc_safe: bool = False,
    fill_value: float | None = None,
) -> Any:
    """Make a function of the jets' particles available wherever a feature is named. Use it as a decorator.

    Args:
        function: Takes an awkward array of jets × particles, and returns one number per jet. It may be compiled with
            numba. The particles have `pt`, `eta`, `phi`, their pT fraction `z`, and `delta_eta`, `delta_phi` and
            `delta_r` from the jet's centre. A parameter named `radius` receives the jet radius.
        name: The feature's name. By default, the function's.
        fields: Further particle fields that the function reads, such as `mass`, `charge`, `pdgId` or `d0`.
        irc_safe: Whether the observable is infrared and collinear safe.
        fill_value: The input that a model gets where the value is NaN. By default, a model cannot use such a jet.

    Returns:
        `function`, unchanged. Without `function`, a decorator with these options.

    Raises:
        JetsymError: If an option is invalid, or the name is built in or registered by another module.

    Examples:
        >>> @jetsym.register_observable
        ... def leading_fraction(parts):
        ...     return ak.max(parts.z, axis=-1)
        >>> parts = ak.zip({"pt": [[15.0, 5.0]], "eta": [[-0.1, 0.3]], "phi": 0.0})
        >>> jetsym.Features("leading_fraction")(parts).tolist()
        [{'leading_fraction': 0.75}]
    """
    if function is None:
        return partial(register_observable, name=name, fields=fields, irc_safe=irc_safe, fill_value=fill_value)
    if not callable(function) or inspect.isclass(function):
        raise JetsymError(f"register_observable decorates a function, not {function!r}. Pass a name as name=.")
    options = _ObservableOptions(
        name=name or getattr(function, "__name__", ""), fields=fields, irc_safe=irc_safe, fill_value=fill_value
    )
    if not (options.name.isascii() and options.name.isidentifier()):
        raise JetsymError(f"{options.name!r} cannot be a branch name. Pass name= with letters, digits and underscores.")
    if is_reserved_name(options.name):
        raise JetsymError(
            f"The observable {options.name!r} has the name of a built-in feature, a ratio (_over_), a groomed feature "
            "(_sd, _trim) or a component of the jet's momentum. Pass another name=."
        )
    stored_fields = tuple(field for field in options.fields if field not in KINEMATIC_FIELDS)
    definition = ObservableDefinition(function, stored_fields, options.irc_safe, options.fill_value)
    module = getattr(getattr(function, "func", function), "__module__", None) or "__main__"  # `func` of a partial
    add_plugin(Plugin("observable", options.name, module, definition))
    return function
