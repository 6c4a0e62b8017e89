"""`JetProcessor`, which writes friend files under the user's coffea `Runner`."""

import os
import secrets
from collections.abc import Container, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import awkward as ak
from coffea.processor import ProcessorABC

from ..errors import JetsymError
from ..execution.file_access import close_cached_reader
from ..execution.inputs import Input, find_inputs
from ..execution.inspection import InputFile, inspect_file
from ..execution.options import ExecutionOptions
from ..execution.runner import ChunkRunner
from ..execution.tasks import Task, apply_to_columns, run_task
from ..ntuples import Branches, InputFileError, ReadOptions
from ..ntuples.columns import Columns
from ..ntuples.events import get_event_columns, touch_columns
from ..ntuples.formats.stamps import Stamp, read_stamp
from ..ntuples.layouts import choose_collection
from .encoding import EncodedChunk
from .job import ChunkResult, Job, StringOrStrings
from .outputs import Outputs
from .runner_call import RunnerCall, find_runner_call
from .taggers import TaggerArgument
from .writing import FriendWriter

_CHUNK_METADATA_KEYS = ("filename", "dataset", "treename", "entrystart", "entrystop")
_CHANGED_REASON = "It was modified after the Runner read it. Run again once it is fully written."


class _StoredChunk(NamedTuple):
    """The temporary file that holds a chunk's encoded rows until every chunk of its input is computed."""

    start: int
    stop: int
    encoded: EncodedChunk
    identity: str
    """The input's identity before the chunk was read."""


