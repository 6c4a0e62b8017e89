"""The package's exception type, and helpers that build its common messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_LISTED_NAME_COUNT = 40


class JetsymError(ValueError):
    """Invalid input: an argument, a setting or a file. It is a `ValueError`.

    The message names the cause and the remedy. The command line prints it without a traceback.

    Examples:
        >>> try:
        ...     jetsym.constituents(ak.Array([1, 2]))
        ... except jetsym.JetsymError as error:
        ...     print(str(error).split(",")[0])
        Pass the events themselves
    """


def make_unknown_name_error(kind: str, name: object, known_names: Iterable[object], *, where: str = "") -> JetsymError:
    """Return an error for the unknown `name` that lists `known_names`, or the closest ones if there are many."""
    names = [str(known_name) for known_name in known_names]
    listed_names = (
        get_close_matches(str(name), names, n=_MAX_LISTED_NAME_COUNT, cutoff=0)
        if len(names) > _MAX_LISTED_NAME_COUNT
        else names
    )
    remainder = f" and {len(names) - len(listed_names)} more" if len(listed_names) < len(names) else ""
    location = f" in {where}" if where else ""
    return JetsymError(
        f"There is no {kind} {name!r}{location}. Available: {', '.join(listed_names) or 'none'}{remainder}."
    )


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import inside the block to a `JetsymError` that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise JetsymError(
            f"This needs {error.name}, which comes with the {extra!r} extra. "
            f"In your copy of the coffea_jetsym source, run: pip install '.[{extra}]'"
        ) from error
