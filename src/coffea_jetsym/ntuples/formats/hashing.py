"""Hashes of a stream's bytes."""

import os
from typing import IO

import xxhash

from .streams import BLOCK_SIZE

_READ_SIZE = 1 << 22


def hash_stream(file: IO[bytes]) -> bytes:
    """Return a hash of every byte of `file`."""
    digest = xxhash.xxh3_128()
    file.seek(0)
    while block := file.read(_READ_SIZE):
        digest.update(block)
    return digest.digest()


def hash_stream_ends(file: IO[bytes]) -> bytes:
    """Return a hash of the size, the first block and the last block of `file`."""
    size = file.seek(0, os.SEEK_END)
    digest = xxhash.xxh3_128(size.to_bytes(8))
    for offset in (0, max(size - BLOCK_SIZE, 0)):
        file.seek(offset)
        digest.update(file.read(BLOCK_SIZE))
    return digest.digest()
