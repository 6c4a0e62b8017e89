"""Distribute blocks of jets over threads. The kernels themselves are serial."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np

from .jit import Array, jit

# Small enough for a block's buffers to fit in the CPU cache, and large enough to amortise the call overhead.
_PARTICLES_PER_BLOCK = 50_000
_thread_count_override: int | None = None
_extension_lock = threading.Lock()


def use_threads(count: int | None) -> None:
    """Set the number of threads that the kernels of this process use. None restores the default."""
    global _thread_count_override
    _thread_count_override = count


def is_worker() -> bool:
    """Return whether this is an executor's process or thread, which has one core to itself."""
    return multiprocessing.parent_process() is not None or threading.current_thread() is not threading.main_thread()


def get_thread_count() -> int:
    """Return the `use_threads` value if set, 1 in a worker process or thread, and otherwise the allowed core count."""
    if _thread_count_override is not None:
        return _thread_count_override
    if is_worker():
        return 1
    core_count, omp_threads = numba.config.NUMBA_NUM_THREADS, os.environ.get("OMP_NUM_THREADS", "")
    return min(core_count, int(omp_threads) or core_count) if omp_threads.isdigit() else core_count


@jit
def _load_numba_extensions() -> None:
    """Do nothing: the first call of any kernel makes numba import its extensions."""


def map_blocks[Result](function: Callable[[int, int], Result], offsets: Array) -> list[Result]:
    """Return `function(start, stop)` for consecutive blocks of jets that cover all of `offsets`."""
    # numba imports its extensions without a lock, so a second thread could see partially imported modules.
    with _extension_lock:
        _load_numba_extensions()
    boundaries = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], _PARTICLES_PER_BLOCK)[1:])
    blocks = list(pairwise(sorted({0, *boundaries.tolist(), len(offsets) - 1})))
    worker_count = min(get_thread_count(), len(blocks))
    if worker_count <= 1:
        return [function(*block) for block in blocks]
    with ThreadPoolExecutor(worker_count) as pool:
        return list(pool.map(lambda block: function(*block), blocks))
