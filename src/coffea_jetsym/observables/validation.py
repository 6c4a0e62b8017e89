"""Validation of the observables' parameters. Each function raises `JetsymError` with the parameter's name."""

import math
import reprlib
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, product
from numbers import Real
from typing import Any

import numpy as np

from ..errors import JetsymError, make_unknown_name_error

MAX_FIELD_COUNT = 100_000


def convert_to_list(parameter: str, argument: Any, max_length: int = MAX_FIELD_COUNT) -> list[Any]:
    """Convert a scalar or a non-empty iterable to a list. At most `max_length + 1` items are read."""
    is_iterable = isinstance(argument, Iterable) and not isinstance(argument, str) and getattr(argument, "ndim", 1) > 0
    items = list(islice(argument, max_length + 1)) if is_iterable else [argument]
    if not items:
        raise JetsymError(f"{parameter} is empty. Pass at least one value.")
    if len(items) > max_length:
        raise JetsymError(f"{parameter} has more than {max_length:,} values. Pass fewer.")
    return [item.item() if isinstance(item, np.ndarray) and item.size == 1 else item for item in items]


def expand_parameter_grid(**arguments: Any) -> Iterator[tuple[Any, ...]]:
    """Return the Cartesian product of scalar or iterable `arguments`, the last varying fastest."""
    axes = [convert_to_list(parameter, argument) for parameter, argument in arguments.items()]
    if (field_count := math.prod(map(len, axes))) > MAX_FIELD_COUNT:
        raise JetsymError(
            f"{' × '.join(arguments)} gives {field_count:,} fields, and the limit is {MAX_FIELD_COUNT:,}. "
            "Pass fewer values."
        )
    return product(*axes)


def validate_positive(parameter: str, value: Any, *, allow_zero: bool = False) -> float:
    """Return `value` as a finite float that is positive or, with `allow_zero`, non-negative."""
    number = _convert_to_float(value)
    if not (math.isfinite(number) and (number > 0 or (allow_zero and number == 0))):
        relation = "≥" if allow_zero else ">"
        raise JetsymError(f"{parameter} must be a finite number {relation} 0, not {reprlib.repr(value)}.")
    return abs(number)


def validate_finite(parameter: str, value: Any) -> float:
    """Return `value` as a finite float of either sign."""
    if not math.isfinite(number := _convert_to_float(value)):
        raise JetsymError(f"{parameter} must be a finite number, not {reprlib.repr(value)}.")
    return number + 0.0  # turns −0 into 0


def validate_fraction(parameter: str, value: Any) -> float:
    """Return `value` as a float in the closed range [0, 1]."""
    if not 0 <= (number := _convert_to_float(value)) <= 1:
        raise JetsymError(f"{parameter} must be a number from 0 to 1, not {reprlib.repr(value)}.")
    return abs(number)


def validate_integer(parameter: str, value: Any, minimum: int, maximum: int) -> int:
    """Return `value` as an int in the closed range [`minimum`, `maximum`]."""
    number = _convert_to_float(value)
    if not (minimum <= number <= maximum and number.is_integer()):
        raise JetsymError(f"{parameter} must be an integer from {minimum} to {maximum}, not {reprlib.repr(value)}.")
    return int(number)


def validate_boolean(parameter: str, value: Any) -> bool:
    """Return `value`, which must equal True or False, as a bool."""
    if not (isinstance(value, Real | np.bool_) and value in (0, 1)):
        raise JetsymError(f"{parameter} must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


def validate_choice(parameter: str, value: Any, choices: Collection[str]) -> None:
    """Check that `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise make_unknown_name_error(parameter, value if isinstance(value, str) else reprlib.repr(value), choices)


@contextmanager
def convert_input_errors(message: str) -> Iterator[None]:
    """Re-raise a library's `TypeError` or `ValueError` as a `JetsymError` with `message`."""
    try:
        yield
    except JetsymError:
        raise
    except (TypeError, ValueError) as error:
        raise JetsymError(message) from error


def allocate_output(shape: tuple[int, ...], remedy: str) -> np.ndarray:
    """Return float32 zeros of `shape`. If the allocation fails, the error message ends with `remedy`."""
    try:
        return np.zeros(shape, np.float32)
    except MemoryError as error:
        gigabytes = 4 * math.prod(shape) / 1e9
        raise JetsymError(f"The result needs {gigabytes:,.1f} GB, more than is available. {remedy}") from error


def _convert_to_float(value: Any) -> float:
    """Return NaN for a value that is not a real number, or is an integer beyond the range of a float."""
    if not isinstance(value, Real) or (isinstance(value, int) and abs(value) > sys.float_info.max):
        return math.nan
    return float(value)
