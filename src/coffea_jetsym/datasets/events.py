"""Event keys. Jets with equal keys share a split, a fold and a bootstrap draw."""

from collections.abc import Iterable, Mapping

import awkward as ak
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..observables.adapter import get_layout, map_lists
from ..observables.particles import extract_columns, select_input_fields

# A key cannot identify a single event if it exceeds both this occurrence count and this fraction of a class's jets.
MAX_OCCURRENCE_COUNT = 10
MAX_CLASS_FRACTION = 0.01
MAX_ENTRIES_PER_EVENT = 50
"""For files with one jet per entry. A longer run of equal keys is a constant event number."""


def hash_keys(keys: np.ndarray, salt: int | np.ndarray) -> np.ndarray:
    """Hash 64-bit `keys` together with `salt`, using the SplitMix64 finaliser."""
    bits = keys.astype(np.uint64) ^ (np.atleast_1d(salt).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    bits ^= bits >> 31
    return bits


def hash_event_numbers(numbers: Mapping[str, np.ndarray], row_count: int) -> np.ndarray:
    """Return a key for each row of the run, luminosity block and event `numbers`, some of which may be absent."""
    keys = np.zeros(row_count, np.uint64)
    for _, values in sorted(numbers.items()):
        keys = hash_keys(keys, values)
    return keys


def draw_uniform(keys: np.ndarray, salt: int) -> np.ndarray:
    """Return a number in [0, 1) for each of `keys` that depends only on the key and `salt`."""
    return (hash_keys(keys, salt % 2**64) >> 11) / 2.0**53


def assign_folds(keys: np.ndarray, fold_count: int, seed: int = 0) -> np.ndarray:
    """Return the fold index of each of `keys`. Saved taggers depend on this mapping, so it must never change."""
    return (draw_uniform(keys, 2 * seed + 1) * fold_count).astype(np.int64)


def hash_jets(particles: ak.Array) -> np.ndarray:
    """Return a 64-bit hash of each jet's particle momenta in float32, independent of particle order and padding."""
    results = []

    def hash_lists(lists: ak.contents.ListOffsetArray) -> ak.contents.Content:
        columns = extract_columns(lists.content, ())
        with np.errstate(over="ignore"):  # adding 0 turns -0.0 into 0.0
            pt, eta, phi = ((columns[name].astype(np.float32) + 0).view(np.uint32) for name in ("pt", "eta", "phi"))
        hashes = hash_keys(pt.astype(np.uint64) << 32 | eta, phi)
        sums = np.zeros(len(hashes) + 1, np.uint64)
        np.cumsum(hashes * (pt != 0), out=sums[1:])
        results.append(np.diff(sums[np.asarray(lists.offsets)]))
        return ak.contents.NumpyArray(results[0])

    map_lists(particles, select_input_fields(get_layout(particles), ()), hash_lists)
    return results[0]


def resolve_event_keys(
    keys: np.ndarray,
    jet_hashes: np.ndarray,
    label: np.ndarray,
    entry: np.ndarray,
    file_index: np.ndarray,
    file_salts: Iterable[np.ndarray],
) -> tuple[np.ndarray, int]:
    """Merge the keys of events that share an identical jet, and replace keys that cannot belong to one event.

    Args:
        keys: Each jet's key from its event numbers. All per-jet arrays are in file and entry order.
        jet_hashes: Each jet's result of `hash_jets`.
        label: Each jet's class index.
        entry: Each jet's entry number in its file.
        file_index: The index of each jet's file.
        file_salts: Arrays with one salt per file. Replacement keys hash the entry at which an event starts with
            its file's salt. Keys that are still unusable then get the next salt.

    Returns:
        The keys, and the number of jets that are identical to an earlier jet.
    """
    order = np.argsort(jet_hashes)
    is_repeat = ~_mark_changes(jet_hashes[order])[1:]
    duplicate_pairs = order[:-1][is_repeat], order[1:][is_repeat]
    is_start = _mark_event_starts(keys, entry, file_index)
    merged = _merge_keys(keys, *duplicate_pairs)
    for salts in file_salts:
        if not (is_unusable := _mark_unusable_keys(merged, label, is_start)).any():
            break
        first_entry = entry[is_start][np.cumsum(is_start) - 1]
        keys = np.where(is_unusable, hash_keys(first_entry, salts[file_index]), keys)
        merged = _merge_keys(keys, *duplicate_pairs)
    return merged, int(is_repeat.sum())


def _mark_changes(values: np.ndarray) -> np.ndarray:
    """Return a mask of the first element of each run of equal values."""
    mask = np.ones(len(values), bool)
    mask[1:] = values[1:] != values[:-1]
    return mask


def _mark_event_starts(keys: np.ndarray, entry: np.ndarray, file_index: np.ndarray) -> np.ndarray:
    """Return a mask of the first jet of each run of equal keys, or of each entry where the key is constant."""
    is_file_start = _mark_changes(file_index)
    is_entry_start, is_run_start = is_file_start | _mark_changes(entry), is_file_start | _mark_changes(keys)
    run_index = np.cumsum(is_run_start) - 1
    run_entry_count = np.bincount(run_index, is_entry_start)
    is_whole_file = run_entry_count == np.bincount(file_index, is_entry_start)[file_index[is_run_start]]
    is_constant = run_entry_count > np.where(is_whole_file, MAX_OCCURRENCE_COUNT, MAX_ENTRIES_PER_EVENT)
    return is_run_start | (is_entry_start & is_constant[run_index])


def _mark_unusable_keys(keys: np.ndarray, label: np.ndarray, is_start: np.ndarray) -> np.ndarray:
    """Return a mask of the jets whose key exceeds both `MAX_OCCURRENCE_COUNT` and `MAX_CLASS_FRACTION`."""
    distinct_keys, occurrence_counts = np.unique(keys[is_start], return_counts=True)
    is_frequent = np.isin(keys, distinct_keys[occurrence_counts > MAX_OCCURRENCE_COUNT])
    unusable_keys = [keys[:0]]
    for class_index, class_size in enumerate(np.bincount(label)):
        class_keys, jet_counts = np.unique(keys[is_frequent & (label == class_index)], return_counts=True)
        unusable_keys.append(class_keys[jet_counts > MAX_CLASS_FRACTION * class_size])
    return np.isin(keys, np.concatenate(unusable_keys))


def _merge_keys(keys: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `keys` with the smallest key for all events that the jet index pairs (`first`, `second`) connect."""
    if np.array_equal(keys[first], keys[second]):
        return keys
    distinct_keys, key_index = np.unique(keys, return_inverse=True)
    graph = coo_array((np.ones(len(first), bool), (key_index[first], key_index[second])), (len(distinct_keys),) * 2)
    _, component = connected_components(graph, directed=False)
    _, smallest_index = np.unique(component, return_index=True)
    return distinct_keys[smallest_index][component][key_index]
