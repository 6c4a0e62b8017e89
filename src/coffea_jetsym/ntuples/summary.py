"""Summarise a file's contents for `jetsym inspect`."""

from contextlib import closing
from dataclasses import dataclass

from ..errors import JetsymError
from .collection import Collection
from .columns import Columns
from .errors import InputFileError, attribute_errors_to
from .formats import open_reader
from .layouts import choose_collection, find_collections
from .options import ReadOptions

_SAMPLED_ENTRY_COUNT = 1000


@dataclass(frozen=True)
class CollectionSummary:
    """Statistics of a collection in the sampled entries, or the error that prevents reading it."""

    collection: Collection
    jet_count: int = 0
    empty_jet_count: int = 0
    particle_count: int = 0
    closure_medians: tuple[float, float] | None = None
    """The median pT ratio and the median ΔR between the summed particles and the jet."""
    failed_jet_count: int = 0
    """The number of jets that fail closure."""
    error_message: str | None = None


@dataclass(frozen=True)
class FileSummary:
    """A file's format, branches and jet collections."""

    kind: str
    tree: str | None
    entry_count: int
    sampled_entry_count: int
    branches: list[str]
    collections: list[CollectionSummary]
    provenance: str | None


def summarise_file(url: str, options: ReadOptions) -> FileSummary:
    """Summarise the first entries of every collection in `url`, or of the collection `options.jets`."""
    with closing(open_reader(url, options.tree)) as reader, attribute_errors_to(url):
        sampled_count = min(reader.entry_count, _SAMPLED_ENTRY_COUNT)
        columns = reader.get_columns(0, sampled_count)
        collections = (
            [choose_collection(columns, options)] if options.jets else list(find_collections(columns, options).values())
        )
        summaries = [_summarise_collection(collection, columns, options) for collection in collections]
        return FileSummary(
            reader.kind,
            reader.tree,
            reader.entry_count,
            sampled_count,
            list(reader.names),
            summaries,
            reader.provenance,
        )


def _summarise_collection(collection: Collection, columns: Columns, options: ReadOptions) -> CollectionSummary:
    try:
        collection = choose_collection(columns, options.but(jets=collection.name)).resolve_from_data(columns)
        jets = collection.check_jets(columns)
    except InputFileError:
        raise
    except JetsymError as error:
        return CollectionSummary(collection, error_message=str(error))
    closure, counts = collection.compare_with_jets(columns, jets.links), jets.select_particles().particle_counts
    medians = None if closure is None else closure.compute_medians()
    failed_count = int(jets.fails_closure.sum())
    return CollectionSummary(
        collection, len(counts), int((counts == 0).sum()), int(counts.sum()), medians, failed_count
    )
