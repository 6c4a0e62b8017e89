"""Model inputs that are expressions of stored branches: their parsing, and the lookup of their per-jet values."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import getitem
from typing import Annotated, Any

import awkward as ak
import numpy as np
from pydantic import BeforeValidator

from ..errors import JetsymError
from ..expressions import evaluate_expression, list_names, split_name
from ..ntuples.columns import canonicalise_name, get_leaf_paths
from ..observables.adapter import get_layout, map_lists
from ..observables.particles import select_input_fields


def _convert_to_named_expressions(items: Any) -> tuple[tuple[str, str], ...]:
    """Accept one `[NAME=]EXPRESSION`, a list of those or of pairs, or a mapping. The default name is the expression."""
    items = [items] if isinstance(items, str) else items.items() if isinstance(items, Mapping) else items
    expressions: dict[str, str] = {}
    for item in items if isinstance(items, Iterable) else [items]:
        match split_name(item) if isinstance(item, str) else item:
            case (str() | None as name, str() as text):
                name = name or text
            case _:
                raise JetsymError(f"An input is an expression, or a name and an expression, not {item!r}.")
        evaluate_expression(text, lambda _: np.empty(0, int), 0)  # raises for an unknown function, before any read
        if expressions.setdefault(name, text) != text:
            raise JetsymError(f"The input {name} has two expressions, {expressions[name]!r} and {text!r}. Rename one.")
    return tuple(expressions.items())


type NamedExpressions = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_convert_to_named_expressions)]
"""Pairs of a name and an expression. They are not a dict, because their order must be part of every hash."""


def list_input_branches(expressions: NamedExpressions) -> tuple[str, ...]:
    """Return the distinct names that `expressions` read."""
    return tuple(dict.fromkeys(name for _, text in expressions for name in list_names(text)))


def evaluate_inputs(expressions: NamedExpressions, values: Mapping[str, np.ndarray], row_count: int) -> np.ndarray:
    """Return a float32 table with one column for each of `expressions`. NaN and infinite results are kept."""
    if not row_count:  # empty columns may not have the branches' dtypes
        return np.empty((0, len(expressions)), np.float32)
    columns = [evaluate_expression(text, values.__getitem__, row_count) for _, text in expressions]
    with np.errstate(over="ignore"):
        return np.stack(columns, axis=1, dtype=np.float32)


def find_jet_columns(jets: Any, names: Iterable[str], collection_name: str | None) -> dict[str, Any]:
    """Return the column of `jets` for each of `names` that has one, with or without the collection's prefix.

    `jets` is None, a mapping of arrays, or an array of jets or of events. No data is read.
    """
    paths: dict[str, tuple[str, ...]]
    if jets is None or isinstance(jets, Mapping | ak.Record):
        paths = {name: (name,) for name in (jets.fields if isinstance(jets, ak.Record) else jets or ())}
    elif getattr(jets, "fields", None):
        paths = get_leaf_paths(get_layout(jets).form)
    else:
        raise JetsymError("jets must be an awkward array of records, such as events.FatJet, or a dict of arrays.")
    prefix, columns = f"{collection_name}_" if collection_name else "", {}
    for name in names:
        branch = canonicalise_name(name)
        if path := next(filter(None, map(paths.get, (name, branch, prefix + branch, branch.removeprefix(prefix)))), ()):
            columns[name] = reduce(getitem, path, jets)
    return columns


def flatten_jet_columns(columns: Mapping[str, Any], parts: ak.Array) -> tuple[dict[str, np.ndarray], int]:
    """Return each column with one value for each jet of `parts` that is not None, and the number of those jets.

    A column of events is repeated for their jets, and None becomes NaN. Typetracers are touched, and give no jets.
    """
    layout = get_layout(parts)
    if ak.backend(layout) == "typetracer":
        for column in columns.values():
            ak.typetracer.touch_data(column)
        return {}, 0
    fields = select_input_fields(layout, ())[:1] if layout.fields else []
    jet_index = map_lists(parts, fields, lambda lists: ak.contents.NumpyArray(np.arange(len(lists)))) if fields else []
    if not isinstance(jet_index, ak.Array | list):  # one jet
        jet_index, columns = [jet_index], {name: [column] for name, column in columns.items()}
    if not (jet_count := int(ak.count(jet_index))):
        return {}, 0
    return {name: _flatten_column(name, column, jet_index, jet_count) for name, column in columns.items()}, jet_count


def _flatten_column(name: str, column: Any, jet_index: Any, jet_count: int) -> np.ndarray:
    error = JetsymError(
        f"The jet input {name} does not have one number for each jet. The jets must have the outer axes of the "
        "particles: apply the same selection to both."
    )
    try:
        jet_index, column = ak.Array(jet_index), ak.Array(ak.to_layout(column, primitive_policy="error"))
        if len(column) != len(jet_index) or column.ndim > jet_index.ndim or column.fields:
            raise error
        pair = ak.broadcast_arrays(jet_index, column, right_broadcast=False)
        index, values = (ak.to_numpy(ak.flatten(array, axis=None)) for array in pair)
    except TypeError, ValueError:
        raise error from None
    if values.dtype.kind not in "biuf":
        raise error
    if len(index) == jet_count:
        return values
    filled_values = np.full(jet_count, np.nan)
    filled_values[index] = values
    return filled_values
