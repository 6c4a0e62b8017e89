"""Recognise the finished inputs of an earlier run without inspecting them or opening their friend files."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from .. import __version__
from .._utils.hashing import compute_digest
from ..execution.file_access import call_with_retries
from ..execution.inputs import Input
from ..execution.inspection import InputFile
from ..execution.runner import ChunkRunner
from ..ntuples import InputFileError, ReadOptions
from ..ntuples.formats import compute_identity, is_remote
from ..ntuples.formats.stamps import Stamp, read_stamp
from .directory import DirectorySnapshot
from .inspection import Checkpoint, InputState, Inspection
from .provenance import RECORD_FORMAT

_SECOND_NS = 10**9
_FINE_CLOCK_TICK_NS, _COARSE_CLOCK_TICK_NS = 20_000_000, 2 * _SECOND_NS


def inspect_changed_inputs(
    runner: ChunkRunner,
    snapshot: DirectorySnapshot,
    inputs: Sequence[Input],
    settings: dict[str, Any],
    collection_options: Sequence[ReadOptions],
) -> Inspection:
    """Inspect those of `inputs` that are neither skipped by `runner` nor finished according to `snapshot`."""
    options_digest, start_time_ns = (
        compute_digest(__version__, RECORD_FORMAT, settings, collection_options),
        time.time_ns(),
    )
    request_keys = {
        spec.url: compute_digest(options_digest, sorted(spec.datasets), spec.tree, spec.entry_stop, dict(spec.metadata))
        for spec in inputs
        if spec.url not in runner.skip_reasons
    }
    finished = _find_finished_inputs(runner, snapshot, request_keys)
    opened_urls = request_keys.keys() - finished.keys()
    if opened_urls:  # an input without branches takes them from the first input that has any
        opened_urls.update(islice((url for url in request_keys if url in finished), 1))
    files = runner.inspect_inputs([spec for spec in inputs if spec.url in opened_urls], *collection_options)
    finished = {url: checkpoint for url, checkpoint in finished.items() if url not in opened_urls}
    states = {url: checkpoint.input for url, checkpoint in finished.items()}
    states |= {file.url: _create_state(file, request_keys[file.url], start_time_ns) for file in files}
    return Inspection(
        inputs=[spec for spec in inputs if spec.url in states or spec.url in runner.skip_reasons],
        states={url: states[url] for url in request_keys if url in states},
        files={file.url: file for file in files},
        finished=finished,
        skipped=runner.skip_reasons,
    )


def _create_state(file: InputFile, request_key: str, inspection_time_ns: int) -> InputState:
    collection = file.collection
    return InputState(
        identity=file.identity,
        entry_count=file.entry_count,
        read_settings=file.get_read_settings(),
        details={"collection": collection.name, "radius": collection.radius, "event_weight": collection.event_weight},
        # The result for an empty input depends on the other inputs, and its HDF5 sources may appear later.
        request_key=request_key if file.entry_count else None,
        stamp=_get_reliable_stamp(file, inspection_time_ns),
    )


def _find_finished_inputs(
    runner: ChunkRunner, snapshot: DirectorySnapshot, request_keys: Mapping[str, str]
) -> dict[str, Checkpoint]:
    """Return the checkpoints, by URL, of the inputs whose options, content and friend file are all unchanged."""
    finished, remote_urls = {}, []
    checkpoints = snapshot.report.checkpoints if snapshot.report else {}
    for url, request_key in request_keys.items():
        if url not in checkpoints or url not in snapshot.assignments:
            continue
        checkpoint, output = checkpoints[url], snapshot.assignments[url].output
        if (
            checkpoint.input.request_key != request_key
            or not output.endswith(snapshot.suffix)
            or checkpoint.output_stamp != snapshot.get_stamp(output)
            or any(other != url and other in request_keys for other in snapshot.urls_by_output[output])  # replicas
        ):
            continue
        if is_remote(url):  # its modification time depends on the replica that answers, and may be missing
            remote_urls.append(url)
        elif checkpoint.input.stamp is not None and checkpoint.input.stamp == _read_stamp(url):
            finished[url] = checkpoint
    for url, get_identity in zip(remote_urls, runner.pool.map_tasks(_read_identity, remote_urls), strict=True):
        with suppress(InputFileError):  # the inspection reports it
            if get_identity() == checkpoints[url].input.identity:
                finished[url] = checkpoints[url]
    return finished


def _read_identity(url: str) -> str:
    return call_with_retries(url, partial(compute_identity, url))


def _get_reliable_stamp(file: InputFile, inspection_time_ns: int) -> str | None:
    """Return None if `file` could change while its size and timestamps stay the same.

    That applies to a file that was written in the same tick of the file system's clock in which it was inspected, and
    to an HDF5 file whose links can find other or further files.
    """
    if is_remote(file.url) or len(file.stamp.urls) > 1:
        return None
    (timestamps,) = file.stamp.timestamps
    assert isinstance(timestamps, tuple)
    tick_ns = _FINE_CLOCK_TICK_NS if max(timestamps) % _SECOND_NS else _COARSE_CLOCK_TICK_NS
    return _format_stamp(file.stamp) if max(timestamps) + tick_ns < inspection_time_ns else None


def _read_stamp(url: str) -> str | None:
    with suppress(InputFileError):
        return _format_stamp(read_stamp(url, Stamp((url,), (), ())))  # with a previous stamp, `url` is not opened
    return None


def _format_stamp(stamp: Stamp) -> str:
    return repr((stamp.content_keys, stamp.timestamps))
