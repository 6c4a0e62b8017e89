"""Expand paths, globs, directories, lists, filesets and URLs into a list of distinct files."""

import glob
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import JetsymError
from ..ntuples import InputFileError
from ..ntuples.formats import is_remote, open_reader
from .listings import is_listing, read_listing
from .metadata import Metadata, convert_metadata, merge_metadata
from .paths import get_stem, has_data_suffix, list_data_files, match_local_paths, match_remote_files, split_tree_suffix

_SELECTION_KEY = re.compile(r"tree(.?(name|path))?|object.?path|steps|entry.?(start|stop)", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    """A file that the user named, before it is opened."""

    url: str
    """A real, absolute path, or a URL."""
    stem: str
    """The stem of the name that the user passed, which may be that of a symbolic link."""
    datasets: tuple[str, ...] = ()
    tree: str | None = None
    entry_stop: int | None = None
    """The end of the fileset's `steps`, which must be the file's entry count."""
    dataset_metadata: tuple[tuple[str | None, Metadata], ...] = field(default=(), hash=False)
    """The name and metadata of each dataset that has any. A `DatasetSpec` outside a fileset has no name."""

    @property
    def metadata(self) -> Metadata:
        """The metadata of this file's datasets, as JSON values. A key on which they disagree is left out."""
        return merge_metadata(metadata for _, metadata in self.dataset_metadata)

    @property
    def dataset(self) -> str | None:
        """The first of `datasets`."""
        return self.datasets[0] if self.datasets else None

    @classmethod
    def from_name(cls, name: str, dataset: str | None = None, tree: str | None = None) -> Input:
        url = name if is_remote(name) else os.path.realpath(name)
        return cls(url, get_stem(name), () if dataset is None else (dataset,), _normalize_tree(tree))

    def with_metadata(self, dataset: str | None, metadata: Metadata) -> Input:
        """Return this input with the result of `convert_metadata` recorded for `dataset`."""
        return replace(self, dataset_metadata=((dataset, metadata), *self.dataset_metadata)) if metadata else self

    def with_tree(self, tree: Any) -> Input:
        """Return this input with `tree` selected. Raises `JetsymError` if it has selected another tree."""
        combined_tree = _combine_trees(self.url, self.tree, _normalize_tree(tree))
        return self if combined_tree == self.tree else replace(self, tree=combined_tree)


def find_inputs(inputs: Any, tree: str | None = None) -> list[Input]:
    """Return the files that `inputs` names, in order and without duplicates, with `tree` selected if it is not None.

    A file that does not exist is returned too, so that the run can raise or skip it.
    """
    try:
        expanded = _InputExpander().expand_inputs(inputs, ())
    except RecursionError:
        raise JetsymError("The inputs are nested too deeply, or contain themselves. Pass a flat list.") from None
    specs_by_url = defaultdict(list)
    for input_spec in expanded:
        specs_by_url[input_spec.url].append(input_spec.with_tree(tree))
    if not specs_by_url:
        raise JetsymError("No input files are named. Pass at least one path, glob, directory, list, fileset or URL.")
    return [_merge_duplicates(input_specs) for input_specs in specs_by_url.values()]


def collect_dataset_metadata(inputs: Iterable[Input]) -> dict[str | None, Metadata]:
    """Return the metadata of each dataset of `inputs` that has any."""
    mappings_by_dataset = defaultdict(list)
    for input_spec in inputs:
        for dataset, metadata in input_spec.dataset_metadata:
            mappings_by_dataset[dataset].append(metadata)
    return {dataset: merge_metadata(mappings) for dataset, mappings in mappings_by_dataset.items()}


def _normalize_tree(tree: Any) -> str | None:
    if tree is not None and not isinstance(tree, str):
        raise JetsymError(f"A tree name must be a string, not {reprlib.repr(tree)}. Put it in quotes.")
    return re.sub("/+", "/", tree or "").strip().strip("/") or None


def _combine_trees(url: str, first: str | None, second: str | None) -> str | None:
    """Return the more specific of two names of one tree: `Events;1`, of it and `Events`."""
    if first is None or second is None:
        return first or second
    shorter, longer = sorted((first, second), key=len)
    if shorter not in (longer, longer.partition(";")[0]):
        raise JetsymError(
            f"{url} is named with two trees, {first} and {second}. Name one tree for it (after a colon, in the "
            "fileset or with --tree), and use a separate run with its own --name for the other."
        )
    return longer


def _merge_duplicates(input_specs: Sequence[Input]) -> Input:
    """Merge the inputs that have the same `url`."""
    first = input_specs[0]
    if len(input_specs) == 1:
        return first
    trees = dict.fromkeys(input_spec.tree for input_spec in input_specs)
    if None in trees and len(trees) > 1:  # a name without a tree selects the file's default tree
        with suppress(InputFileError), closing(open_reader(first.url)) as reader:
            trees[reader.tree] = None
    metadata_items = (item for input_spec in input_specs for item in input_spec.dataset_metadata)
    return replace(
        first,
        stem=min(input_spec.stem for input_spec in input_specs),  # links to one file may have several names
        dataset_metadata=tuple({id(item[1]): item for item in metadata_items}.values()),
        datasets=tuple(dict.fromkeys(dataset for input_spec in input_specs for dataset in input_spec.datasets)),
        tree=reduce(partial(_combine_trees, first.url), trees),
        entry_stop=min(
            (input_spec.entry_stop for input_spec in input_specs if input_spec.entry_stop is not None), default=None
        ),
    )


class _InputExpander:
    """Expands nested inputs. Each container and listing is expanded once, so nesting cannot multiply the work.

    The `listings` parameters are the paths of the lists and filesets that are being read, the innermost last.
    """

    def __init__(self) -> None:
        self._containers: dict[int, tuple[Any, list[Input]]] = {}  # the reference keeps the id unique
        self._listing_contents: dict[Path, Any] = {}

    def expand_inputs(self, inputs: Any, listings: tuple[Path, ...]) -> list[Input]:
        if isinstance(inputs, Input):
            return [inputs]
        if isinstance(inputs, str | bytes | os.PathLike):
            return self._expand_name(os.fsdecode(inputs), listings)
        if not np.iterable(inputs):
            raise JetsymError(f"Expected the name of a file{_format_location(listings)}, but found {inputs!r}.")
        if id(inputs) not in self._containers:
            input_specs = defaultdict(list)
            for input_spec in self._expand_container(inputs, listings):
                input_specs[input_spec.url, input_spec.tree].append(input_spec)
            self._containers[id(inputs)] = inputs, [_merge_duplicates(group) for group in input_specs.values()]
        return self._containers[id(inputs)][1]

    def _expand_container(self, container: Iterable[Any], listings: tuple[Path, ...]) -> Iterator[Input]:
        container, is_model = _dump_model(container), hasattr(container, "model_dump")
        if is_model and "compressed_form" in container:  # a `DatasetSpec`
            yield from self._expand_dataset(None, container, listings)
            return
        if not isinstance(container, Mapping):
            for item in container:
                yield from self.expand_inputs(item, listings)
            return
        for key, value in container.items():
            value = _dump_model(value)
            if _is_file_item(key, value):
                yield from self._expand_file_item(key, value, listings)
            else:
                yield from self._expand_dataset(str(key), value, listings)

    def _expand_name(self, name: str, listings: tuple[Path, ...]) -> list[Input]:
        if not name or "\0" in name:
            raise JetsymError(f"An input's name{_format_location(listings)} is empty or has a null byte: {name!r}.")
        name, tree = split_tree_suffix(re.sub(r"^file:(//)?", "", name))
        if is_remote(name):
            try:
                return [Input.from_name(url, tree=tree) for url in match_remote_files(name)]
            except JetsymError:
                raise
            except ValueError as error:
                raise JetsymError(f"{name} is not a valid URL: {error}.") from error
        inputs: list[Input] = []
        for path in match_local_paths(name, listings[-1] if listings else None):
            if path.is_dir():
                inputs += (Input.from_name(str(file)) for file in list_data_files(path))
            elif is_listing(path.name):
                inputs += self._expand_listing(path, listings)
            else:
                inputs.append(Input.from_name(str(path)))
        return [input_spec.with_tree(tree) for input_spec in inputs]

    def _expand_listing(self, path: Path, listings: tuple[Path, ...]) -> list[Input]:
        real_path = path.resolve()
        if real_path in listings:
            raise JetsymError(f"The list {path} includes itself.")
        if real_path not in self._listing_contents:
            self._listing_contents[real_path] = [read_listing(path)]
        return self.expand_inputs(self._listing_contents[real_path], (*listings, real_path))

    def _expand_dataset(self, dataset: str | None, content: Any, listings: tuple[Path, ...]) -> Iterator[Input]:
        """Expand coffea's `[file]` or `{file: tree}`, which may be under "files" beside "treename" and "metadata"."""
        description = "The dataset" if dataset is None else f"The dataset {dataset!r}{_format_location(listings)}"
        files, tree = content, None
        metadata: Metadata = {}
        if isinstance(content, Mapping) and "files" in content:
            _reject_selection_keys(description, content, supported=("treename",))
            files, tree = _dump_model(content["files"]), content.get("treename")
            metadata = convert_metadata(description, content.get("metadata"))
        elif isinstance(content, Mapping) and not (content and all(_is_file_item(*item) for item in content.items())):
            raise JetsymError(f'{description} has no "files", so this is not a coffea fileset.')
        if isinstance(files, Mapping):
            input_specs = [
                input_spec for item in files.items() for input_spec in self._expand_file_item(*item, listings)
            ]
        else:
            input_specs = self.expand_inputs(files, listings)
        for input_spec in input_specs:
            datasets = input_spec.datasets if dataset is None else tuple(dict.fromkeys((dataset, *input_spec.datasets)))
            yield replace(input_spec.with_tree(tree).with_metadata(dataset, metadata), datasets=datasets)

    def _expand_file_item(self, name: Any, value: Any, listings: tuple[Path, ...]) -> Iterator[Input]:
        """Expand uproot's `{name: tree}` and `{name: {"object_path": tree, "steps": steps}}`."""
        value = _dump_model(value)
        details = value if isinstance(value, Mapping) else {"object_path": value}
        description = f"The file {name}{_format_location(listings)}"
        _reject_selection_keys(description, details, supported=("object_path", "steps"))
        entry_stop = None if details.get("steps") is None else _get_entry_stop(description, details["steps"])
        for input_spec in self.expand_inputs(name, listings):
            input_spec = input_spec.with_tree(details.get("object_path"))
            yield input_spec if entry_stop is None else replace(input_spec, entry_stop=entry_stop)


def _dump_model(value: Any) -> Any:
    """Convert one of coffea's pydantic models, such as a `DataGroupSpec`, to the equivalent dict."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _is_file_item(key: Any, value: Any) -> bool:
    """Distinguish uproot's `{file: tree}` from coffea's `{dataset: files}`."""
    if isinstance(value, Mapping):
        return "files" not in value and ("object_path" in value or "steps" in value)
    if not isinstance(key, str | os.PathLike) or not isinstance(value, str | None):
        return False
    name = os.fsdecode(key)
    return (_is_file_name(name) or Path(name).is_file()) and not _is_file_name(value or "")


def _is_file_name(text: str) -> bool:
    name = split_tree_suffix(text)[0]
    return has_data_suffix(name) or is_listing(name) or is_remote(name) or glob.has_magic(name)


def _reject_selection_keys(description: str, details: Mapping[Any, Any], supported: tuple[str, ...]) -> None:
    """Raise on an unsupported key that would select a tree or entries. Other unknown keys are ignored."""
    for key, value in details.items():
        if key not in supported and value is not None and _SELECTION_KEY.fullmatch(str(key)):
            raise JetsymError(f"{description} has the unsupported key {key!r}. Supported: {', '.join(supported)}.")


def _get_entry_stop(description: str, steps: Any) -> int:
    """Return the end of `steps`, which are entry offsets or (start, stop) pairs and must be contiguous from entry 0."""
    with suppress(TypeError, ValueError, OverflowError):
        array = np.array(steps, dtype=np.int64)
        ranges = sorted(map(tuple, array.tolist()) if array.ndim == 2 else pairwise(array.tolist()))
        stops = [0, *(stop for _, stop in ranges)]
        if array.ndim <= 2 and [start for start, _ in ranges] == stops[:-1]:
            return stops[-1]
    raise make_steps_error(f"{description} has steps={reprlib.repr(steps)}, which are not contiguous from entry 0.")


def make_steps_error(cause: str) -> JetsymError:
    return JetsymError(f'{cause} jetsym reads whole files: remove "steps", or preprocess the fileset again.')


def _format_location(listings: tuple[Path, ...]) -> str:
    return f" in {listings[-1]}" if listings else ""
