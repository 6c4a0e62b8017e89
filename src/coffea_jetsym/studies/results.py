"""The stored results of a study: rows.jsonl, with one line per trial."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from .._utils.files import read_text, write_atomically
from ..errors import JetsymError

FORMAT_VERSION = 1
RESULTS_FILE = "rows.jsonl"
TrialKey = tuple[str, int, int]


class TrialResult(BaseModel):
    """The record of one training, with its tagger's metrics on held-out jets."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    format: int = FORMAT_VERSION
    study: str
    """The study's id. Results with equal ids have the same jets and splits, so they can share a table."""
    name: str
    jets: int
    """The number of training and validation jets. With folds, the size of the whole sample."""
    fold: int = 0
    folds: int = 1
    settings: dict[str, Any]
    hardware: str
    jobs: int = 1
    """The number of trainings that shared the hardware."""
    seconds: float
    epochs: int
    best_epoch: int
    parameters: int
    inputs: int = 0
    """The number of observables that the network takes."""
    test_jets: int
    """The number of jets in each test set."""
    bootstrap: bool = False
    """Whether the test sets were drawn with replacement."""
    scores: dict[str, list[float]]
    """`auc`, `accuracy` and `loss` on each test set."""
    per_class: dict[str, float] = {}
    """The accuracy of each class."""
    curve: dict[str, list[float]] = {}
    """`seconds` and the validation `auc` after each epoch."""
    selected: list[str] = []
    probe: dict[str, float] = {}
    """The linear probe's AUC, `pretrained` and `random`."""

    @property
    def key(self) -> TrialKey:
        return self.name, self.jets, self.fold


def read_results(path: Path) -> list[TrialResult]:
    """Read the results from `path`, which is a rows.jsonl file or a directory that contains one."""
    path = path / RESULTS_FILE if path.is_dir() else path
    results = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            results += [TrialResult.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            raise JetsymError(f"Line {line_number} of {path} is not a valid study row. Remove or restore it.") from None
    if any(result.format > FORMAT_VERSION for result in results):
        raise JetsymError(f"{path} is from a later release. Upgrade coffea_jetsym.")
    return results


class ResultStore:
    """The results of the study `study_id` in `directory`. Concurrent processes may add to it."""

    def __init__(self, directory: Path, study_id: str) -> None:
        self.path, self.study_id = directory / RESULTS_FILE, study_id

    def read(self) -> dict[TrialKey, TrialResult]:
        return {result.key: result for result in self._read_and_validate(self.path)} if self.path.exists() else {}

    def import_missing(self, path: Path) -> None:
        """Add the results in `path` whose keys are not in this store."""
        existing_results = self.read()
        self.add(result for result in self._read_and_validate(path) if result.key not in existing_results)

    def add(self, results: Iterable[TrialResult]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".rows.lock")), write_atomically(self.path) as temporary_path:
            merged = self.read() | {result.key: result for result in results}
            lines = [merged[key].model_dump_json() + "\n" for key in sorted(merged)]
            temporary_path.write_text("".join(lines), encoding="utf-8")

    def _read_and_validate(self, path: Path) -> list[TrialResult]:
        results = read_results(path)
        if any(result.study != self.study_id for result in results):
            raise JetsymError(
                f"{path} holds the rows of another study. Rows are compatible only if the files (with their names "
                "and order), labels, cuts and --folds are the same. Use the same values, or another output directory."
            )
        return results
