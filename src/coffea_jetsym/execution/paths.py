"""Input names: their tree suffixes and stems, and the files that a glob or a directory contains."""

import glob
import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from ..errors import JetsymError
from ..ntuples.errors import convert_read_errors
from ..ntuples.formats import DATA_SUFFIXES, is_remote
from ..ntuples.formats.streams import open_filesystem

# Grid storage appends a version number, as in DAOD_PHYS.pool.root.1.
_DATA_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, DATA_SUFFIXES))})(?:\.\d+)?$", re.IGNORECASE)
# uproot's rule, except that a host such as my.root:1094 is not a file.
_TREE_SUFFIX = re.compile(r"((?:\w+://[^/]*/)?+.*\.root(?:\.\d+)?):(.*)", re.IGNORECASE)


def has_data_suffix(name: str) -> bool:
    return _DATA_SUFFIX.search(name) is not None


def get_stem(name: str) -> str:
    """Return the file name in a path or URL without its extension: `a` for `a.root` and for `a.root.1`."""
    path = PurePosixPath(unquote(urlsplit(name).path) if is_remote(name) else name)
    return (_DATA_SUFFIX.sub("", path.name) if has_data_suffix(path.name) else "") or path.stem


def split_tree_suffix(name: str) -> tuple[str, str | None]:
    """Split `file.root:Tree`, which may be one link of an fsspec chain. The name of an existing file is not split."""
    links = name.split("::")
    for index, link in reversed(list(enumerate(links))):
        if (match := _TREE_SUFFIX.fullmatch(link)) and not Path(name).exists():
            return "::".join([*links[:index], match[1], *links[index + 1 :]]), match[2]
    return name, None


def match_remote_files(url: str) -> list[str]:
    if "*" not in url.partition("?")[0]:
        return [url]
    with convert_read_errors(url):
        filesystem, pattern = open_filesystem(url)
        server = url.removesuffix(pattern)
        matches = sorted(server + match for match in filesystem.glob(pattern))
    if not matches:
        raise JetsymError(f"No file matches {url}.")
    return matches


def match_local_paths(name: str, listing: Path | None) -> list[Path]:
    """Expand the glob `name`, which is relative to the working directory or to the directory of `listing`."""
    name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    candidates = []
    for directory in [Path(), listing.parent] if listing else [Path()]:
        exact_matches = [name] if (directory / name).exists() else []
        if matches := exact_matches or sorted(glob.glob(name, root_dir=directory, recursive=True)):  # noqa: PTH207
            candidates.append([directory / match for match in matches])
    if len(candidates) == 2 and len({tuple(path.resolve() for path in paths) for paths in candidates}) == 2:
        raise JetsymError(
            f"{name}, in {listing}, exists both in that list's directory and in the working directory. "
            "Use its absolute path."
        )
    if not candidates and glob.has_magic(name):
        raise JetsymError(f"No file matches {name}.")
    return candidates[0] if candidates else [Path(name)]


def list_data_files(directory: Path) -> list[Path]:
    """Return the data files below `directory`, except hidden ones. Each linked directory is visited once."""

    def raise_listing_error(error: OSError) -> None:
        raise JetsymError(f"Cannot list {error.filename}: {error.strerror}. Name the readable inputs instead.")

    files, visited = [], set[Path]()
    for parent, directory_names, file_names in directory.walk(on_error=raise_listing_error, follow_symlinks=True):
        if (real_parent := parent.resolve()) in visited:
            directory_names.clear()
            continue
        visited.add(real_parent)
        directory_names[:] = sorted(name for name in directory_names if name[0] != "." and name != "lost+found")
        gzipped_copies = {f"{name}.gz" for name in file_names}  # as left by `gunzip --keep`
        files += [
            parent / name for name in set(file_names) - gzipped_copies if name[0] != "." and has_data_suffix(name)
        ]
    if not files:
        raise JetsymError(f"The directory {directory} contains no files that end in {', '.join(DATA_SUFFIXES)}.")
    return sorted(files, key=str)
