"""A worker's task: read one chunk of an inspected file, and apply a function to it."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from ..errors import JetsymError
from ..ntuples import Chunk, InputFileError
from ..ntuples.columns import Columns
from ..ntuples.formats import is_remote
from ..ntuples.formats.stamps import read_stamp
from .file_access import call_with_retries, compute_cached_identity, open_cached_reader
from .inspection import InputFile
from .placeholder import create_placeholder_columns


class PendingResult(NamedTuple):
    """A submitted task. `get_result` blocks, and raises the task's error."""

    is_done: Callable[[], bool]
    get_result: Callable[[], Any]


class Pool(Protocol):
    """Runs tasks, in this process or on a cluster."""

    has_workers: bool
    """Whether tasks run in other processes."""

    def map_tasks(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Callable[[], Any]]:
        """Yield, in the order of `tasks`, callables that return the result of `function` or raise its error."""

    def submit_task(self, function: Callable[[Any], Any], task: Any) -> PendingResult:
        """Run `task` ahead of the waiting tasks of `map_tasks`."""


class Task(NamedTuple):
    """The entries from `start` to `stop` of `file`."""

    file: InputFile
    start: int
    stop: int

    def __str__(self) -> str:
        return f"entries {self.start} to {self.stop} of {self.file.url}"


def run_task[Result](function: Callable[..., Result], fields: Sequence[str], task: Task) -> Result:
    """Call `function` with a chunk per collection, with the optional particle `fields`. Remote reads are retried."""
    return call_with_retries(task.file.url, partial(_run_task_once, function, fields, task))


def apply_to_columns[Result](
    function: Callable[..., Result], fields: Iterable[str], task: Task, columns: Columns
) -> Result:
    """Call `function` with the chunks of `task` in `columns`, and prefix a `JetsymError` with the file's URL.

    That error is not converted to `InputFileError`: the file is not its cause, so `skip_bad_files` must not hide it.
    """
    file, start, stop = task
    try:
        return function(
            *(
                Chunk(collection, columns, file.url, start, stop, fields, metadata=file.metadata)
                for collection in file.collections
            )
        )
    except InputFileError:
        raise
    except JetsymError as error:
        raise JetsymError(f"{file.url}: {error}") from error


def _run_task_once[Result](function: Callable[..., Result], fields: Sequence[str], task: Task) -> Result:
    file, start, stop = task
    source_file = file.template or file
    if source_file.has_layout:
        columns = open_cached_reader(source_file.url, source_file.tree, source_file.identity).get_columns(start, stop)
    else:
        columns = create_placeholder_columns()
    result = apply_to_columns(function, fields, task, columns)
    if _has_file_changed(task):
        raise InputFileError("It changed while it was being read. Run again once it is complete.", file.url)
    gc.collect(1)  # the few objects in reference cycles hold large arrays
    return result


def _has_file_changed(task: Task) -> bool:
    """Compare stamps, and recompute the identity if only the timestamps differ."""
    file = task.file
    stamp = read_stamp(file.url, file.stamp)
    if stamp.content_keys != file.stamp.content_keys:
        return True
    # The timestamps of replicas can differ on every request, so a remote file is hashed only after its last chunk.
    if stamp == file.stamp or (is_remote(file.url) and task.stop < file.entry_count):
        return False
    return compute_cached_identity(stamp) != file.identity
