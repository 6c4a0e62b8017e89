"""The client's share of writing: run a job, and give each finished friend file its final name."""

import re
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain

from ..errors import JetsymError
from ..execution.inspection import InputFile
from ..execution.runner import ChunkRunner
from ..execution.tasks import PendingResult
from ..ntuples import InputFileError
from .counts import Counts
from .encoding import MARKER_NAME, EncodedChunk, FriendEncoder, JoinTask, remove_stored_chunks, run_join_task
from .job import Job
from .planning import STALE_SUFFIX
from .report import Report


class FriendWriter:
    """Writes the friend files that `report` assigns, and adds each to it. The caller must hold the run's lock."""

    def __init__(self, encoder: FriendEncoder, runner: ChunkRunner, report: Report) -> None:
        self._encoder, self._storage, self._name = encoder, encoder.storage, encoder.name
        self._runner, self._report = runner, report
        self._joins: deque[tuple[JoinTask, PendingResult]] = deque()

    def run_job(self, job: Job, files: Sequence[InputFile]) -> None:
        """Compute and write the friend files of `files`."""
        with self._open_scratch_directory(is_needed=bool(files) and self._runner.pool.has_workers):
            try:
                self._runner.process_files(
                    job,
                    files,
                    self._receive_chunks,
                    fields=job.particle_fields,
                    description=self._name,
                    postprocess=self._encoder.encode_task,
                )
            except Exception as error:  # keep the files that are finished, and wait only if the cluster is working
                with suppress(JetsymError):
                    self._finish_joins(wait=isinstance(error, InputFileError))
                raise
            self._finish_joins(wait=True)

    def join_chunks(self, file: InputFile, chunks: Iterable[EncodedChunk], chunk_count: int) -> None:
        """Write the friend file of `file` in this process."""
        with self._storage.write_atomically(self._prepare_output(file)) as stream:
            counts = self._encoder.join_chunks(stream, file, chunks, chunk_count)
        self._record_file(file, counts)

    @contextmanager
    def _open_scratch_directory(self, *, is_needed: bool) -> Iterator[None]:
        """Remove the scratch directories of killed runs, and create one for the duration of the block."""
        for entry_name in self._storage.list_directory(""):
            if re.fullmatch(rf"\.{re.escape(self._name)}\.[0-9a-f]{{16}}\.scratch", entry_name):
                self._storage.remove_tree(entry_name)
        if not is_needed:
            yield
            return
        scratch_name = f".{self._name}.{secrets.token_hex(8)}.scratch"
        self._encoder = replace(self._encoder, scratch_name=scratch_name)
        try:
            self._storage.make_directory(scratch_name)
            with self._storage.write_atomically(f"{scratch_name}/{MARKER_NAME}"):
                pass
            yield
        finally:
            self._joins.clear()  # cancels them
            for _ in range(2):  # after an error, a running task may add a file during the first removal
                self._storage.remove_tree(scratch_name)

    def _receive_chunks(self, file: InputFile, results: Iterator[EncodedChunk]) -> None:
        """Have a worker join the chunks of `file` if workers stored all of them. Otherwise, join them here."""
        stored_chunks: list[EncodedChunk] = []

        def receive_chunks() -> Iterator[EncodedChunk]:
            for chunk in results:
                self._finish_joins(wait=False)
                if chunk.stored_name is not None:
                    stored_chunks.append(chunk)
                yield chunk

        chunks = receive_chunks()
        for chunk in chunks:
            if chunk.format_index is None:
                self._write_whole_file(file, chunk)
                return
            if chunk.stored_name is None:
                self.join_chunks(file, chain([*stored_chunks, chunk], chunks), len(file.chunk_offsets) - 1)
                remove_stored_chunks(self._storage, stored_chunks)
                return
        task = JoinTask(self._encoder, file, stored_chunks, f"{stored_chunks[0].stored_name}.joined")
        self._joins.append((task, self._runner.pool.submit_task(run_join_task, task)))

    def _finish_joins(self, *, wait: bool) -> None:
        while self._joins and (wait or self._joins[0][1].is_done()):
            task, result = self._joins.popleft()
            # The chunks may be gone even if the task returned False: an earlier execution of it has removed them.
            if result.get_result() or self._storage.read_stamp(task.joined_name):
                self._storage.rename_file(task.joined_name, self._prepare_output(task.file))
                self._record_file(task.file, task.sum_counts())
            else:
                self.join_chunks(task.file, task.chunks, len(task.chunks))
                remove_stored_chunks(self._storage, task.chunks)

    def _write_whole_file(self, file: InputFile, chunk: EncodedChunk) -> None:
        if chunk.stored_name is not None:
            self._storage.rename_file(chunk.stored_name, self._prepare_output(file))
        elif chunk.data is not None:
            with self._storage.write_atomically(self._prepare_output(file)) as stream:
                stream.write(chunk.data.data)
        self._record_file(file, chunk.counts)

    def _prepare_output(self, file: InputFile) -> str:
        """Create the directory of the friend file of `file`, and return that file's name."""
        output = self._report.assignments[file.url].output
        if "/" in output:
            self._storage.make_directory(output.rpartition("/")[0])
        return output

    def _record_file(self, file: InputFile, counts: Counts) -> None:
        output = self._report.assignments[file.url].output
        self._storage.remove_file(output + STALE_SUFFIX)
        self._report.add_file(file.url, counts, "written", self._storage.read_stamp(output))
