"""Open a path or URL as a binary stream, with a timeout on every remote request."""

from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.core import split_protocol

from ...errors import JetsymError
from ..errors import is_timeout

BLOCK_SIZE = 1 << 16
TIMEOUT_SECONDS = 30
"""How long an HTTP server may send nothing. xrootd can only limit a whole request, which gets twice as long."""
_XROOTD_PROTOCOLS = ("root", "roots")


def is_remote(url: str) -> bool:
    return "://" in url


def get_storage_options(url: str) -> dict[str, dict[str, Any]]:
    """Return fsspec's options for each protocol in `url`: the timeouts, unless fsspec's configuration sets them."""
    options: dict[str, dict[str, Any]] = {}
    for protocol, _ in map(split_protocol, url.split("::")):
        configured = fsspec.config.conf.get(protocol, {})
        if protocol in ("http", "https"):
            import aiohttp

            timeout = aiohttp.ClientTimeout(total=None, sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
            options[protocol] = {
                "client_kwargs": {"timeout": timeout} | configured.get("client_kwargs", {}),
                # Not timeouts: runs retry those, and fsspec's retries would multiply the delay.
                "retry_exceptions": (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError),
            }
        elif protocol in _XROOTD_PROTOCOLS:
            options[protocol] = {"timeout": configured.get("timeout", 2 * TIMEOUT_SECONDS)}
    return options


def open_filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return the file system of a remote `url`, and the path within it."""
    try:
        return fsspec.url_to_fs(url, **get_storage_options(url))
    except (ImportError, ValueError) as error:
        remedy = " Run: pip install fsspec-xrootd xrootd" if url.startswith("root") else ""
        raise JetsymError(f"This kind of URL cannot be opened: {str(error).rstrip('.')}.{remedy}") from error


def open_stream(url: str) -> IO[bytes]:
    if not is_remote(url):
        return Path(url).open("rb")
    filesystem, path = open_filesystem(url)
    if url.startswith(_XROOTD_PROTOCOLS):
        _check_xrootd_responds(filesystem, path)
    return filesystem.open(path, "rb", block_size=BLOCK_SIZE)


def _check_xrootd_responds(filesystem: fsspec.AbstractFileSystem, path: str) -> None:
    """After a failed open, fsspec-xrootd asks the server for replicas with no timeout, so detect a stall first."""
    try:
        filesystem.info(path)
    except OSError as error:
        if is_timeout(error):
            raise
