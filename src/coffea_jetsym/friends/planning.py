"""Decide which of a run's friend files are kept, renamed, replaced or marked as stale. Nothing is changed here."""

import operator
import os
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ..errors import JetsymError
from ..execution.inputs import Input
from ..ntuples import InputFileError
from ..ntuples.formats import compute_identity, is_remote
from .counts import Counts
from .directory import DirectorySnapshot, is_deleted
from .inspection import Inspection
from .provenance import INVALID_IDENTITY, Provenance, Staleness, list_setting_changes
from .report import Assignment, Report
from .writers import WRITERS

STALE_SUFFIX = ".stale"
"""Appended to a stale friend file's name. It is restored if it becomes current again, and removed once replaced."""

_REMEDY = "Use another --name or output directory, or --overwrite to replace it."


class OutputPlan:
    """The friend file of each usable input. The renames that it requires are in `snapshot.renames`.

    Args:
        snapshot: The output directory.
        settings: The job's settings.
        overwrite: Whether files that were made with other settings may be replaced.
        inspection: The inputs. The friend files of the finished ones are not opened.

    Raises:
        JetsymError: If a friend file would replace a file that must be preserved.
    """

    def __init__(
        self, snapshot: DirectorySnapshot, settings: dict[str, Any], overwrite: bool, inspection: Inspection
    ) -> None:
        inputs, states, finished = inspection.inputs, inspection.states, inspection.finished
        self.snapshot, self._settings, self._overwrite, self._states = snapshot, settings, overwrite, states
        self._proposed_outputs = snapshot.assign_outputs(inputs, {url: state.identity for url, state in states.items()})
        self.outputs = {url: self._proposed_outputs[url] for url in states}
        self.kept_counts: dict[str, Counts] = {}
        """The counts of each input whose friend file is current."""
        self.stale_outputs: list[str] = []
        """The friend files whose input has changed, by their names after the renames."""
        self._used_outputs = set(self.outputs.values())
        for input_spec in inputs:
            url = input_spec.url
            if url in finished and finished[url].output_stamp == snapshot.get_stamp(self.outputs[url]):
                self.kept_counts[url] = Counts(**finished[url].counts)
            elif url in states:
                if snapshot.storage.resolve_url(self.outputs[url]) in self._proposed_outputs:
                    raise JetsymError(
                        f"The output {snapshot.get_url(self.outputs[url])} would replace an input. "
                        "Use another --name or output directory."
                    )
                self._follow_dataset(input_spec)
                self._plan_friend(url)

    def list_assignments(self) -> dict[str, Assignment]:
        """Return the assignments of this run's inputs, and the earlier ones that are still valid."""
        identities = {output: self._states[url].identity for url, output in self.outputs.items()}
        renamed_outputs = set(self.snapshot.renames.values()) - identities.keys()
        assignments = {}
        for url, (output, identity) in self.snapshot.assignments.items():
            # Replicas share a friend file for as long as they exist and have the same content.
            if url in self.outputs or not (
                output in renamed_outputs
                or (output in identities and (identity != identities[output] or is_deleted(url)))
            ):
                assignments[url] = Assignment(output, identity)
        for url, output in self._proposed_outputs.items():
            if url in self.outputs:
                assignments[url] = assignments.get(url, Assignment(output))._replace(output=output)
            elif url not in assignments and any(_read_friends(self.snapshot, output, url)):
                assignments[url] = Assignment(output)  # a skipped input, without a report
        return assignments

    def list_owners(self, report: Report) -> set[str]:
        """Return the URL of one input for each friend file. Replicas share a file, and this run's input owns it."""
        urls_by_output = {assignment.output: url for url, assignment in reversed(report.assignments.items())}
        return set((urls_by_output | {output: url for url, output in self.outputs.items()}).values())

    def find_unfinished_stale_outputs(self, report: Report) -> Iterator[str]:
        """Yield the stale friend files of the inputs that were skipped or not reached.

        A friend file whose input cannot be read is not stale, because the cause may be a temporary outage.
        """
        is_superseded = self._overwrite and report.has_finished_files
        run_settings = {repr(state.read_settings): state.read_settings for state in self._states.values()}.values()
        for url in self.list_owners(report) & {*report.skipped, *report.pending_urls}:
            output = report.assignments[url].output
            friends = list(_read_friends(self.snapshot, output, url))
            identity = _read_identity(url) if friends and url in report.skipped else None
            # The settings of an input that could not be opened are unknown, so those of any other input may match.
            candidates = [self._states[url].read_settings] if url in self._states else [*run_settings] or [{}]
            for name, provenance in friends:
                results = (provenance.get_staleness(self._settings | settings, identity) for settings in candidates)
                staleness = reduce(operator.and_, results)
                if Staleness.INPUT in staleness or (
                    Staleness.SETTINGS in staleness and is_superseded and name == output
                ):
                    yield name

    def _follow_dataset(self, input_spec: Input) -> None:
        """Move the input's friend files from the directory in which an earlier run put them, unless they are shared."""
        snapshot, url = self.snapshot, input_spec.url
        earlier_output = snapshot.assignments.get(url, Assignment(input_spec.stem + snapshot.suffix)).output
        sources = _list_formats(earlier_output)
        is_shared = any(other != url and not is_deleted(other) for other in snapshot.urls_by_output[earlier_output])
        if is_shared or not self._used_outputs.isdisjoint(sources):
            return
        for source, target in zip(sources, _list_formats(self.outputs[url]), strict=True):
            for suffix in ("", STALE_SUFFIX):
                provenance = snapshot.read_provenance(source + suffix)
                if provenance and _is_friend_of(snapshot, provenance, url) and not snapshot.get_stamp(target + suffix):
                    snapshot.plan_rename(source + suffix, target + suffix)

    def _plan_friend(self, url: str) -> None:
        snapshot, state, output = self.snapshot, self._states[url], self.outputs[url]
        if snapshot.get_stamp(output):
            self._check_replaceable(url)
            candidates = [output]
        else:
            orphans = (orphan for orphan in snapshot.find_orphans(state.identity) if orphan not in self._used_outputs)
            candidates = [output + STALE_SUFFIX, *orphans]
        for candidate in candidates:
            if (provenance := snapshot.read_provenance(candidate)) and not self._get_staleness(provenance, url):
                self.kept_counts[url] = Counts.from_record(provenance.counts, state.details["collection"])
                if candidate != output:
                    snapshot.plan_rename(candidate, output)
                break
        for name, provenance in _read_friends(snapshot, output, url):
            if Staleness.INPUT in self._get_staleness(provenance, url):
                self.stale_outputs.append(name)

    def _check_replaceable(self, url: str) -> None:
        if self._overwrite:
            return
        state, output_url = self._states[url], self.snapshot.get_url(self.outputs[url])
        if (provenance := self.snapshot.read_provenance(self.outputs[url])) is None:
            raise JetsymError(f"{output_url} exists, but is damaged or was not made by jetsym. {_REMEDY}")
        if provenance.input.identity != state.identity and not _is_friend_of(self.snapshot, provenance, url):
            raise JetsymError(f"{output_url} was made from another input, {provenance.input.url}. {_REMEDY}")
        if Staleness.SETTINGS in self._get_staleness(provenance, url):
            settings = self._settings | state.read_settings
            changes = list_setting_changes(provenance.settings, settings, ignore_detected=False)
            raise make_settings_error(output_url, changes)

    def _get_staleness(self, provenance: Provenance, url: str) -> Staleness:
        state = self._states[url]
        return provenance.get_staleness(self._settings | state.read_settings, state.identity, state.entry_count)


