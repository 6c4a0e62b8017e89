"""The report, `<name>.report.json`, which lists the status and counts of every input."""

import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from pydantic import BaseModel

from .. import __version__
from ..execution.inputs import collect_dataset_metadata
from ..execution.inspection import InputFile
from .counts import Counts
from .inspection import Checkpoint, Inspection
from .storage import Storage

REPORT_FORMAT = 1
REPORT_SUFFIX = ".report.json"

_SAVE_INTERVAL_SECONDS = 30
_OUTPUT_NAME = re.compile(r"([^./][^/]*/)?[^/]+")
"""A file in the output directory, or in a dataset's directory."""


class Assignment(NamedTuple):
    """The friend file that is reserved for an input."""

    output: str
    identity: str | None = None
    """The input's identity when `output` was written. None if that is unknown."""


class StoredReport(BaseModel):
    """The fields of a saved report that a later run reads."""

    settings: dict[str, Any]
    outputs: dict[str, str]
    assignments: dict[str, Assignment] = {}
    """Includes skipped inputs, unlike `outputs`. Release 0.1.0 did not write it."""
    checkpoints: dict[str, Checkpoint] = {}

    def get_assignments(self) -> dict[str, Assignment]:
        assignments = self.assignments or {url: Assignment(output) for url, output in self.outputs.items()}
        return {url: assignment for url, assignment in assignments.items() if _OUTPUT_NAME.fullmatch(assignment.output)}


def parse_report(content: bytes | None) -> StoredReport | None:
    """Return None if the report is missing or damaged. That loses nothing: each friend file records its input."""
    with suppress(ValueError, RecursionError):
        return StoredReport.model_validate(json.loads(content or b""))
    return None


class Report:
    """The state of a run in progress."""

    def __init__(
        self,
        storage: Storage,
        file_name: str,
        settings: dict[str, Any],
        inspection: Inspection,
        assignments: dict[str, Assignment],
        earlier_report: StoredReport | None,
    ) -> None:
        inputs, self.skipped, self.assignments = inspection.inputs, inspection.skipped, assignments
        self.earlier_outputs: dict[str, dict[str, str]] = {}
        """By skipped input, the name and status of the friend file that an earlier run wrote."""
        self.is_modified = False
        """Whether this run has finished an input or renamed a friend file."""
        self._storage, self._file_name, self._settings, self._inspection = storage, file_name, settings, inspection
        earlier_report = earlier_report or StoredReport(settings={}, outputs={})
        # The inputs that an earlier run skipped stay out of `outputs`.
        self._unlisted_urls = assignments.keys() - earlier_report.outputs.keys() - inspection.states.keys()
        other_urls = assignments.keys() - {input_spec.url for input_spec in inputs}
        self._checkpoints = {url: item for url, item in earlier_report.checkpoints.items() if url in other_urls}
        self._datasets_by_url = {input_spec.url: input_spec.datasets for input_spec in inputs}
        self._metadata_entries = {name: {"metadata": items} for name, items in collect_dataset_metadata(inputs).items()}
        self._finished_files: dict[str, tuple[Counts, str]] = {}
        self._last_save_time: float | None = None

    @property
    def outputs(self) -> dict[str, str]:
        hidden_urls = self._unlisted_urls | self.skipped.keys()
        return {url: assignment.output for url, assignment in self.assignments.items() if url not in hidden_urls}

    @property
    def has_finished_files(self) -> bool:
        return bool(self._finished_files)

    @property
    def pending_urls(self) -> list[str]:
        return [url for url in self._inspection.states if url not in self._finished_files and url not in self.skipped]

    @property
    def pending_files(self) -> list[InputFile]:
        return [self._inspection.files[url] for url in self.pending_urls]

    def add_file(self, url: str, counts: Counts, status: str, output_stamp: str | None) -> None:
        """Record an input as "written" or "kept", and save the report at most every `_SAVE_INTERVAL_SECONDS`."""
        state = self._inspection.states[url]
        self._finished_files[url], self.is_modified = (counts, status), True
        self.assignments[url] = self.assignments[url]._replace(identity=state.identity)
        if output_stamp is not None:
            self._checkpoints[url] = Checkpoint(input=state, counts=counts._asdict(), output_stamp=output_stamp)
        if status == "written" and (
            self._last_save_time is None or time.monotonic() - self._last_save_time > _SAVE_INTERVAL_SECONDS
        ):
            self.save("running")

    def save(self, status: str, error: str | None = None) -> dict[str, Any]:
        """Write the report with the run's `status` and `error` message, and return its content."""
        finished_files = [
            (url, *self._finished_files[url]) for url in self._inspection.states if url in self._finished_files
        ]
        counts_by_dataset: defaultdict[str, Counts] = defaultdict(Counts)
        for url, counts, _ in finished_files:
            for dataset in self._datasets_by_url[url]:
                counts_by_dataset[dataset] = counts_by_dataset[dataset].add_counts(counts)
        content = {
            "format": REPORT_FORMAT,
            "version": __version__,
            "status": status,
            "error": error,
            "settings": self._settings,
            "folder": self._storage.url,
            **reduce(Counts.add_counts, (counts for _, counts, _ in finished_files), Counts())._asdict(),
            "datasets": {
                name: counts._asdict() | self._metadata_entries.get(name, {})
                for name, counts in counts_by_dataset.items()
            },
            "skipped": [
                {"input": url, "reason": reason, "datasets": list(self._datasets_by_url[url])}
                | self.earlier_outputs.get(url, {})
                for url, reason in self.skipped.items()
            ],
            "pending": self.pending_urls,
            "files": [self._format_file_entry(*finished_file) for finished_file in finished_files],
            "outputs": self.outputs,
            "assignments": {url: assignment._asdict() for url, assignment in self.assignments.items()},
            "checkpoints": {url: checkpoint.model_dump() for url, checkpoint in self._checkpoints.items()},
        }
        self._storage.write_json(self._file_name, content)
        self._last_save_time = time.monotonic()
        return content

    def _format_file_entry(self, url: str, counts: Counts, status: str) -> dict[str, Any]:
        return {
            "input": url,
            "output": self.assignments[url].output,
            "status": status,
            "dataset": next(iter(self._datasets_by_url[url]), None),
            "datasets": list(self._datasets_by_url[url]),
            **self._inspection.states[url].details,
            **counts._asdict(),
        }
