"""Find HDF5's signature, which need not be at the start of a file."""

import os
from typing import IO

HDF5_SIGNATURE = b"\x89HDF"


def has_hdf5_signature(file: IO[bytes]) -> bool:
    """The signature may follow a user block, whose size is a power of two of at least 512 bytes."""
    for offset in (0, *(1 << exponent for exponent in range(9, (file.seek(0, os.SEEK_END) - 1).bit_length()))):
        file.seek(offset)
        if file.read(4) == HDF5_SIGNATURE:
            return True
    return False