def make_settings_error(url: str, changes: list[str]) -> JetsymError:
    return JetsymError(f"{url} was made with other settings ({'; '.join(changes)}). {_REMEDY}")


def _list_formats(output: str) -> list[str]:
    return [f"{output.rpartition('.')[0]}.{format}" for format in WRITERS]


def _read_friends(snapshot: DirectorySnapshot, output: str, url: str) -> Iterator[tuple[str, Provenance]]:
    """Yield the friend files of `url` that are named like `output`, in any format."""
    for name in _list_formats(output):
        if (provenance := snapshot.read_provenance(name)) and _is_friend_of(snapshot, provenance, url):
            yield name, provenance


def _is_friend_of(snapshot: DirectorySnapshot, provenance: Provenance, url: str) -> bool:
    """Whether the friend file was written for `url`, or was kept for it after a move."""
    assignment = snapshot.assignments.get(url)
    return provenance.input.url == url or (assignment is not None and assignment.identity == provenance.input.identity)


def _read_identity(url: str) -> str | None:
    """Return None if the bytes of `url` cannot be fetched."""
    try:
        return compute_identity(url)
    except InputFileError as error:
        is_unavailable = error.is_unreadable and (is_remote(url) or not os.access(url, os.R_OK))
        return None if is_unavailable else INVALID_IDENTITY
