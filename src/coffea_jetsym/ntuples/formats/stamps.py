"""A cheap test of whether a file may have changed, for use after every chunk."""

from pathlib import Path
from typing import NamedTuple

from ..errors import convert_read_errors
from . import find_linked_files
from .hashing import hash_stream_ends
from .streams import is_remote, open_stream


class Stamp(NamedTuple):
    """The state of a file and of the files that it links to. Equal stamps imply equal content."""

    urls: tuple[str, ...]
    content_keys: tuple[object, ...]
    """Sizes or partial hashes. They differ only if the content does."""
    timestamps: tuple[object, ...]
    """They also differ for a touched file, and between replicas."""


def read_stamp(url: str, previous: Stamp | None = None) -> Stamp:
    """Return the current stamp of `url`. With `previous`, the file is not searched for links again."""
    urls = previous.urls if previous else (url, *find_linked_files(url))
    with convert_read_errors(url):
        content_keys, timestamps = zip(*map(_read_file_state, urls), strict=True)
    return Stamp(urls, content_keys, timestamps)


def _read_file_state(url: str) -> tuple[object, object]:
    if not is_remote(url):
        status = Path(url).stat()
        return status.st_size, (status.st_mtime_ns, status.st_ctime_ns)
    with open_stream(url) as file:
        details = getattr(file, "details", {})
        return hash_stream_ends(file), tuple(details.get(key) for key in ("ETag", "Last-Modified", "mtime"))
