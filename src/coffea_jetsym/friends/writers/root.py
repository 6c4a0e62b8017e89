"""Friend files with a TTree, which has one basket per branch and chunk.

uproot has no public way to copy compressed baskets, so `join_chunks` fills in its private description of the tree.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, groupby
from typing import IO, Any, NamedTuple

import awkward as ak
import numpy as np
import uproot

from ...ntuples.formats import PROVENANCE_KEY
from .interface import EncodedRows

# Several times faster than the default, zlib, and features compress poorly with either.
_COMPRESSION = uproot.ZSTD(1)
_MAX_GROUP_BRANCH_COUNT = 24
"""uproot's `mktree` takes time quadratic in the branch count (0.3 s for 330), so a chunk uses several small trees."""
_SEEK_KEY_START, _SEEK_KEY_STOP = 18, 26
"""The bytes of a basket's TKey that hold the basket's own position in the file."""


class _BasketIndex(NamedTuple):
    """The baskets of one chunk. Each array has one item per branch."""

    types: dict[str, Any]
    entry_count: int
    positions: np.ndarray
    sizes: np.ndarray
    uncompressed_sizes: np.ndarray
    max_counts: np.ndarray
    """The largest value of a counter branch, from which ROOT sizes its buffers."""


def encode_rows(rows: ak.Array, tree: str, provenance: str | None) -> EncodedRows:
    columns = {name: _unwrap_column(rows.layout.content(name)) for name in rows.fields}
    stream = io.BytesIO()
    directory = uproot.recreate(stream, compression=_COMPRESSION)  # complete after every call, so it is not closed
    branches: dict[str, dict[str, Any]] = {}  # by name, because the groups of one collection repeat its counter
    for group in _split_columns(columns) if provenance is None else [columns]:
        writable_tree = directory.mktree(_remove_cycle(tree), _get_types(group))
        writable_tree.extend(group)
        branches |= {branch["fName"]: branch for branch in _get_branches(writable_tree)}
    if provenance is not None:
        directory[PROVENANCE_KEY] = provenance
        return memoryview(stream.getvalue()), None
    table = [
        (branch["fBasketSeek"][0], branch["fZipBytes"], branch["fTotBytes"], branch["tleaf_maximum_value"])
        for branch in branches.values()
    ]
    return memoryview(stream.getvalue()), _BasketIndex(_get_types(columns), len(rows), *np.array(table, np.int64).T)


def _split_columns(columns: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the branches in order, in groups of at most `_MAX_GROUP_BRANCH_COUNT`."""
    for is_flat, items in groupby(columns.items(), lambda item: isinstance(item[1], np.ndarray)):
        if is_flat:
            yield from map(dict, batched(items, _MAX_GROUP_BRANCH_COUNT, strict=False))
            continue
        for name, records in items:
            for fields in batched(records.fields, _MAX_GROUP_BRANCH_COUNT, strict=False):
                yield {name: records[list(fields)]}


def _get_types(columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: values.dtype if isinstance(values, np.ndarray) else values.type.content
        for name, values in columns.items()
    }


def join_chunks(
    stream: IO[bytes], chunks: Iterable[EncodedRows], chunk_count: int, tree: str, get_provenance: Callable[[], str]
) -> None:
    directory = uproot.recreate(stream, compression=_COMPRESSION)
    writable_tree, indices = None, []
    for data, index in chunks:
        if writable_tree is None:
            writable_tree = directory.mktree(_remove_cycle(tree), index.types, initial_basket_capacity=chunk_count + 1)
        if index.entry_count:
            start = writable_tree._cascading.freesegments.allocate(int(index.sizes.sum()))
            indices.append(index._replace(types={}, positions=_copy_baskets(stream, start, data, index)))
    if indices:
        _register_baskets(writable_tree, indices)
    directory[PROVENANCE_KEY] = get_provenance()  # also writes the file's header and free segments


def _copy_baskets(stream: IO[bytes], start: int, data: memoryview, index: _BasketIndex) -> np.ndarray:
    """Write the baskets in `data` consecutively from position `start`, and return their new positions."""
    new_positions = start + np.cumsum(index.sizes) - index.sizes
    stream.seek(start)
    for old, size, new in zip(index.positions.tolist(), index.sizes.tolist(), new_positions.tolist(), strict=True):
        stream.write(data[old : old + _SEEK_KEY_START].tobytes() + new.to_bytes(_SEEK_KEY_STOP - _SEEK_KEY_START))
        stream.write(data[old + _SEEK_KEY_STOP : old + size])
    return new_positions


def _register_baskets(writable_tree: Any, indices: list[_BasketIndex]) -> None:
    """Update the metadata of an empty tree as if it had been extended once for each of `indices`."""
    cascade, basket_count = writable_tree._cascading, len(indices)
    _, entry_counts, *columns = zip(*indices, strict=True)
    positions, sizes, uncompressed_sizes, max_counts = (np.stack(column, axis=1) for column in columns)
    entry_stops = np.cumsum(entry_counts)
    for branch_index, branch in enumerate(_get_branches(writable_tree)):
        branch["fBasketSeek"][:basket_count] = positions[branch_index]
        branch["fBasketBytes"][:basket_count] = sizes[branch_index]
        branch["fBasketEntry"][1 : basket_count + 1] = entry_stops
        branch["fZipBytes"] = int(sizes[branch_index].sum())
        branch["fTotBytes"] = int(uncompressed_sizes[branch_index].sum())
        branch["tleaf_maximum_value"] = int(max_counts[branch_index].max())
        branch["arrays_write_stop"] = basket_count
    cascade._num_entries, cascade._num_baskets = int(entry_stops[-1]), basket_count
    cascade._metadata.update(fZipBytes=int(sizes.sum()), fTotBytes=int(uncompressed_sizes.sum()))
    cascade.write_updates(writable_tree.file.sink)


def _get_branches(writable_tree: Any) -> list[dict[str, Any]]:
    return [branch for branch in writable_tree._cascading._branch_data if branch["kind"] != "record"]


def _unwrap_column(layout: ak.contents.Content) -> Any:
    """Return a NumPy array if `layout` is flat, because uproot writes it much faster than an awkward array."""
    return layout.data if layout.is_numpy else ak.Array(layout)


def _remove_cycle(tree: str) -> str:
    return tree.partition(";")[0]
