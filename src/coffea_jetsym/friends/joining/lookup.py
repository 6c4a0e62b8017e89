"""Find and open the friend files of an input."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from ..._utils.files import validate_path
from ...errors import JetsymError
from ...execution.file_access import call_with_retries, compute_cached_identity, open_cached_reader
from ...execution.paths import get_stem
from ...ntuples.columns import Columns
from ...ntuples.formats import is_remote
from ...ntuples.formats.stamps import read_stamp
from .friend_file import FriendFile, hide_os_errors
from .index import DirectoryIndex, IndexEntry, get_index
from .source import EventSource, normalize_tree

_FORMAT_1_BLOCK_SIZE = 1 << 16
_REMEDY = "Run the command that writes the friend files again"


@dataclass(frozen=True)
class FriendQuery:
    """The arguments of `attach_friends` that select friend files."""

    directories: tuple[str, ...]
    names: tuple[str, ...]
    """Empty to select every output."""

    @classmethod
    def from_arguments(cls, directories: Any, name: Any) -> Self:
        paths = [validate_path("directories", path) for path in _convert_to_tuple(directories)]
        names = () if name is None else _convert_to_tuple(name)
        if not paths or not all(paths):
            raise JetsymError(f"directories={directories!r} must name at least one output directory or URL.")
        if name is not None and not (names and all(isinstance(item, str) for item in names)):
            raise JetsymError(f"name={name!r} must be the name of an output, such as 'features', or a list of them.")
        urls = (path.rstrip("/") if is_remote(path) else os.path.realpath(path) for path in paths)
        return cls(tuple(dict.fromkeys(urls)), names)

    def selects_entry(self, entry: IndexEntry) -> bool:
        return not self.names or entry.name in self.names


def open_friends(query: FriendQuery, source: EventSource, events: Columns | None = None) -> list[FriendFile]:
    """Open the friend files of `source`. `events` identifies an input whose URL is unknown.

    Raises:
        InputFileError: If the input cannot be read.
        JetsymError: If a friend file is missing, stale or damaged.
    """
    url = source.url
    identity = url and call_with_retries(url, lambda: compute_cached_identity(read_stamp(url)))
    search = _Search(query, source, identity, events)
    with hide_os_errors():
        try:
            return search.open_friends(rescan=False)
        except JetsymError:  # a report or a cached listing may be outdated
            return search.open_friends(rescan=True)


@dataclass(frozen=True)
class _Search:
    query: FriendQuery
    source: EventSource
    identity: str | None
    events: Columns | None

    def open_friends(self, *, rescan: bool) -> list[FriendFile]:
        indexes = [get_index(directory, rescan=rescan) for directory in self.query.directories]
        friends: dict[IndexEntry, FriendFile] = {}
        for index in indexes:
            directory_friends: dict[IndexEntry, FriendFile] = {}
            for entry in self._find_entries(index):
                friend = self._open_entry(entry)
                if self._has_same_tree(friend) and not _is_replica(entry, friend, directory_friends):
                    directory_friends[entry] = friend
            self._check_not_stale(index, {entry.name for entry in directory_friends})
            friends |= directory_friends
        self._check_not_missing(indexes, {entry.name for entry in friends})
        return list(friends.values())

    def _find_entries(self, index: DirectoryIndex) -> list[IndexEntry]:
        url = self.source.url
        if url is None or self.identity is None:
            return self._match_content(index.entries, self.source, lambda: self.events)
        entries = self._select_entries(index, self.identity)
        if not index.format_1_entries:
            return entries
        # A format 1 identity includes the modification time, so it does not identify a copy of the input.
        key = (self.identity, url, self.source.tree, self.query.names)
        if key not in index.content_matches:
            matches = [] if is_remote(url) else self._select_entries(index, _compute_format_1_identity(url))
            names = {entry.name for entry in (*entries, *matches)}
            candidates = [entry for entry in index.format_1_entries if entry.name not in names]
            whole_file = self.source._replace(start=0, stop=self.source.entry_count)

            def open_columns() -> Columns:
                return open_cached_reader(url, whole_file.tree, key[0]).get_columns(0, whole_file.stop)

            index.content_matches[key] = matches + self._match_content(candidates, whole_file, open_columns)
        return entries + index.content_matches[key]

    def _select_entries(self, index: DirectoryIndex, identity: str) -> list[IndexEntry]:
        entries = index.entries_by_identity.get(identity, [])
        return [entry for entry in entries if self.query.selects_entry(entry) and not entry.is_marked_stale]

    def _match_content(
        self, entries: Sequence[IndexEntry], source: EventSource, open_columns: Callable[[], Columns | None]
    ) -> list[IndexEntry]:
        """For each output, return the `entries` with the jets of `source` whose input has the most similar URL."""
        stem = source.url and get_stem(source.url)

        def get_rank(entry: IndexEntry) -> tuple[str, bool, bool]:
            return entry.name, entry.input_url != source.url, get_stem(entry.input_url) != stem

        def has_same_jets(entry: IndexEntry, columns: Columns) -> bool:
            friend = FriendFile(entry.url, source)
            return friend.entry_count == source.entry_count and friend.has_same_jets(columns)

        candidates = [
            entry
            for entry in entries
            if self.query.selects_entry(entry) and entry.entry_count in (None, source.entry_count)
        ]
        if not candidates or (columns := open_columns()) is None:
            return []
        matches: list[IndexEntry] = []
        for (name, *_), group in groupby(sorted(candidates, key=get_rank), get_rank):
            if not matches or matches[-1].name != name:
                matches += [entry for entry in group if has_same_jets(entry, columns)]
        return matches

    def _open_entry(self, entry: IndexEntry) -> FriendFile:
        friend = FriendFile(entry.url, self.source)
        if friend.provenance.input.identity != entry.input_identity:
            raise JetsymError(f"{entry.url} was replaced while it was being joined. Wait until its command has ended.")
        if self._has_same_tree(friend) and friend.entry_count != self.source.entry_count:
            raise JetsymError(
                f"{entry.url} has {friend.entry_count} entries, but {self.source.label} has {self.source.entry_count}. "
                f"{_REMEDY}, with --overwrite."
            )
        return friend

    def _has_same_tree(self, friend: FriendFile) -> bool:
        tree = friend.provenance.settings.get("tree")
        return tree is None or self.source.tree in (None, normalize_tree(tree))

    def _check_not_stale(self, index: DirectoryIndex, found_names: set[str]) -> None:
        for entry in (
            *index.entries_by_input.get(self.source.url or "", []),
            *index.entries_by_identity.get(self.identity or "", []),
        ):
            is_stale = entry.is_marked_stale or entry.input_identity != self.identity
            if is_stale and self.query.selects_entry(entry) and entry.name not in found_names:
                raise JetsymError(
                    f"{entry.url} is stale: its input {self.source.label} or its settings have changed since it was "
                    f"written. {_REMEDY}, or select other outputs with name=."
                )

    def _check_not_missing(self, indexes: Sequence[DirectoryIndex], found_names: set[str]) -> None:
        expected_names = self.query.names or {
            entry.name
            for index in indexes
            for entry in index.deleted_entries.get(self.identity or "", [])
            if entry.name in index.names  # otherwise the whole output was removed
        }
        missing_names = sorted(set(expected_names) - found_names)
        if found_names and not missing_names:
            return
        available_names = sorted({name for index in indexes for name in index.names})
        unreadable_urls = [url for index in indexes for url in index.unreadable_urls]
        raise JetsymError(
            f"There is no friend file{f' with name={missing_names[0]!r}' if missing_names else ''} for "
            f"{self.source.label}{f' (tree {self.source.tree})' if self.source.tree else ''} in "
            f"{', '.join(self.query.directories)}. The outputs there are: {', '.join(available_names) or 'none'}. "
            + (f"{unreadable_urls[0]} cannot be read. " if unreadable_urls else "")
            + f"The input may have been skipped, or changed since. {_REMEDY}."
        )


def _is_replica(entry: IndexEntry, friend: FriendFile, others: dict[IndexEntry, FriendFile]) -> bool:
    """Whether one of `others` has the same values. A run writes a friend file for each copy of an input."""
    return any(
        (other_entry.name, other_entry.input_identity, other.provenance.settings)
        == (entry.name, entry.input_identity, friend.provenance.settings)
        for other_entry, other in others.items()
    )


def _compute_format_1_identity(path: str) -> str:
    """Return the identity that a format 1 record holds: a hash of the file's ends, size and modification time."""
    status = Path(path).stat()
    with Path(path).open("rb") as file:
        content = file.read(_FORMAT_1_BLOCK_SIZE)
        file.seek(max(status.st_size - _FORMAT_1_BLOCK_SIZE, 0))
        content += file.read(_FORMAT_1_BLOCK_SIZE)
    return hashlib.sha256(content + repr((status.st_size, [status.st_mtime_ns])).encode()).hexdigest()[:32]


def _convert_to_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)
