"""ROOT files: TTree and RNTuple."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

import awkward as ak
import uproot

from ...errors import JetsymError, make_unknown_name_error
from ..columns import get_leaf_paths
from .hashing import hash_stream, hash_stream_ends
from .reader import PROVENANCE_KEY, FileReader, index_by_canonical_name
from .streams import get_storage_options, is_remote

_TREE_CLASS_NAMES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_DEFAULT_TREE_NAMES = ("Events", "Delphes", "jets", "tree")


def _check_not_truncated(file: IO[bytes], header: uproot.ReadOnlyFile) -> None:
    if (size := file.seek(0, os.SEEK_END)) < header.fEND:
        raise JetsymError(f"It is truncated: {size:,} of its {header.fEND:,} bytes are there.")


class RootReader(FileReader):
    @staticmethod
    def hash_content(file: IO[bytes]) -> bytes:
        """Hash the records that ROOT rewrites on every update: the header, the keys and the free segments.

        A file is hashed in full if it has no UUID (ROOT's reproducible mode), or is uncompressed and so can be
        edited without ROOT.
        """
        with uproot.ReadOnlyFile(file, array_cache=None, use_threads=False) as header:
            _check_not_truncated(file, header)
            if not any(header.fUUID[-16:]) or header.compression is None:
                return hash_stream(file)
            directory = header.root_directory
            records = [hash_stream_ends(file)]
            for offset, size in ((directory.fSeekKeys, directory.fNbytesKeys), (header.fSeekFree, header.fNbytesFree)):
                file.seek(offset)
                records.append(file.read(size))
        return b"".join(records)

    def _open_file(self, file: IO[bytes], tree: str | None) -> None:
        # A remote file is reopened by URL, so that uproot can request many baskets at once.
        target = {self.url: None} if is_remote(self.url) else file
        options = get_storage_options(self.url)
        directory = self._resources.enter_context(uproot.open(target, array_cache=None, use_threads=False, **options))
        _check_not_truncated(file, directory.file)
        class_names = directory.classnames(cycle=False)
        if class_names.get(PROVENANCE_KEY) == "TObjString":
            self.provenance = str(directory[PROVENANCE_KEY])
        self.tree = _select_tree(
            [name for name, class_name in class_names.items() if class_name in _TREE_CLASS_NAMES], tree
        )
        if self.tree not in directory:
            raise make_unknown_name_error("tree", self.tree, directory.keys(filter_classname=_TREE_CLASS_NAMES))
        self._tree = directory[self.tree]
        self.entry_count = self._tree.num_entries
        self._is_ttree = isinstance(self._tree, uproot.TTree)
        self.kind = "ROOT TTree" if self._is_ttree else "ROOT RNTuple"
        if self._is_ttree:
            columns = index_by_canonical_name(
                ("/".join((path, *member_path)), (branch, member_path))
                for path, branch in self._tree.iteritems()
                if not branch.branches
                for member_path in ((), *_list_vector_members(branch))
            )
            self.names = self._branches = {name: branch for name, (branch, _) in columns.items()}
            self._paths = {name: member_path for name, (_, member_path) in columns.items()}
        else:
            form = self._tree.to_akform()[0]
            self.names = self._paths = get_leaf_paths(form)
        self._cached_blocks: dict[str, tuple[int, ak.Array]] = {}
        self._cached_vectors: tuple[tuple[int, int, int], ak.Array] | None = None

    def get_title(self, name: str) -> str:
        return str(self._branches[name].title) if self._is_ttree and name in self._branches else ""

    def estimate_value_count(self, name: str) -> int:
        if self._is_ttree:
            return int(self._branches[name].member("fTotBytes")) // 4
        clusters = self.get_split_boundaries([name])
        sample_size = min(self.entry_count, clusters[1] if len(clusters) > 1 else 0)
        return (
            int(ak.count(self._decode_column(name, 0, sample_size), axis=None))
            * self.entry_count
            // max(sample_size, 1)
        )

    def get_split_boundaries(self, names: Iterable[str]) -> Sequence[int]:
        if not self._is_ttree:
            return sorted({0, self.entry_count, *(cluster.num_first_entry for cluster in self._tree.cluster_summaries)})
        return sorted(
            {0, self.entry_count} | set.intersection(*(set(self._branches[name].entry_offsets) for name in names))
        )

    def _read_column(self, name: str, start: int, stop: int) -> Any:
        """Read a range of entries. Baskets are decoded whole, so one that extends past `stop` is cached."""
        block_start, block = self._cached_blocks.pop(name, (0, None))
        if block is None or not block_start <= start <= stop <= block_start + len(block):
            del block
            boundaries = self.get_split_boundaries([name])
            block_start, block_stop = (
                (boundaries[bisect_right(boundaries, start) - 1], boundaries[bisect_left(boundaries, stop)])
                if stop > start
                else (start, stop)
            )
            block = self._decode_column(name, block_start, block_stop)
        if block_start + len(block) > stop:
            self._cached_blocks[name] = block_start, block
        return block[start - block_start : stop - block_start]

    def _decode_column(self, name: str, start: int, stop: int) -> ak.Array:
        path = self._paths[name]
        if not self._is_ttree:
            return self._tree.arrays([".".join(path)], entry_start=start, entry_stop=stop)[path]
        branch = self._branches[name]
        if not path:
            return _decode_branch(branch, start, stop)
        if start == stop:  # uproot names the members of an empty array differently
            return ak.Array(branch.interpretation.awkward_form(branch.file).length_zero_array())[path]
        if self._cached_vectors is None or self._cached_vectors[0] != (id(branch), start, stop):
            self._cached_vectors = (id(branch), start, stop), _decode_branch(branch, start, stop)
        return self._cached_vectors[1][path]


def _list_vector_members(branch: uproot.TBranch) -> list[tuple[str, ...]]:
    """Return the paths of the members, such as `fP.fX`, of an unsplit branch of `TLorentzVector` or a similar class."""
    if "Vector" in (branch.member("fClassName", none_if_missing=True) or ""):
        with suppress(Exception):  # uproot raises many types for a class that it cannot read
            return list(filter(None, get_leaf_paths(branch.interpretation.awkward_form(branch.file)).values()))
    return []


def _decode_branch(branch: uproot.TBranch, start: int, stop: int) -> ak.Array:
    if branch.num_entries < stop:
        raise JetsymError(f"The branch {branch.name} has {branch.num_entries} entries, fewer than its tree.")
    try:
        return branch.array(entry_start=start, entry_stop=stop)
    except OSError, MemoryError, ImportError:
        raise
    except Exception as error:
        for basket_index, _ in branch.entries_to_ranges_or_baskets(start, stop):
            branch.basket(basket_index)  # raises if the data is damaged, as opposed to its type unsupported
        raise JetsymError(
            f"uproot cannot interpret the branch {branch.name} as its type, {branch.typename}. Use another branch."
        ) from error


def _select_tree(tree_names: list[str], requested_tree: str | None) -> str:
    if requested_tree is not None:
        path = "/".join(filter(None, requested_tree.split("/")))
        if path.partition(";")[0] not in tree_names:  # uproot accepts a cycle number, as in "Events;1"
            raise make_unknown_name_error("tree", requested_tree, tree_names)
        return path
    candidates = (
        tree_names
        if len(tree_names) == 1
        else [name for name in tree_names if name.rsplit("/", 1)[-1] in _DEFAULT_TREE_NAMES]
    )
    if len(candidates) != 1:
        raise JetsymError(
            f"Choose a tree with --tree (tree=). Available: {', '.join(tree_names)}."
            if tree_names
            else "It has no tree."
        )
    return candidates[0]
