"""Apply a function to every chunk of many files. Every command that reads ntuples uses this loop."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self

from .._utils.progress import show_progress
from ..errors import JetsymError
from ..ntuples import Chunk, InputFileError, ReadOptions
from .inputs import Input, find_inputs, make_steps_error
from .inspection import InputFile, assign_templates, inspect_file
from .options import ExecutionOptions
from .pools import open_pool
from .tasks import Task, run_task

_MIN_PROGRESS_FILE_COUNT = 10


class ChunkRunner:
    """A context manager that owns the worker pool of a run and records the skipped files.

    ```py
    with ChunkRunner(ExecutionOptions(workers=4)) as runner:
        files = runner.inspect_files("data/*.root", ReadOptions(jets="FatJet"))
        runner.process_files(len, files, lambda file, jet_counts: print(file.url, sum(jet_counts)))
    ```
    """

    def __init__(self, execution: ExecutionOptions | None = None) -> None:
        self.execution = execution or ExecutionOptions()
        self.skip_reasons: dict[str, str] = {}
        """The reason for skipping an input, by URL."""
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.pool = self._stack.enter_context(open_pool(self.execution))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def inspect_files(self, inputs: Any, read_options: ReadOptions) -> list[InputFile]:
        """Expand and inspect `inputs`, which may have any form that `find_inputs` accepts. Raise if none is usable."""
        resolved_inputs = find_inputs(inputs, read_options.tree)
        files = self.inspect_inputs(resolved_inputs, read_options)
        self.require_usable_input(resolved_inputs, files)
        return files

    def inspect_inputs(self, inputs: Sequence[Input], *collection_options: ReadOptions) -> list[InputFile]:
        """Open every input, so that most errors are raised before any computation. Outputs of jetsym are omitted.

        `inputs` is the result of `find_inputs` with the `tree` of `collection_options`, one for each collection.
        """
        files, collection_options = [], tuple(read_options.but(tree=None) for read_options in collection_options)
        result_getters = self.pool.map_tasks(
            partial(inspect_file, collection_options, self.execution.chunk_size), inputs
        )
        is_progress_shown = self.execution.progress and len(inputs) >= _MIN_PROGRESS_FILE_COUNT
        with show_progress("Opening", len(inputs), unit="files", enabled=is_progress_shown) as advance:
            for input_spec, get_result in zip(inputs, result_getters, strict=True):
                with self._skip_on_input_error(input_spec):
                    if file := get_result():
                        if input_spec.entry_stop not in (None, file.entry_count):
                            raise make_steps_error(
                                f"{file.url} has {file.entry_count} entries, "
                                f"but its steps end at {input_spec.entry_stop}."
                            )
                        files.append(file)
                advance()
        return assign_templates(files)

    def require_usable_input(self, inputs: Sequence[Input], files: Sequence[InputFile]) -> None:
        """Raise if every one of `inputs` was skipped or is an output of jetsym."""
        self.raise_if_all_skipped(files or [input_spec for input_spec in inputs if input_spec.url in self.skip_reasons])
        if not files:
            raise JetsymError(f"{inputs[0].url}: This is an output of jetsym. Pass the ntuple that it was made from.")

    def process_files[Result](
        self,
        function: Callable[[Chunk], Result],
        files: Sequence[InputFile],
        consume: Callable[[InputFile, Iterator[Any]], object],
        *,
        fields: Iterable[str] = (),
        description: str = "Reading",
        is_finished: Callable[[], bool] = lambda: False,
        postprocess: Callable[[Task, Result], Any] | None = None,
    ) -> None:
        """Apply `function` to every chunk, and call `consume` with each file and its chunks' results, in order.

        If a file is skipped, its iterator raises inside `consume`, which must then discard that file's results.
        `fields` are the optional particle fields that `function` uses. The loop stops once `is_finished()` is true.
        `postprocess` runs on the worker, and its value replaces the result.
        """
        task_function = partial(run_task, function, tuple(fields))
        if postprocess is not None:
            task_function = partial(_run_and_postprocess, task_function, postprocess)
        with closing(self._map_chunks(task_function, files, description)) as results_by_file:
            for file, results in results_by_file:
                with self._skip_on_input_error(file):
                    consume(file, results)
                if is_finished():
                    break

    @contextmanager
    def _skip_on_input_error(self, file: InputFile | Input) -> Iterator[None]:
        """With `skip_bad_files`, suppress an `InputFileError` in the block and record `file` as skipped."""
        try:
            yield
        except InputFileError as error:
            if error.is_missing and Path(file.url).exists():
                raise JetsymError(
                    f"{file.url} exists on this machine, but a worker cannot see it. "
                    "Put the inputs on a shared file system, or name them by root:// or https:// URLs."
                ) from error
            if not self.execution.skip_bad_files:
                raise
            self.skip_reasons[file.url] = str(error).removeprefix(f"{file.url}: ")

    def raise_if_all_skipped(self, files: Sequence[InputFile | Input]) -> None:
        if files and all(file.url in self.skip_reasons for file in files):
            raise JetsymError(f"No input could be used. {files[0].url}: {self.skip_reasons[files[0].url]}")

    def _map_chunks[Result](
        self, task_function: Callable[[Task], Result], files: Sequence[InputFile], description: str
    ) -> Generator[tuple[InputFile, Iterator[Result]]]:
        result_getters = self.pool.map_tasks(
            task_function, (Task(file, *entry_range) for file in files for entry_range in pairwise(file.chunk_offsets))
        )
        entry_count = sum(file.entry_count for file in files)
        with show_progress(
            description, entry_count, unit="entries", enabled=self.execution.progress and entry_count > 0
        ) as advance:

            def iterate_result_getters(file: InputFile) -> Iterator[Callable[[], Result]]:
                entry_ranges = list(pairwise(file.chunk_offsets))
                for (start, stop), get_result in zip(
                    entry_ranges, islice(result_getters, len(entry_ranges)), strict=True
                ):
                    yield get_result
                    advance(stop - start)

            for file in files:
                remaining_getters = iterate_result_getters(file)
                yield file, (get_result() for get_result in remaining_getters)
                for _ in remaining_getters:  # discard the results of a skipped file
                    pass


def _run_and_postprocess(run: Callable[[Task], Any], postprocess: Callable[[Task, Any], Any], task: Task) -> Any:
    return postprocess(task, run(task))
