"""The functions that an expression can call."""

from collections.abc import Callable
from functools import reduce
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..errors import JetsymError, make_unknown_name_error


class _Function(NamedTuple):
    apply: Callable[..., Any]
    min_argument_count: int
    max_argument_count: float


def convert_to_mask(values: Any) -> Any:
    """Return the truth of `values`. Unlike in NumPy, NaN is false."""
    return np.logical_and(values, np.equal(values, values))


_UFUNC_NAMES = (
    *("abs", "sign", "floor", "ceil", "sqrt", "hypot", "exp", "log", "log10", "log1p", "isnan", "isfinite"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "atan2", "asinh", "arctan", "arctan2", "arcsinh"),
)
_FUNCTIONS = {name: _Function(ufunc := getattr(np, name), ufunc.nin, ufunc.nin) for name in _UFUNC_NAMES} | {
    "min": _Function(lambda *arguments: reduce(np.minimum, arguments), 2, inf),
    "max": _Function(lambda *arguments: reduce(np.maximum, arguments), 2, inf),
    "clip": _Function(np.clip, 3, 3),
    "where": _Function(lambda condition, *choices: np.where(convert_to_mask(condition), *choices), 3, 3),
}


def get_function(name: str, argument_count: int) -> Callable[..., Any]:
    """Return the function `name`. Raise if it is unknown, or does not take `argument_count` arguments."""
    if name not in _FUNCTIONS:
        raise make_unknown_name_error("function", name, _FUNCTIONS)
    function, min_count, max_count = _FUNCTIONS[name]
    if not min_count <= argument_count <= max_count:
        expected = f"{min_count}{' or more' if max_count > min_count else ''} argument{'s' * (min_count > 1)}"
        raise JetsymError(f"The function {name} takes {expected}, not {argument_count}.")
    return function
