"""Choose where tasks run: in this process, or on dask."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from ..kernels import use_threads
from .file_access import close_cached_reader
from .forking import start_fork_server
from .options import ExecutionOptions
from .tasks import PendingResult, Pool


def open_pool(execution: ExecutionOptions) -> AbstractContextManager[Pool]:
    """Return the pool that `execution` selects. dask is imported only if it is needed."""
    if execution.client is None and execution.scheduler is None and execution.workers in (None, 1):
        return _open_in_process_pool(execution.workers)
    if execution.workers:
        start_fork_server()
    from .cluster import open_cluster_pool

    return open_cluster_pool(execution)


class _InProcessPool:
    """Runs each task when its result is requested."""

    has_workers = False

    def map_tasks(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Callable[[], Any]]:
        return (partial(function, task) for task in tasks)

    def submit_task(self, function: Callable[[Any], Any], task: Any) -> PendingResult:
        return PendingResult(lambda: True, partial(function, task))


@contextmanager
def _open_in_process_pool(thread_count: int | None) -> Iterator[Pool]:
    if thread_count:
        use_threads(thread_count)
    try:
        yield _InProcessPool()
    finally:
        close_cached_reader()
        if thread_count:
            use_threads(None)
