"""Run long, independent tasks in local worker processes."""

import multiprocessing
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from itertools import islice

from ..errors import JetsymError


@contextmanager
def hide_main_script() -> Iterator[None]:
    """Keep workers spawned in the block from importing the user's script. Tasks are pickled by value instead."""
    main_globals = vars(sys.modules["__main__"])
    saved_globals: dict[str, object] = {
        name: main_globals[name] for name in ("__file__", "__spec__") if name in main_globals
    }
    main_globals.update(dict.fromkeys(saved_globals))
    try:
        yield
    finally:
        main_globals.update(saved_globals)


def map_as_completed[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], process_count: int
) -> Generator[tuple[Task, Callable[[], Result]]]:
    """Yield each task on completion, with a callable that returns its result or raises its exception.

    With `process_count` 1, the callable runs the task in this process. The next item of `tasks` is consumed only when a
    worker is idle. Closing the generator terminates the workers immediately.
    """
    if process_count == 1:
        yield from ((task, partial(function, task)) for task in tasks)
        return
    pending_tasks, running_tasks = iter(tasks), dict[Future[Result], Task]()
    other_children = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"))  # CUDA is not fork-safe
    try:
        while True:
            with hide_main_script():
                running_tasks |= {
                    pool.submit(function, task): task
                    for task in islice(pending_tasks, process_count - len(running_tasks))
                }
            if not running_tasks:
                return
            for future in wait(running_tasks, return_when=FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    raise JetsymError(
                        "A worker process died, perhaps for lack of memory. Run again with fewer workers."
                    )
                yield running_tasks.pop(future), future.result
    finally:
        if running_tasks:  # after `pool.terminate_workers`, `shutdown` would not join the workers
            for child in set(multiprocessing.active_children()) - other_children:
                child.terminate()
        pool.shutdown()
