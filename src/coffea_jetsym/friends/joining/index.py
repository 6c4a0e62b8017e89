"""The friend files below a directory, by input. Each process builds the index once, and again after a change."""

import glob
import os
import posixpath
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import uproot

from ...errors import JetsymError
from ...execution.file_access import call_with_retries
from ...execution.paths import get_stem
from ...ntuples import InputFileError
from ...ntuples.errors import convert_read_errors
from ...ntuples.formats import PROVENANCE_KEY, is_remote, open_reader
from ...ntuples.formats.streams import open_filesystem, open_stream
from ..planning import STALE_SUFFIX
from ..provenance import Provenance
from ..report import REPORT_SUFFIX, parse_report
from ..storage import open_storage

_FRIEND_SUFFIX = re.compile(rf"\.(?:root|parquet)(?:{re.escape(STALE_SUFFIX)})?$")
_REMOTE_TIME_KEYS = ("mtime", "created", "LastModified")
_REMOTE_REUSE_FACTOR = 50
"""A remote listing is reused for this multiple of its duration, because no cheap request detects a change."""


class IndexEntry(NamedTuple):
    """What is known about a friend file without opening it again."""

    url: str
    directory: str
    name: str
    """The name of the output, such as "features"."""
    input_url: str
    input_identity: str
    entry_count: int | None = None
    is_format_1: bool = False

    @property
    def is_marked_stale(self) -> bool:
        return self.url.endswith(STALE_SUFFIX)


@dataclass
class DirectoryIndex:
    """The result of one scan of a directory."""

    entries: list[IndexEntry] = field(default_factory=list)
    """Excludes the files that are marked as stale."""
    entries_by_identity: defaultdict[str, list[IndexEntry]] = field(default_factory=lambda: defaultdict(list))
    entries_by_input: defaultdict[str, list[IndexEntry]] = field(default_factory=lambda: defaultdict(list))
    format_1_entries: list[IndexEntry] = field(default_factory=list)
    deleted_entries: defaultdict[str, list[IndexEntry]] = field(default_factory=lambda: defaultdict(list))
    """By input identity, the friend files that a report lists and that do not exist."""
    names: set[str] = field(default_factory=set)
    unreadable_urls: list[str] = field(default_factory=list)
    content_matches: dict[object, list[IndexEntry]] = field(default_factory=dict)
    """Caches the searches that had to compare content."""

    def add_entry(self, entry: IndexEntry) -> None:
        self.entries_by_identity[entry.input_identity].append(entry)
        self.entries_by_input[entry.input_url].append(entry)
        if not entry.is_marked_stale:
            self.entries.append(entry)
            self.names.add(entry.name)
            if entry.is_format_1:
                self.format_1_entries.append(entry)


