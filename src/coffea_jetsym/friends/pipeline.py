"""Write friend files and a report for a set of inputs. `jetsym features` and `jetsym score` call this."""

import os
from collections.abc import Mapping
from typing import Any

from ..execution.inputs import find_inputs
from ..execution.options import DEFAULT_WORKER_TIMEOUT_SECONDS, ExecutionOptions
from ..execution.runner import ChunkRunner
from ..ntuples import Branches, ReadOptions
from .job import Job, StringOrStrings
from .outputs import Outputs
from .taggers import TaggerArgument
from .writing import FriendWriter


def run(
    inputs: Any,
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
    workers: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    chunk_size: int | None = None,
    skip_bad_files: bool = False,
    progress: bool = True,
    wait: float = DEFAULT_WORKER_TIMEOUT_SECONDS,
) -> dict[str, Any]:
    """Write a friend file for each input. Repeating the call resumes an interrupted run.

    Args:
        inputs: Paths, globs, directories, URLs, text lists, or coffea filesets (as files or as a dict).
        features: `Features` or their names, or a `Tagger`. By default, the JRMs.
        output: The directory or fsspec URL for `[<dataset>/]<stem>.<name>.<format>` and `<name>.report.json`.
        tagger: A tagger or its directory, whose scores are written in addition to `features`, as `score_<class>`.
            A dict gives several by name, and each writes `<name>_<class>`.
        jets: One or several jet collections. By default, those that the taggers were trained on, or the only one, or
            FatJet.
        cut: One or several expressions of jet and event branches. A jet that fails one is not computed and gets NaN.
            An expression with a collection's prefix, such as `FatJet_pt > 400`, applies only to that collection.
        tree: The tree. Required only if a ROOT file has several candidates.
        radius: The jet radius. Required only if the collection does not determine it.
        puppi: Whether to apply PUPPI weights. By default, the setting with which the particles sum to the jet.
        closure: Whether to compare each jet's summed particles with the jet.
        branches: For a custom layout, the branch of each role.
        weight: The branch of event weights that the report sums. By default, the layout's, such as genWeight.
        format: "root" or "parquet".
        name: The middle of the output file names. By default "features", or "scores" with a tagger.
        overwrite: Whether to replace outputs that were made with other settings.
        workers: The number of processes in a local dask cluster. By default, this process computes on every core.
        scheduler: The address of a dask scheduler.
        client: A `distributed.Client`, which is left open.
        chunk_size: The maximum number of entries in one task.
        skip_bad_files: Whether to skip unusable inputs, and list them in the report, instead of raising.
        progress: Whether to show a progress bar.
        wait: The timeout, in seconds, for a cluster that has no workers.

    Returns:
        The report, which is also saved as `<name>.report.json`.

    Raises:
        JetsymError: If an argument is invalid, an input is unusable, an output cannot be written, or an existing
            output has other settings and `overwrite` is false.

    Examples:
        >>> report = jetsym.run("nano.root", "basic", output="friends", progress=False)
        >>> report["status"], report["entries"], report["files"][0]["output"]
        ('complete', 40, 'nano.features.root')
    """
    read_options = ReadOptions(
        tree=tree, radius=radius, puppi=puppi, closure=closure, branches=branches, event_weight=weight
    )
    execution = ExecutionOptions(
        workers=workers,
        scheduler=scheduler,
        client=client,
        chunk_size=chunk_size,
        skip_bad_files=skip_bad_files,
        progress=progress,
        wait=wait,
    )
    job = Job.from_arguments(features, tagger, jets, cut)
    return run_job(inputs, job, read_options, execution, Outputs(job, output, name, format, overwrite))


def run_job(
    inputs: Any, job: Job, read_options: ReadOptions, execution: ExecutionOptions, outputs: Outputs
) -> dict[str, Any]:
    """Run `job` on the inputs whose friend files are missing or stale, and return the report."""
    resolved_inputs = find_inputs(inputs, read_options.tree)  # before any worker is started
    collection_options = job.build_read_options(read_options)
    with outputs.acquire_lock(), ChunkRunner(execution) as runner:
        inspection = outputs.inspect_inputs(runner, resolved_inputs, collection_options)
        for file in inspection.files.values():
            job.assign_work(file.collections)  # raises before any file is computed
        with outputs.open_report(inspection) as report:
            FriendWriter(outputs.encoder, runner, report).run_job(job, report.pending_files)
            if not report.has_finished_files:
                runner.require_usable_input(resolved_inputs, list(inspection.files.values()))
        return report.save("complete")
