"""Traverse an HDF5 file's links, and find the other files that hold its data."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

import h5py

from ...errors import JetsymError

_MAX_VISITS_PER_GROUP = 16  # links between groups can make the number of paths exponential

type Link = h5py.ExternalLink | h5py.SoftLink


def list_datasets(file: h5py.File, *, follow_external_links: bool) -> dict[str, h5py.Dataset | Link]:
    """Return the datasets of `file` by path. A link that is not followed, or is dangling, is returned itself."""
    return dict(_visit_group(file["/"], "", [], Counter(), follow_external_links))


def _visit_group(
    group: h5py.Group, prefix: str, ancestors: list[h5py.Group], visit_counts: Counter[h5py.Group], follow_all: bool
) -> Iterator[tuple[str, h5py.Dataset | Link]]:
    visit_counts[group] += 1
    if group in ancestors or visit_counts[group] > _MAX_VISITS_PER_GROUP:
        return
    if _is_pytables_index(group):
        return
    for name in group:
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.HardLink):
            target = group[name]
        elif follow_all or (isinstance(link, h5py.SoftLink) and _has_only_hard_links(group, link.path)):
            target = _follow_link(group, name)
        else:
            target = None
        if isinstance(target, h5py.Group):
            yield from _visit_group(target, f"{prefix}{name}/", [*ancestors, group], visit_counts, follow_all)
        elif not isinstance(target, h5py.Datatype):
            yield f"{prefix}{name}", link if target is None else target


def _is_pytables_index(group: h5py.Group) -> bool:
    """Return whether `group` holds a table's search index, whose preallocated arrays may outweigh the table."""
    return "/_i_" in group.name and group.attrs.get("CLASS") == b"TINDEX"


def _follow_link(group: h5py.Group, name: str) -> h5py.HLObject | None:
    try:
        return group[name]
    except KeyError, RuntimeError:  # a dangling link, a cycle of links
        return None


def _has_only_hard_links(group: h5py.Group, path: str) -> bool:
    """Return whether `path` exists and certainly stays within the file."""
    parent = group["/"] if path.startswith("/") else group
    for name in filter(None, path.split("/")):
        if not (isinstance(parent, h5py.Group) and isinstance(parent.get(name, getlink=True), h5py.HardLink)):
            return False
        parent = parent[name]
    return True


def is_self_contained(item: h5py.Dataset | Link) -> bool:
    """Return whether `item` is a dataset whose values are certainly all in its own file."""
    if not isinstance(item, h5py.Dataset) or not item.is_virtual:
        return _is_plain_dataset(item)
    file = item.file
    return all(
        source.file_name == "."
        and _has_only_hard_links(file, source.dset_name)
        and _is_plain_dataset(file[source.dset_name])
        for source in item.virtual_sources()
    )


def _is_plain_dataset(item: object) -> bool:
    return isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external)


def find_data_files(dataset: h5py.Dataset, visited: set[tuple[Path, str]] | None = None) -> Iterator[Path]:
    """Yield the files that hold the values of `dataset`, whose file was opened by path.

    Raises `JetsymError` for a missing source of a virtual dataset, which HDF5 would replace with the fill value.
    """
    path = Path(dataset.file.filename)
    visited = set() if visited is None else visited
    if (path.resolve(), dataset.name) in visited:
        return
    visited.add((path.resolve(), dataset.name))
    yield path
    for name, _, _ in dataset.external or ():
        yield _require_file(_expand_prefix(os.environ.get("HDF5_EXTFILE_PREFIX", ""), path) / name, name, dataset)
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        for file_name, dataset_name in _expand_source(source.file_name, source.dset_name, path):
            with h5py.File(_require_file(_resolve_source(file_name, path), file_name, dataset)) as source_file:
                if not isinstance(source_dataset := _follow_link(source_file, dataset_name), h5py.Dataset):
                    raise JetsymError(
                        f"The virtual dataset {dataset.name} maps to {dataset_name}, which is not in "
                        f"{source_file.filename}. Restore that dataset."
                    )
                yield from find_data_files(source_dataset, visited)


def _require_file(path: Path | None, name: str, dataset: h5py.Dataset) -> Path:
    if path is None or not path.is_file():
        kind = "virtual" if dataset.is_virtual else "external"
        raise JetsymError(f"The {kind} dataset {dataset.name} is stored in {name}, which is missing. Restore it.")
    return path


def _expand_source(file_name: str, dataset_name: str, parent: Path) -> Iterator[list[str]]:
    """Yield the names of each source. `%b` stands for 0, 1, 2... for as long as the source exists."""

    def substitute_index(index: int) -> list[str]:
        replacements = {"%%": "%", "%b": str(index)}
        return [re.sub("%[%b]", lambda match: replacements[match[0]], name) for name in (file_name, dataset_name)]

    def source_exists(names: list[str]) -> bool:
        if (path := _resolve_source(names[0], parent)) is None:
            return False
        with h5py.File(path) as file:
            return names[1] in file

    yield substitute_index(0)
    if substitute_index(0) != substitute_index(1):
        yield from takewhile(source_exists, map(substitute_index, count(1)))


def _resolve_source(file_name: str, parent: Path) -> Path | None:
    """Search for a source of a virtual dataset in the file `parent`, in the order that HDF5 does."""
    if file_name == ".":
        return parent
    path = Path(file_name)
    prefixes = filter(None, os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep))
    directories = [
        *(_expand_prefix(prefix, parent) for prefix in prefixes),
        parent.parent,
        Path(),
        parent.resolve().parent,
    ]
    candidates = [directory / (path.name if path.is_absolute() else path) for directory in directories]
    return next(filter(Path.is_file, [path, *candidates] if path.is_absolute() else candidates), None)


def _expand_prefix(prefix: str, parent: Path) -> Path:
    return Path(prefix.replace("${ORIGIN}", str(parent.parent)))