class _IndexCache:
    """Keeps the index of `directory` current."""

    def __init__(self, directory: str) -> None:
        self._directory, self._lock = directory, threading.Lock()
        self._index: DirectoryIndex | None = None
        self._scanned_entries: dict[tuple[str, object], IndexEntry | None] = {}
        """By URL and file version, which an HTTP listing lacks. None for a file that is not a friend file."""
        self._directory_times: dict[str, int | None] = {}
        self._expiry_time = 0.0

    def get_index(self, *, rescan: bool) -> DirectoryIndex:
        with self._lock:
            if rescan or self._index is None or self._is_outdated():
                self._index = None  # a failed scan must not leave the previous index valid
                self._index = self._scan_directory(trust_reports=not rescan)
            return self._index

    def _is_outdated(self) -> bool:
        if is_remote(self._directory):
            return time.monotonic() > self._expiry_time
        return any(_get_modification_time(path) != value for path, value in self._directory_times.items())

    def _scan_directory(self, *, trust_reports: bool) -> DirectoryIndex:
        versions = self._list_remote_files() if is_remote(self._directory) else self._list_local_files()
        report_urls = (url for url in versions if url.endswith(REPORT_SUFFIX))
        reported_entries = {entry.url: entry for url in report_urls for entry in self._read_report(url)}
        if not trust_reports:
            self._scanned_entries = {key: entry for key, entry in self._scanned_entries.items() if key[1] is not None}
        index = DirectoryIndex()
        for url, version in sorted(versions.items()):
            if not _FRIEND_SUFFIX.search(url):
                continue
            entry = reported_entries.pop(url, None)
            if (url, version) not in self._scanned_entries and not (entry and trust_reports):
                try:
                    self._scanned_entries[url, version] = self._read_entry(url)
                except InputFileError:
                    index.unreadable_urls.append(url)
            if entry := self._scanned_entries.get((url, version)) or entry:
                index.add_entry(entry)
        for entry in reported_entries.values():
            index.deleted_entries[entry.input_identity].append(entry)
        return index

    def _list_local_files(self) -> dict[str, object]:
        """Return the version of each visible file. Each directory's modification time is read before its listing."""
        if not Path(self._directory).is_dir():
            raise JetsymError(f"{self._directory} is not a directory on this machine. Workers need to read it too.")
        subdirectories = glob.glob("**/", root_dir=self._directory, recursive=True)  # noqa: PTH207 (skips hidden ones)
        directories = [self._directory, *(f"{self._directory}/{name[:-1]}" for name in subdirectories)]
        self._directory_times = {path: _get_modification_time(path) for path in directories}
        versions: dict[str, object] = {}
        for directory in directories:
            with suppress(OSError), os.scandir(directory) as items:
                for item in items:
                    with suppress(OSError):  # a running command renames files
                        if not item.name.startswith(".") and item.is_file():
                            status = item.stat()
                            versions[item.path] = status.st_size, status.st_ctime_ns
        return versions

    def _list_remote_files(self) -> dict[str, object]:
        start_time = time.monotonic()
        with convert_read_errors(self._directory):
            filesystem, root = open_filesystem(self._directory)
            filesystem.invalidate_cache()
            details = filesystem.find(root, detail=True)
        self._expiry_time = start_time + _REMOTE_REUSE_FACTOR * (time.monotonic() - start_time)
        versions: dict[str, object] = {}
        for path, values in details.items():
            if "/." not in (relative_path := path.removeprefix(root.rstrip("/"))):
                has_time = any(values.get(key) for key in _REMOTE_TIME_KEYS)
                versions[self._directory + relative_path] = repr(values) if has_time else None
        return versions

    def _read_report(self, url: str) -> Iterator[IndexEntry]:
        """Yield the friend files whose input identity the report at `url` records, and none if it is damaged."""
        directory, name = posixpath.split(url.removesuffix(REPORT_SUFFIX))
        storage = open_storage(directory)
        report = parse_report(storage.read_bytes(name + REPORT_SUFFIX))
        for input_url, (output, identity) in report.get_assignments().items() if report else ():
            if identity:
                yield IndexEntry(storage.get_url(output), self._directory, name, input_url, identity)

    def _read_entry(self, url: str) -> IndexEntry | None:
        if (provenance := Provenance.parse(call_with_retries(url, lambda: _read_record(url)))) is None:
            return None
        return IndexEntry(
            url=url,
            directory=self._directory,
            name=provenance.name or _parse_output_name(url, provenance.input.url),
            input_url=provenance.input.url,
            input_identity=provenance.input.identity,
            entry_count=provenance.counts.get("entries"),
            is_format_1=provenance.format == 1,
        )


_caches: dict[str, _IndexCache] = {}


def get_index(directory: str, *, rescan: bool = False) -> DirectoryIndex:
    """Return the index of `directory`. `rescan` lists it again, and prefers each file's record to the reports."""
    return _caches.setdefault(directory, _IndexCache(directory)).get_index(rescan=rescan)


def _get_modification_time(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).stat().st_mtime_ns
    return None


def _read_record(url: str) -> str | None:
    if url.removesuffix(STALE_SUFFIX).endswith(".parquet"):
        with closing(open_reader(url)) as reader:
            return reader.provenance
    # A reader would also parse the tree, which takes many times as long.
    with convert_read_errors(url), open_stream(url) as file, uproot.open(file, use_threads=False) as directory:
        return str(directory[PROVENANCE_KEY]) if PROVENANCE_KEY in directory else None


def _parse_output_name(url: str, input_url: str) -> str:
    """Return `<name>` of `<stem>.<name>.<format>`, for a record that lacks it. Both parts may contain dots."""
    base_name = _FRIEND_SUFFIX.sub("", posixpath.basename(url))
    match = re.fullmatch(rf"{re.escape(get_stem(input_url))}(?:-[0-9a-f]{{8}})?\.(.+)", base_name)
    return match[1] if match else base_name.rpartition(".")[2]
