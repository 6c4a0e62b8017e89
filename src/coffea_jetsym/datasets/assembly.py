"""Write chunks to the cache, and assemble a `Sample` from the cached arrays."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from .._utils.hashing import compute_digest
from ..errors import JetsymError
from ..execution import InputFile
from .chunks import SampleChunk
from .events import hash_keys, resolve_event_keys
from .inputs import Inputs
from .labels import LabelOptions, format_class_name, sort_naturally
from .normalisation import NormalisedWeight, sum_by_dataset
from .sample import Sample
from .storage import ArrayWriter, MemoryWriter
from .tables import Table


class ArrayOrigin(NamedTuple):
    """Takes the role of the `InputFile` for jets that come from arrays."""

    identity: str
    url: str = "arrays"
    tree: None = None
    dataset: None = None
    metadata: Mapping[str, Any] = {}


type FileSummaries = Sequence[tuple[InputFile | ArrayOrigin, dict[str, Any]]]
"""Each file of a sample, with the result of `SampleAssembler.append_file`."""


@dataclass(frozen=True)
class SampleAssembler:
    """Adds to the cached arrays what depends on file names or on all files together: classes and event keys."""

    label_options: LabelOptions
    file_classes: tuple[str, ...]
    """The class names before renaming, if classes are assigned by file. Otherwise empty."""
    class_by_url: Mapping[str, str]

    def resolve_file_class_names(self) -> dict[str, str]:
        """Return the name of each of `file_classes` after renaming."""
        return self.label_options.resolve_names(self.file_classes, self.label_options.match_rename(self.file_classes))

    def append_file(self, writer: ArrayWriter | MemoryWriter, chunks: Iterator[SampleChunk]) -> dict[str, Any]:
        """Write one file's chunks and return its summary. The stored labels index the summary's `label_values`."""
        value_indices, matches, dropped, jet_count = dict[str, int](), set[tuple[str, str]](), Counter[str](), 0
        sum_weights = 0.0
        for chunk in chunks:
            indices = [value_indices.setdefault(value, len(value_indices)) for value in chunk.label_values]
            self.label_options.validate_value_count(len(value_indices))
            writer.append(chunk.arrays | {"label": np.array(indices or [0], np.int32)[chunk.arrays["label"]]})
            matches |= chunk.rename_matches
            dropped.update(chunk.dropped)
            jet_count += len(chunk.arrays["label"])
            sum_weights += chunk.sum_weights
        return {
            "jet_count": jet_count,
            "label_values": list(value_indices),
            "rename_matches": sorted(matches),
            "dropped": dropped,
            "sum_weights": sum_weights,
            "has_event_numbers": chunk.has_event_numbers,
        }

    def assemble_sample(self, inputs: Inputs, cached_tables: Mapping[str, Table], summaries: FileSummaries) -> Sample:
        """Return the sample of `cached_tables`. The per-jet arrays are loaded, and the model inputs stay on disk."""
        tables = dict(cached_tables)
        per_jet: dict[str, Any] = {name: tables.pop(name).load()[0] for name in (*Sample.PER_JET, "entry", "jet_hash")}
        files, dropped = [file for file, _ in summaries], Counter[str]()
        for _, summary in summaries:
            dropped.update(summary["dropped"])
        file_index = np.repeat(np.arange(len(files)), [summary["jet_count"] for _, summary in summaries])
        classes, per_jet["label"] = self._assign_classes(per_jet["label"], file_index, summaries)
        if weight := NormalisedWeight.parse(self.label_options.weight):
            per_jet["weight"] = self._normalise_weights(weight, tables.pop("weight_terms"), file_index, summaries)
        if "jet_id" in tables:
            url_salts = np.array([int(compute_digest(file.url, file.tree), 16) for file in files], np.uint64)
            tables["jet_id"] = Table(hash_keys(tables["jet_id"].load()[0], url_salts[file_index]))

        # Without event numbers, the file's name and the entry identify an event.
        name_salts = np.array([zlib.crc32(os.fsencode(PurePosixPath(file.url).name)) for file in files])
        content_salts = np.array([int(compute_digest(file.identity, file.tree), 16) for file in files], np.uint64)
        has_event_numbers = np.array([summary["has_event_numbers"] for _, summary in summaries])[file_index]
        entry = per_jet.pop("entry")
        keys = np.where(has_event_numbers, per_jet["event"], hash_keys(entry, name_salts[file_index]))
        per_jet["event"], duplicate_count = resolve_event_keys(
            keys, per_jet["jet_hash"], per_jet["label"], entry, file_index, [name_salts, content_salts]
        )
        collections = (
            (file.collection.name, _get_puppi_setting(file)) for file in files if isinstance(file, InputFile)
        )
        return Sample(
            inputs,
            classes,
            tables,
            **per_jet,
            dropped=dict(dropped),
            sources=tuple(compute_digest(file.identity) for file in files),
            collections=tuple(dict.fromkeys(collections)),
            duplicate_count=duplicate_count,
        )

    def _normalise_weights(
        self, weight: NormalisedWeight, terms: Table, file_index: np.ndarray, summaries: FileSummaries
    ) -> np.ndarray:
        """Return the jets' weights. Files without a dataset name form one if their class and metadata are equal."""
        datasets = [
            file.dataset or (self.class_by_url.get(file.url), compute_digest(file.metadata)) for file, _ in summaries
        ]
        sums = sum_by_dataset(datasets, [summary["sum_weights"] for _, summary in summaries])
        weights = weight.combine_terms(terms.load()[0], sums[file_index])
        for index in file_index[~np.isfinite(weights)][:1]:
            raise JetsymError(
                f"The dataset of {summaries[index][0].url} has sum_weights = {sums[index]:g}, so its weights are not "
                "finite. Check its event weights, or name their branch with --event-weight."
            )
        return weights

    def _assign_classes(
        self, value_index: np.ndarray, file_index: np.ndarray, summaries: FileSummaries
    ) -> tuple[tuple[str, ...], np.ndarray]:
        """Return the class names and each jet's index into them. `value_index` indexes its file's `label_values`."""
        if self.file_classes:
            name_by_value = self.resolve_file_class_names()
            names = list(dict.fromkeys(name_by_value.values()))
            values, value_index = [self.class_by_url[file.url] for file, _ in summaries], file_index
        elif self.label_options.has_labels:
            values = [value for _, summary in summaries for value in summary["label_values"]]
            offsets = np.cumsum([0, *(len(summary["label_values"]) for _, summary in summaries)])
            value_index = value_index + offsets[file_index]
            matches = {(key, value) for _, summary in summaries for key, value in summary["rename_matches"]}
            name_by_value = self.label_options.resolve_names(dict.fromkeys(values).keys(), matches)
            present_names = {name_by_value[values[index]] for index in np.flatnonzero(np.bincount(value_index))}
            cut_names = [name_by_value[value] for value in self.label_options.class_cuts]
            names = list(dict.fromkeys(cut_names)) or sort_naturally(sorted(present_names))
        else:
            return (), value_index.astype(np.int16)
        classes = tuple(map(format_class_name, names))
        if len(set(classes)) < len(classes) or not all(classes):
            raise JetsymError(
                f"Reduced to letters, digits and underscores, the classes {names} are not distinct. Use --rename."
            )
        index_by_name = {name: index for index, name in enumerate(names)}
        class_indices = np.array([index_by_name.get(name_by_value[value], -1) for value in values], np.int16)
        return classes, class_indices[value_index]


def _get_puppi_setting(file: InputFile) -> bool | None:
    """Return whether PUPPI weights are applied to the particles of `file`, or None if it has none."""
    collection = file.collection
    return collection.puppi if collection.branches.weight else collection.is_preweighted or None