class JetProcessor(ProcessorABC):
    """A coffea processor that computes features and scores. The `Runner` then returns the report.

    It writes the same friend files as `jetsym.run`. Workers write each chunk's rows to a hidden directory under
    `output`, and the client concatenates them at the end, so `output` must be a shared disk or a URL. `jetsym.run`
    has no such requirement, and can resume.

    Args:
        features: `Features` or their names, or a `Tagger`. By default, the JRMs.
        output: The directory for `<stem>.<name>.<format>` and `<name>.report.json`.
        tagger: A tagger or its directory, whose scores are written in addition to `features`, as `score_<class>`.
            A dict gives several by name, and each writes `<name>_<class>`.
        jets: One or several jet collections. By default, those that the taggers were trained on, or the only one, or
            FatJet.
        cut: One or several expressions of jet and event branches. A jet that fails one is not computed and gets NaN.
            An expression with a collection's prefix, such as `FatJet_pt > 400`, applies only to that collection.
        tree: The tree, which must be the one that the `Runner` reads.
        radius: The jet radius. Required only if the collection does not determine it.
        puppi: Whether to apply PUPPI weights. By default, the setting with which the particles sum to the jet.
        closure: Whether to compare each jet's summed particles with the jet.
        branches: For a custom layout, the branch of each role.
        weight: The branch of event weights that the report sums. By default, the layout's, such as genWeight.
        format: "root" or "parquet".
        name: The middle of the output file names. By default "features", or "scores" with a tagger.
        overwrite: Whether to replace outputs that were made with other settings.

    Raises:
        JetsymError: If an argument is invalid, or if `output` has a report with other settings and `overwrite` is
            false.

    Examples:
        >>> import contextlib, io
        >>> from coffea.nanoevents import BaseSchema
        >>> from coffea.processor import IterativeExecutor, Runner
        >>> runner = Runner(IterativeExecutor(), schema=BaseSchema)
        >>> processor = jetsym.JetProcessor("basic", radius=0.4, output="processed")
        >>> fileset = {"test": ["examples/data/quark_gluon_test.root"]}
        >>> with contextlib.redirect_stdout(io.StringIO()):  # hide coffea's progress bars
        ...     report = runner(fileset, processor, treename="jets")
        >>> report["jets"]
        2000
    """

    def __init__(
        self,
        features: Any = None,
        *,
        output: str | os.PathLike[str],
        tagger: TaggerArgument = None,
        jets: StringOrStrings = None,
        cut: StringOrStrings = None,
        tree: str | None = None,
        radius: float | None = None,
        puppi: bool | None = None,
        closure: bool | None = None,
        branches: Branches | Mapping[str, Any] | None = None,
        weight: str | None = None,
        format: str = "root",
        name: str | None = None,
        overwrite: bool = False,
    ) -> None:
        self._job = Job.from_arguments(features, tagger, jets, cut)
        read_options = ReadOptions(
            tree=tree, radius=radius, puppi=puppi, closure=closure, branches=branches, event_weight=weight
        )
        self._tree, self._collection_options = (
            read_options.tree,
            self._job.build_read_options(read_options.but(tree=None)),
        )
        self._outputs = Outputs(self._job, output, name, format, overwrite)
        self._scratch_name = f".{self._outputs.name}.{secrets.token_hex(4)}.parts"
        self._encoder = replace(self._outputs.encoder, scratch_name=self._scratch_name)

    def __getstate__(self) -> object:
        # Check for conflicting outputs here: pickling is the only call that a Runner makes to its processor, on the
        # client, before the first chunk.
        if runner_inputs := find_runner_call().inputs:
            inputs = find_inputs(runner_inputs, self._tree)
            if self._outputs.may_conflict():
                with ChunkRunner(ExecutionOptions(progress=False, skip_bad_files=True)) as runner:
                    self._outputs.check_conflicts(
                        self._outputs.inspect_inputs(runner, inputs, self._collection_options)
                    )
        return super().__getstate__()

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Compute one chunk and store its rows in a temporary file. The `Runner` calls this.

        Args:
            events: The chunk's NanoEvents, without any selection.

        Returns:
            The accumulator that `postprocess` receives.

        Raises:
            JetsymError: If `events` is not a complete chunk from a `Runner`, or if the rows cannot be written.
        """
        if not isinstance(events, ak.Array):
            raise JetsymError(f"events must be the NanoEvents of a coffea Runner, not {type(events).__name__}.")
        columns, fields = get_event_columns(events), self._job.particle_fields
        if ak.backend(events) == "typetracer":
            for collection in (choose_collection(columns, read_options) for read_options in self._collection_options):
                touch_columns(columns, collection.add_fields(columns, fields).list_branches(columns, fields))
                touch_columns(columns, filter(None, self._find_jet_branches(columns, collection.name)))
            return {}
        metadata = getattr(events, "metadata", None) or {}
        if missing_keys := [key for key in _CHUNK_METADATA_KEYS if key not in metadata]:
            raise JetsymError(f"events.metadata lacks {', '.join(missing_keys)}. Use a coffea Runner, or jetsym.run.")
        filename, dataset, tree, start, stop = (metadata[key] for key in _CHUNK_METADATA_KEYS)
        input_spec = Input.from_name(str(filename), dataset, tree).with_tree(self._tree)
        if len(events) != stop - start:
            raise JetsymError("A friend file has every entry of its input, so JetProcessor takes no selected events.")
        file = _inspect_file_with_cache(self._collection_options, input_spec, read_stamp(input_spec.url))
        encoded = self._encoder.encode_result(self._compute_chunk(Task(file, start, stop), columns), file.tree)
        try:
            self._outputs.storage.make_directory(self._scratch_name)
            encoded = self._encoder.store_chunk(encoded)
        except JetsymError as error:
            # Runner's skipbadfiles would treat an OSError in the exception chain as an unreadable input.
            raise JetsymError(str(error)) from None
        return {"chunks": [(input_spec, _StoredChunk(start, stop, encoded, file.identity))]}

    def _compute_chunk(self, task: Task, columns: Columns) -> ChunkResult:
        """Compute `task` from the events' `columns`, or from the file if the schema hides a branch, such as nJet."""
        fields, collections = tuple(self._job.particle_fields), task.file.collections
        if all(name in columns for collection in collections for name in collection.required_branches) and all(
            all(self._find_jet_branches(columns, collection.name)) for collection in collections
        ):
            return apply_to_columns(self._job, fields, task, columns)
        try:
            return run_task(self._job, fields, task)
        finally:
            close_cached_reader()

    def _find_jet_branches(self, columns: Columns, prefix: str) -> list[str | None]:
        return [columns.find_first(name, f"{prefix}_{name}") for name in self._job.jet_fields]

    def postprocess(self, accumulator: dict[str, Any]) -> dict[str, Any]:
        """Concatenate the stored chunks into friend files. The `Runner` calls this.

        Args:
            accumulator: The merged results of `process`.

        Returns:
            The report, which is also saved as `<name>.report.json`.

        Raises:
            JetsymError: If an input has changed, a stored chunk is missing, or an output cannot be written.
        """
        call, accumulated_chunks = find_runner_call(), accumulator.get("chunks", [])
        chunks_by_url: dict[str, dict[tuple[int, int], _StoredChunk]] = {}
        for input_spec, chunk in accumulated_chunks:  # a file in two datasets is processed twice
            chunks_by_url.setdefault(input_spec.url, {})[chunk.start, chunk.stop] = chunk
        try:
            processed_inputs = [input_spec for input_spec, _ in accumulated_chunks]
            inputs = find_inputs([*call.inputs, *processed_inputs], self._tree)
            with (
                self._outputs.acquire_lock(wait=True),
                ChunkRunner(ExecutionOptions(progress=False, skip_bad_files=True)) as runner,
            ):
                return self._write_outputs(runner, call, inputs, chunks_by_url)
        finally:
            self._outputs.storage.remove_tree(self._scratch_name)

    def _write_outputs(
        self,
        runner: ChunkRunner,
        call: RunnerCall,
        inputs: list[Input],
        chunks_by_url: dict[str, dict[tuple[int, int], _StoredChunk]],
    ) -> dict[str, Any]:
        if call.has_chunk_limit:  # a trial run does not open the whole fileset
            unprocessed_urls = (input_spec.url for input_spec in inputs if input_spec.url not in chunks_by_url)
            runner.skip_reasons |= dict.fromkeys(unprocessed_urls, "The Runner did not process it (maxchunks).")
        inspection = self._outputs.inspect_inputs(runner, inputs, self._collection_options)
        failed_urls = [url for url in runner.skip_reasons if url in chunks_by_url]
        with self._outputs.open_report(inspection) as report:
            writer = FriendWriter(self._outputs.encoder, runner, report)
            writer.run_job(self._job, [file for file in report.pending_files if file.entry_count == 0])
            stored_names = self._outputs.storage.list_directory(self._scratch_name)
            for file in report.pending_files:
                file_chunks = sorted(chunks_by_url.get(file.url, {}).values())
                if any(chunk.identity != file.identity for chunk in file_chunks):
                    runner.skip_reasons[file.url] = _CHANGED_REASON
                    failed_urls.append(file.url)
                elif gap_reason := _describe_entry_gap(file, file_chunks):
                    runner.skip_reasons[file.url] = gap_reason
                else:
                    self._check_chunk_files_exist(file_chunks, stored_names)
                    writer.join_chunks(file, (chunk.encoded for chunk in file_chunks), len(file_chunks))
            if failed_urls and not call.skips_bad_files:
                raise JetsymError(f"{failed_urls[0]}: {runner.skip_reasons[failed_urls[0]]}")
        return report.save("complete")

    def _check_chunk_files_exist(self, chunks: list[_StoredChunk], stored_names: Container[str]) -> None:
        for name in (str(chunk.encoded.stored_name) for chunk in chunks):
            if name.rpartition("/")[2] not in stored_names:
                raise JetsymError(
                    f"A worker wrote {self._outputs.storage.get_url(name)}, but the client cannot find it: the workers "
                    "do not share this disk. Use a URL as the output, or jetsym.run(..., client=client), which then "
                    "sends the results to the client."
                )


@lru_cache
def _inspect_file_with_cache(collection_options: tuple[ReadOptions, ...], input_spec: Input, stamp: Stamp) -> InputFile:
    """Inspect a file as `run` does, so that no result depends on the chunk size. A worker does so once per `stamp`."""
    try:
        file = inspect_file(collection_options, None, input_spec)
    finally:
        close_cached_reader()
    if file is None:
        raise InputFileError("This is an output of jetsym. Pass the ntuple that it was made from.", input_spec.url)
    return file


def _describe_entry_gap(file: InputFile, chunks: list[_StoredChunk]) -> str | None:
    """Return the reason to skip `file` if the sorted `chunks` do not cover its entries exactly once."""
    stops, starts = [0, *(chunk.stop for chunk in chunks)], [*(chunk.start for chunk in chunks), file.entry_count]
    for stop, start in zip(stops, starts, strict=True):
        if stop != start:
            first, last = sorted((stop, start))
            return f"The Runner did not process entries {first} to {last} exactly once (skipbadfiles, or maxchunks)."
    return None
