"""A hash of a user's function or class that changes with its code, and with the user's code and data that it names."""

import dataclasses
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
_OWN_PACKAGE = __name__.partition(".")[0]


def compute_code_digest(definition: Any, module_name: str) -> str:
    """Hash `definition`, which is in the module `module_name`.

    Other installed packages contribute only their names. Comments, docstrings and line numbers are ignored.
    """
    tokens = _CodeWalker(module_name.partition(".")[0]).iterate_tokens(definition)
    return hashlib.sha256(repr(list(tokens)).encode()).hexdigest()[:16]


class _CodeWalker:
    def __init__(self, package: str) -> None:
        self._package, self._visited = package, dict[int, object]()

    def iterate_tokens(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[object]:
        """Yield plain values that describe `value`. For a module, only its attributes in `names` count."""
        if value is None or isinstance(value, int | float | complex | str | bytes | PurePath | range):
            yield repr(value)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if self._is_user_module(value.__name__):
                yield from self._iterate_globals(value, names)
        elif self._visit(value):
            yield getattr(value, "__qualname__", type(value).__qualname__)
            used_names = _list_names(value.__code__) if inspect.isfunction(value) else ()
            for part in self._list_parts(value):
                yield from self.iterate_tokens(part, used_names)

    def _iterate_globals(self, module: ModuleType, names: tuple[str, ...]) -> Iterator[object]:
        for name in (name for name in names if name in vars(module)):
            remaining_names = tuple(other for other in names if other != name)  # modules may import each other
            yield from self.iterate_tokens(vars(module)[name], remaining_names)

    def _list_parts(self, value: Any) -> list[Any]:
        match value:
            case FunctionType() if self._is_user_module(value.__globals__.get("__name__") or self._package):
                used_globals = map(value.__globals__.get, _list_names(value.__code__, only_globals=True))
                defaults = value.__defaults__, value.__kwdefaults__
                return [value.__code__, *defaults, *_list_cell_contents(value.__closure__ or ()), *used_globals]
            case CodeType():
                constants = value.co_consts[1:] if value.co_flags & inspect.CO_HAS_DOCSTRING else value.co_consts
                return [value.co_code, *value.co_names, *constants]
            case type() if self._is_user_module(value.__module__):
                return [*value.__bases__, *(item for item in sorted(vars(value).items()) if _is_defined(*item))]
            case type():
                return []
            case Mapping():
                return [part for item in value.items() for part in item]
            case list() | tuple():
                return list(value)
            case Set():
                return sorted(repr(list(_CodeWalker(self._package).iterate_tokens(item))) for item in value)
            case partial():
                return [value.func, value.args, value.keywords]
            case MethodType():
                return [value.__func__, value.__self__]
            case property():
                return [value.fget]
        if wrapped := getattr(value, "__wrapped__", None):  # numba's and functools's decorators set it
            return [wrapped]
        if hasattr(value, "tolist") and hasattr(value, "ndim"):  # an array of NumPy, awkward or torch
            return [repr(value.tolist())]
        if dataclasses.is_dataclass(value) or self._is_user_module(type(value).__module__):
            return [type(value), getattr(value, "__dict__", None)]
        if callable(value) and not inspect.isroutine(value):  # a library's object with data, such as a spline
            with suppress(TypeError):
                return [value.__getstate__()]
        return []

    def _visit(self, value: object) -> bool:
        """Return whether to describe `value`. Describing a definition or a mutable object once breaks every cycle."""
        if isinstance(value, tuple | frozenset | CodeType):
            return True
        is_new = id(value) not in self._visited
        self._visited[id(value)] = value  # the reference keeps the id unique
        return is_new

    def _is_user_module(self, name: str) -> bool:
        if (package := name.partition(".")[0]) in (self._package, "__main__"):
            return True
        path = getattr(sys.modules.get(name), "__file__", None)
        return bool(path) and package != _OWN_PACKAGE and not str(path).startswith(_LIBRARY_DIRECTORIES)


def _list_names(code: CodeType, *, only_globals: bool = False) -> tuple[str, ...]:
    """Return the global and attribute names in `code` and in the functions nested in it."""
    names = list(code.co_names)
    if only_globals:
        names = [item.argval for item in dis.get_instructions(code) if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    for nested_code in (item for item in code.co_consts if isinstance(item, CodeType)):
        names += _list_names(nested_code, only_globals=only_globals)
    return tuple(dict.fromkeys(names))


def _list_cell_contents(cells: tuple[CellType, ...]) -> list[Any]:
    contents = []
    for cell in cells:
        with suppress(ValueError):  # the variable is not assigned yet
            contents.append(cell.cell_contents)
    return contents


def _is_defined(name: str, value: object) -> bool:
    """Return whether a class attribute is the author's, and not generated by Python or pydantic."""
    return not name.startswith(("__", "_abc_")) or (inspect.isfunction(value) and not name.startswith("__annotate"))
