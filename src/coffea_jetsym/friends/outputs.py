"""A run's output directory: check it, apply the plan to it, and save the report however the run ends."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from posixpath import dirname, join

from .._utils.files import get_temporary_target
from ..errors import JetsymError
from ..execution.inputs import Input
from ..execution.runner import ChunkRunner
from ..ntuples import ReadOptions
from .directory import RESERVATION_SUFFIX, DirectorySnapshot
from .encoding import FriendEncoder
from .inspection import Inspection
from .job import Job
from .options import OutputOptions
from .planning import STALE_SUFFIX, OutputPlan, make_settings_error
from .provenance import list_setting_changes
from .report import REPORT_SUFFIX, Report
from .resuming import inspect_changed_inputs
from .storage import open_storage


class Outputs:
    """The friend files and report of `job`. `OutputOptions` describes the other arguments."""

    def __init__(
        self, job: Job, output: str | os.PathLike[str], name: str | None, format: str, overwrite: bool
    ) -> None:
        options = OutputOptions(
            output=output, name=job.name if name is None else name, format=format, overwrite=overwrite
        )
        self.storage, self.name, self._overwrite = open_storage(options.output), options.name, options.overwrite
        self.encoder = FriendEncoder(self.storage, self.name, options.format, job.get_settings())
        self._report_name = self.name + REPORT_SUFFIX
        self._check_report(self._take_snapshot())

    def acquire_lock(self, *, wait: bool = False) -> AbstractContextManager[None]:
        """Exclude other runs with this name. Runs with other names may use the directory at the same time."""
        return self.storage.acquire_lock(self._report_name, wait=wait)

    def inspect_inputs(
        self, runner: ChunkRunner, inputs: Sequence[Input], collection_options: Sequence[ReadOptions]
    ) -> Inspection:
        """Inspect `inputs`, except those that the runner has skipped and those that are finished and unchanged."""
        return inspect_changed_inputs(runner, self._take_snapshot(), inputs, self.encoder.settings, collection_options)

    def may_conflict(self) -> bool:
        """Whether an existing file could make `check_conflicts` raise."""
        if self._overwrite:
            return False
        for directory in ("", *self.storage.list_directory("")):
            with suppress(JetsymError):  # an unrelated directory may be unreadable
                if any(f".{self.name}." in f".{name}" for name in self.storage.list_directory(directory)):
                    return True
        return False

    def check_conflicts(self, inspection: Inspection) -> None:
        """Raise the error that `open_report` would raise, without changing the directory."""
        self._make_plan(inspection)

    @contextmanager
    def open_report(self, inspection: Inspection) -> Iterator[Report]:
        """Assign the outputs and yield a report that lists those that are kept. The caller must hold the lock.

        If the block raises, the report is saved with the cause, unless the run has done nothing.
        """
        reservation_name = f".{self.name}{RESERVATION_SUFFIX}"
        try:
            with self.storage.acquire_lock("assignments", wait=True):
                plan = self._make_plan(inspection)
                report = Report(
                    self.storage,
                    self._report_name,
                    self.encoder.settings,
                    inspection,
                    plan.list_assignments(),
                    plan.snapshot.report,
                )
                self._remove_temporary_files(
                    plan.snapshot, {*plan.outputs.values(), self._report_name, reservation_name}
                )
                self.storage.write_json(
                    reservation_name, {"settings": self.encoder.settings, "outputs": report.outputs}
                )
            try:
                self._apply_plan(plan, report)
                try:
                    yield report
                finally:
                    self._review_unfinished(plan, report)
            except BaseException as error:
                if report.is_modified:
                    with suppress(JetsymError):  # saving the report also fails on a full disk
                        report.save("failed", str(error) if isinstance(error, Exception) else "Interrupted.")
                raise
        finally:
            self.storage.remove_file(reservation_name)

    def _take_snapshot(self) -> DirectorySnapshot:
        return DirectorySnapshot(self.storage, self.name, self.encoder.format)

    def _check_report(self, snapshot: DirectorySnapshot) -> None:
        if snapshot.report is None or self._overwrite:
            return
        changes = list_setting_changes(snapshot.report.settings, self.encoder.settings, ignore_detected=True)
        if changes and any(map(snapshot.get_stamp, snapshot.report.outputs.values())):
            raise make_settings_error(self.storage.get_url(self._report_name), changes)

    def _make_plan(self, inspection: Inspection) -> OutputPlan:
        self._check_report(snapshot := self._take_snapshot())
        return OutputPlan(snapshot, self.encoder.settings, self._overwrite, inspection)

    def _remove_temporary_files(self, snapshot: DirectorySnapshot, targets: set[str]) -> None:
        """Remove the files that a killed run was writing."""
        for directory in set(map(dirname, targets)):
            for file_name in snapshot.list_directory(directory):
                if (target := get_temporary_target(file_name)) and join(directory, target) in targets:
                    self.storage.remove_file(join(directory, file_name))

    def _apply_plan(self, plan: OutputPlan, report: Report) -> None:
        renames = plan.snapshot.renames
        for target, source in renames.items():
            self.storage.make_directory(dirname(target))
            self._rename_file(source, target, report)
        for output in plan.stale_outputs:
            self._rename_file(output, output + STALE_SUFFIX, report)
        for url, counts in plan.kept_counts.items():
            output = plan.outputs[url]
            stamp = self.storage.read_stamp(output) if output in renames else plan.snapshot.get_stamp(output)
            report.add_file(url, counts, "kept", stamp)
        if renames:
            report.save("running")

    def _review_unfinished(self, plan: OutputPlan, report: Report) -> None:
        """Mark the stale friend files of the inputs that were skipped or not reached, and list the skipped ones'."""
        plan.snapshot.reload_files()
        for output in plan.find_unfinished_stale_outputs(report):
            self._rename_file(output, output + STALE_SUFFIX, report)
        plan.snapshot.reload_files()
        for url in report.skipped.keys() & plan.list_owners(report):
            output = report.assignments[url].output
            for name, status in ((output + STALE_SUFFIX, "stale"), (output, "unverified")):
                if plan.snapshot.get_stamp(name):
                    report.earlier_outputs[url] = {"earlier_output": name, "earlier_output_status": status}

    def _rename_file(self, source: str, target: str, report: Report) -> None:
        self.storage.rename_file(source, target)
        report.is_modified = True
