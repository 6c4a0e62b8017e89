"""HDF5 files, including virtual datasets and links to other files."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any

import h5py

from ...errors import JetsymError
from ..columns import Array, canonicalise_name
from .arrays import ArrayReader
from .hdf5_links import Link, find_data_files, is_self_contained, list_datasets
from .hdf5_pandas import list_frame_columns
from .streams import is_remote

_REMOTE_REMEDY = "which HDF5 can follow only on a local disk. Download this file and the files that it links to."


class _CheckedDataset:
    """A dataset that raises `JetsymError` on reading if a file or a filter that it needs is unavailable."""

    def __init__(self, dataset: h5py.Dataset, url: str) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self._dataset, self._url = dataset, url
        self._is_checked = False

    def __getitem__(self, rows: slice) -> Array:
        if not self._is_checked:
            self._check_files()
            self._is_checked = True
        try:
            return self._dataset[rows]
        except OSError as error:
            if filter_ids := _find_missing_filters(self._dataset):
                raise JetsymError(
                    f"The dataset {self._dataset.name} is compressed with the HDF5 filter {filter_ids[0]}, which is "
                    "not installed. Run: pip install hdf5plugin, or set HDF5_PLUGIN_PATH."
                ) from error
            raise

    def _check_files(self) -> None:
        if is_self_contained(self._dataset):
            return
        if is_remote(self._url):
            kind = "virtual" if self._dataset.is_virtual else "external"
            raise JetsymError(f"The {kind} dataset {self._dataset.name} refers to other files, {_REMOTE_REMEDY}")
        list(find_data_files(self._dataset))


def _find_missing_filters(dataset: h5py.Dataset) -> list[int]:
    properties = dataset.id.get_create_plist()
    filter_ids = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    return [filter_id for filter_id in filter_ids if not h5py.h5z.filter_avail(filter_id)]


def _open_datasets(url: str, file: IO[bytes], resources: ExitStack) -> dict[str, h5py.Dataset | Link]:
    """Open the datasets through `file`, which takes no lock, or by path if HDF5 has to resolve other files."""
    items = list_datasets(resources.enter_context(h5py.File(file)), follow_external_links=False)
    if is_remote(url) or all(map(is_self_contained, items.values())):
        return items
    items = list_datasets(resources.enter_context(h5py.File(Path(url).absolute())), follow_external_links=True)
    for item in items.values():
        if isinstance(item, h5py.Dataset):
            resources.callback(item.id.close)  # an open dataset keeps its linked file open
    return items


class Hdf5Reader(ArrayReader):
    kind = "HDF5"

    @staticmethod
    def find_linked_files(url: str, file: IO[bytes]) -> list[str]:
        if is_remote(url):
            return []
        paths: dict[Path, None] = {}
        with ExitStack() as resources:
            for item in _open_datasets(url, file, resources).values():
                if isinstance(item, h5py.Dataset) and item.file.driver != "fileobj":
                    with suppress(JetsymError):  # a missing file is an error only if the dataset is read
                        paths |= dict.fromkeys(path.resolve() for path in find_data_files(item))
        paths.pop(Path(url).resolve(), None)
        return list(map(str, paths))

    def _open_datasets(self, file: IO[bytes]) -> dict[str, h5py.Dataset | Link]:
        return _open_datasets(self.url, file, self._resources)

    def _open_arrays(self, file: IO[bytes]) -> dict[str, Any]:
        with suppress(ImportError):
            import_module("hdf5plugin")  # registers Blosc, LZ4, Zstandard and other filters
        self._items = items = self._open_datasets(file)
        self._broken_links = {
            canonicalise_name(path): item for path, item in items.items() if not isinstance(item, h5py.Dataset)
        }
        return {path: _CheckedDataset(item, self.url) for path, item in items.items() if isinstance(item, h5py.Dataset)}

    def _list_array_columns(self, path: str, array: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
        def read_sibling(name: str) -> Array | None:
            sibling = self._items.get(str(PurePosixPath(path).with_name(name)))
            return _CheckedDataset(sibling, self.url)[:] if isinstance(sibling, h5py.Dataset) else None

        yield from super()._list_array_columns(path, array)
        yield from list_frame_columns(self._items[path], read_sibling)

    def _open_file(self, file: IO[bytes], tree: str | None) -> None:
        super()._open_file(file, tree)
        if self._broken_links and not self._columns:
            self._check_link(next(iter(self._broken_links)))
        # A broken link stays a column, so that an optional one such as the event weight is not silently ignored.
        self.names = self._columns | self._broken_links

    def estimate_value_count(self, name: str) -> int:
        self._check_link(name)
        return super().estimate_value_count(name)

    def _read_column(self, name: str, start: int, stop: int) -> Any:
        self._check_link(name)
        return super()._read_column(name, start, stop)

    def _check_link(self, name: str) -> None:
        if (link := self._broken_links.get(name)) is not None:
            target = f"{link.path} in {link.filename}" if isinstance(link, h5py.ExternalLink) else link.path
            cause = _REMOTE_REMEDY if is_remote(self.url) else "which is missing. Restore it."
            raise JetsymError(f"{name} is a link to {target}, {cause}")
