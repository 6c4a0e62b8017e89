"""The counts of entries, jets and event weights that reports and provenance records hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

_JET_COUNT_KEYS = ("jets", "nan_jets", "cut_jets")


class Counts(NamedTuple):
    """The totals of a chunk, file or dataset. The field names are keys in reports and provenance records."""

    entries: int = 0
    jets: int = 0
    nan_jets: int = 0
    """The jets that pass the cuts, but have no usable particles."""
    cut_jets: int = 0
    sum_weights: float = 0.0
    """The sum over all entries, whatever the cuts. Without a weight branch, every weight is 1."""
    sum_squared_weights: float = 0.0
    collections: Mapping[str, Mapping[str, int]] = {}
    """`jets`, `nan_jets` and `cut_jets` by collection."""

    @classmethod
    def from_record(cls, record: Mapping[str, Any], collection_name: str) -> Self:
        """Create the counts from `record`. If it has no `collections`, all jets belong to `collection_name`."""
        jet_counts = {key: record.get(key, 0) for key in _JET_COUNT_KEYS}
        return cls(**{"collections": {collection_name: jet_counts}, **record})

    def add_counts(self, other: Counts) -> Counts:
        collections = dict(self.collections)
        for name, jet_counts in other.collections.items():
            collections[name] = {key: collections.get(name, {}).get(key, 0) + jet_counts[key] for key in jet_counts}
        totals = (left + right for left, right in zip(self[:-1], other[:-1], strict=True))
        return Counts._make([*totals, collections])
