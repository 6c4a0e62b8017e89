"""The decorators that compile kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numpy.typing import NDArray

from .cache import BestEffortCache

Array = NDArray[Any]

_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that Python calls. It releases the GIL, and is cached on disk if a directory is writable."""
    # numba does not invalidate its cache when an imported file changes, so the name includes a hash of all of them.
    function.__qualname__ += f"_{_SOURCE_HASH.hexdigest()[:8]}"
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable, as on many batch workers
        kernel._cache = BestEffortCache(function)
    return kernel


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. Reference counting is disabled, so it cannot allocate arrays."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)
