"""The arguments of the coffea `Runner` call that is in progress.

A `Runner` tells its processor neither the fileset nor which files it skipped, and has no hook for that. The arguments
of its public method `run` are therefore read from the call stack.
"""

import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from coffea.processor import Runner

from ..execution.inputs import Input
from ..execution.listings import read_listing
from ..execution.metadata import convert_metadata


class RunnerCall(NamedTuple):
    inputs: list[Input]
    """Empty if the `Runner` was given a generator of chunks."""
    skips_bad_files: bool = False
    has_chunk_limit: bool = False


def find_runner_call() -> RunnerCall:
    """Describe the innermost `Runner.run` call of this thread. Without one, the result has no inputs."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not Runner.run.__code__:
        frame = frame.f_back
    if frame is None:
        return RunnerCall([])
    runner, fileset, tree = (frame.f_locals[name] for name in ("self", "fileset", "treename"))
    return RunnerCall(list(_list_inputs(fileset, tree)), bool(runner.skipbadfiles), runner.maxchunks is not None)


def _list_inputs(fileset: Any, default_tree: str | None) -> Iterator[Input]:
    """Yield the inputs in `fileset` without expanding globs, as a `Runner` does.

    A `Runner` lets "treename" override the tree of a file. Here, such a conflict raises.
    """
    if isinstance(fileset, str):
        fileset = read_listing(Path(fileset), suffix=".json")
    if isinstance(fileset, list):
        yield from (Input.from_name(str(chunk.filename), chunk.dataset, chunk.treename) for chunk in fileset)
    for dataset, content in fileset.items() if isinstance(fileset, Mapping) else ():
        details = content if isinstance(content, Mapping) else {"files": content}
        files, tree = details["files"], details.get("treename", default_tree)
        metadata = convert_metadata(f"The dataset {dataset!r}", details.get("metadata"))
        for name in files:
            file_tree = files[name] if isinstance(files, Mapping) and isinstance(files[name], str) else None
            yield Input.from_name(str(name), dataset, tree).with_tree(file_tree).with_metadata(dataset, metadata)
