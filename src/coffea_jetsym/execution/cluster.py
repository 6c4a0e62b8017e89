"""Run tasks on dask. Results return to this process in order."""

import logging
import pickle
import secrets
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, LocalCluster

from .. import __version__
from .._utils.logging import logger
from .._utils.processes import hide_main_script
from ..errors import JetsymError
from .forking import CAN_FORK, fork_workers
from .options import ExecutionOptions
from .tasks import PendingResult, Pool

_MIN_TASKS_PER_THREAD = 2  # one running and one queued
_MAX_TASKS_PER_THREAD = 128
_MAX_RESULT_BYTES_PER_THREAD = 250_000_000
_POLL_INTERVAL_SECONDS = 2
_MAX_INLINE_FUNCTION_BYTES = 100_000
_LOCAL_CLUSTER_CONFIG = {
    "distributed.nanny.pre-spawn-environ": {},  # dask's defaults would limit this process to one thread
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.admin.tick.interval": "500ms",
}


@contextmanager
def open_cluster_pool(execution: ExecutionOptions) -> Iterator[Pool]:
    """Yield a pool on the client or scheduler in `execution`, or on a new local cluster."""
    with ExitStack() as stack:
        client = execution.client
        if execution.scheduler is not None:
            try:
                client = stack.enter_context(Client(execution.scheduler, set_as_default=False))
            except (OSError, ValueError) as error:
                raise JetsymError(f"Cannot reach a dask scheduler at {execution.scheduler}: {error}") from error
        elif client is None:
            client = stack.enter_context(_start_local_cluster(execution.workers or 1))
        yield _ClusterPool(client, execution)


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[Client]:
    """Yield a client whose scheduler runs in this process. Without `os.fork`, dask spawns the workers."""
    with (
        ExitStack() as worker_stack,  # closed last: a scheduler that outlives its workers logs their loss
        nullcontext() if CAN_FORK else hide_main_script(),
        dask.config.set(_LOCAL_CLUSTER_CONFIG),
        LocalCluster(
            n_workers=0 if CAN_FORK else worker_count,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        if CAN_FORK:
            worker_stack.enter_context(fork_workers(cluster.scheduler_address, worker_count, dask.config.config))
        with Client(cluster, set_as_default=False) as client:
            yield client


class _ClusterPool:
    """Submits tasks to a dask client, with a bounded number pending."""

    has_workers = True

    def __init__(self, client: Client, execution: ExecutionOptions) -> None:
        self._client, self._execution = client, execution
        self._thread_count, self._last_poll_time = 0, -float("inf")

    def map_tasks(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Callable[[], Any]]:
        pending: deque[tuple[Future[Any], object]] = deque()
        serialized_function, max_result_bytes = self._serialize_function(function), 0
        key_prefix = f"jetsym_{secrets.token_hex(8)}"  # dask estimates durations by prefix, so each call has its own

        def fetch_result(future: Future[Any], task: object) -> Any:
            nonlocal max_result_bytes
            result, result_bytes = self._fetch_result(future, task)
            max_result_bytes = max(max_result_bytes, result_bytes)
            return result

        for index, task in enumerate(tasks):
            pending.append((self._submit(serialized_function, task, f"{key_prefix}-{index}", priority=-index), task))
            while len(pending) >= self._get_max_pending_count(max_result_bytes):
                yield partial(fetch_result, *pending.popleft())
        while pending:
            yield partial(fetch_result, *pending.popleft())

    def submit_task(self, function: Callable[[Any], Any], task: Any) -> PendingResult:
        key = f"{function.__name__}-{secrets.token_hex(16)}"
        future = self._submit(self._serialize_function(function), task, key, priority=1)
        return PendingResult(future.done, lambda: self._fetch_result(future, task)[0])

    def _submit(self, function: object, task: object, key: str, priority: int) -> Future[Any]:
        with self._convert_connection_errors():
            arguments = function, pickle.dumps(task), __version__
            return self._client.submit(_execute_task, *arguments, key=key, priority=priority)

    def _get_max_pending_count(self, result_bytes: int) -> int:
        """Return the limit on unfetched tasks whose results have up to `result_bytes`, which is 0 if unknown.

        An adaptive cluster adds workers only while it sees over 5 s of tasks per thread. But finished results wait in
        the workers' memory, so a local cluster, which cannot grow, gets the minimum.
        """
        can_grow = self._execution.workers is None and result_bytes > 0
        count = min(_MAX_RESULT_BYTES_PER_THREAD // result_bytes, _MAX_TASKS_PER_THREAD) if can_grow else 0
        with self._convert_connection_errors():
            return max(count, _MIN_TASKS_PER_THREAD) * max(self._count_threads(), 1)

    def _serialize_function(self, function: Callable[[Any], Any]) -> object:
        """Return `function` as bytes, or as a future of bytes if it is large.

        A small function is sent with every task, because dask assigns tasks to the worker that has their dependency.
        """
        pickled_function = cloudpickle.dumps(function)
        if len(pickled_function) < _MAX_INLINE_FUNCTION_BYTES:
            return pickled_function
        with self._convert_connection_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # Unlike scattered data, a task's result can be recomputed after every worker that held it is lost.
            return self._client.submit(bytes, pickled_function, pure=False)

    def _count_threads(self) -> int:
        if time.monotonic() - self._last_poll_time > _POLL_INTERVAL_SECONDS:
            self._thread_count, self._last_poll_time = sum(self._client.nthreads().values()), time.monotonic()
        return self._thread_count

    def _fetch_result(self, future: Future[Any], task: object) -> tuple[Any, int]:
        with self._convert_connection_errors():
            error = self._wait_for_future(future)
            if error is None:
                return future.result()
        if isinstance(error, KilledWorker):
            raise JetsymError(
                f"Workers died repeatedly on {task}, possibly because they ran out of memory. "
                "Increase their memory limit, or use a smaller --chunk-size."
            ) from error
        if isinstance(error, ImportError):
            raise JetsymError(f"A worker lacks a package: {error}. Install the client's packages on it.") from error
        raise error

    def _wait_for_future(self, future: Future[Any]) -> BaseException | None:
        """Return the error of `future` once it is done. Raise if there are no workers for longer than `wait`."""
        last_worker_time, has_warned = time.monotonic(), False
        while True:
            try:
                return future.exception(timeout=_POLL_INTERVAL_SECONDS)
            except TimeoutError:
                if self._count_threads():
                    last_worker_time, has_warned = time.monotonic(), False
                    continue
            if time.monotonic() - last_worker_time > self._execution.wait:
                raise JetsymError(
                    f"The cluster has had no workers for {self._execution.wait:g} s. "
                    "Start workers, or increase the --wait timeout, and run the same command again."
                )
            if self._execution.progress and not has_warned:
                logger.warning("The cluster has no workers. Waiting up to %g s.", self._execution.wait)
                has_warned = True

    @contextmanager
    def _convert_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except JetsymError:
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise JetsymError(
                "The connection to the dask scheduler was lost. Once it is back, the same command resumes the run."
            ) from error


_load_function = lru_cache(maxsize=2)(pickle.loads)  # one of `map_tasks`, and one of `submit_task`


def _execute_task(function: bytes, task: bytes, version: str) -> tuple[Any, int]:
    """Return the result and its size in bytes."""
    if version != __version__:
        raise JetsymError(
            f"A worker has coffea_jetsym {__version__}, but the client has {version}. Install the same version on both."
        )
    result = _load_function(function)(pickle.loads(task))
    buffers: list[pickle.PickleBuffer] = []  # arrays are not copied
    size = len(cloudpickle.dumps(result, protocol=5, buffer_callback=buffers.append))
    return result, size + sum(memoryview(buffer).nbytes for buffer in buffers)
