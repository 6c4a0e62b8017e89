"""Run the trials of a study that have no stored result, and store each result when its trial finishes."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import takewhile
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from .._utils.hashing import compute_digest
from .._utils.logging import logger
from .._utils.options import Options
from .._utils.processes import map_as_completed
from .._utils.staleness import require_writable
from ..datasets.inputs import InputRequirements
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..datasets.summary import describe_sample
from ..errors import JetsymError
from ..training import Hardware, configure_threads, describe_hardware, estimate_seconds, find_device
from ..workflows.keywords import KeywordGroup
from ..workflows.plan import TRAINING_KEYWORDS, TrainingOptions
from ..workflows.source_keywords import SOURCE_KEYWORDS
from .formatting import format_duration
from .results import RESULTS_FILE, ResultStore, TrialResult, read_results
from .trials import Trial

_MIN_CHECKPOINT_SECONDS = 600  # in a shorter training, a checkpoint per epoch would distort the measured time

type CostEstimates = dict[tuple[str, int], float]
"""The estimated seconds per trial, by row name and jet count."""


class ScheduleOptions(Options):
    """The options that control which trials of a study run, and how many at once."""

    jobs: PositiveInt = 1
    """The number of trainings that run at once, sharing the device."""
    hours: PositiveFloat | None = None
    """Start no training after this many hours."""
    dry_run: bool = False
    """Only estimate the cost, and report the rows that exist."""
    overwrite: bool = False
    """Retrain the stored rows whose settings differ."""
    take: Path | list[Path] | None = None
    """Other directories of the same study, whose rows are imported."""

    @property
    def imported_paths(self) -> list[Path]:
        return [self.take] if isinstance(self.take, Path) else self.take or []


STUDY_KEYWORDS = {
    "source": SOURCE_KEYWORDS,
    "options": TRAINING_KEYWORDS._replace(
        fields={name: field for name, field in TRAINING_KEYWORDS.fields.items() if name != "features"},
        settings_description='Settings of the models. A name such as `"pfn.epochs"` applies to that model alone.',
    ),
    "schedule": KeywordGroup(ScheduleOptions.model_fields, ScheduleOptions.from_values),
}


@dataclass(frozen=True)
class Study:
    """The part that both studies share: it loads the sample, runs trials and stores their results."""

    source: Source
    options: TrainingOptions
    schedule: ScheduleOptions
    output_directory: Path

    def __post_init__(self) -> None:
        if self.options.features is not None:
            raise JetsymError("Each row of a study defines its features. Omit --features, or select rows with --rows.")
        find_device(self.hardware.device)
        require_writable(self.output_directory / RESULTS_FILE, overwrite=True)
        for path in self.schedule.imported_paths:
            read_results(path)

    @property
    def hardware(self) -> Hardware:
        return self.options.hardware

    def load_sample(self, requirements: InputRequirements) -> Sample:
        sample = self.source.sample(requirements, self.options.resolve_features(requirements.features or "jrm"))
        sample.require_classes()
        self.log_progress(describe_sample(sample))
        return sample

    def log_progress(self, message: str) -> None:
        if self.source.execution.progress or self.schedule.dry_run:
            logger.info(message)

    def run(
        self,
        trials: Sequence[Trial],
        sample: Sample,
        split_key: object,
        write_report: Callable[[list[TrialResult]], None],
    ) -> list[TrialResult]:
        """Run the `trials` that have no stored result, and return all results in the output directory.

        `split_key` identifies how the jets are split, and is part of the study's id. `write_report` is called with
        the stored results even if a trial raises.
        """
        store = ResultStore(self.output_directory, _compute_study_id(sample, split_key))
        for path in self.schedule.imported_paths:
            store.import_missing(path)
        pending_trials = self._find_pending_trials(trials, store)
        try:
            estimated_seconds = self._estimate_and_log_costs(pending_trials, sample, len(trials) - len(pending_trials))
            if not self.schedule.dry_run:
                self._run_trials(pending_trials, estimated_seconds, sample, store)
        finally:
            write_report(list(store.read().values()))
        return list(store.read().values())

    def _find_pending_trials(self, trials: Iterable[Trial], store: ResultStore) -> list[Trial]:
        """Return the trials without a result. A result with other settings raises, unless `overwrite` is set."""
        results, pending_trials = store.read(), []
        for trial in trials:
            stored, requested = results[trial.key].settings if trial.key in results else {}, trial.settings
            changed_names = [name for name, value in requested.items() if stored.get(name, value) != value]
            if changed_names and not self.schedule.overwrite:
                name = changed_names[0]
                raise JetsymError(
                    f"{store.path} has {trial.title} with {name} = {stored[name]}, not {requested[name]}. "
                    "Exclude that row with --rows, or pass --overwrite to train it again."
                )
            if changed_names or not stored:
                pending_trials.append(trial)
        return pending_trials

    def _estimate_and_log_costs(self, trials: Sequence[Trial], sample: Sample, finished_count: int) -> CostEstimates:
        self.log_progress(
            f"{len(trials)} trainings to do on {describe_hardware(self.hardware)}; {finished_count} are done already."
        )
        seconds, trial_counts = {}, Counter((trial.name, trial.jet_count) for trial in trials)
        for key, trial in {(trial.name, trial.jet_count): trial for trial in trials}.items():
            seconds[key] = sum(estimate_seconds(stage, sample, trial.features, self.hardware) for stage in trial.stages)
            workload = f"{trial_counts[key]:>2} × {trial.recipe.epochs:>2} epochs on {trial.jet_count:>7,} jets"
            self.log_progress(f"  {trial.name:<17} {workload}  {format_duration(trial_counts[key] * seconds[key]):>9}")
        if trials:
            total_duration = format_duration(sum(count * seconds[key] for key, count in trial_counts.items()))
            self.log_progress(f"About {total_duration} in all, if they run one at a time and none stops early.")
        return seconds

    def _run_trials(
        self, trials: Sequence[Trial], estimated_seconds: CostEstimates, sample: Sample, store: ResultStore
    ) -> None:
        """Run `trials` and store each result. If one raises, the others still run, and its error is raised last."""
        deadline = time.monotonic() + 3600 * (self.schedule.hours or np.inf)
        job_count = min(self.schedule.jobs, len(trials)) or 1
        run_trial = partial(
            _run_trial,
            study_id=store.study_id,
            sample=sample,
            hardware=self.hardware,
            checkpoint_directory=self.source.cache / "checkpoints",
            job_count=job_count,
            thread_count=max(1, configure_threads() // job_count),
            progress=self.source.execution.progress and job_count == 1,
        )
        tasks = [(trial, estimated_seconds[trial.name, trial.jet_count] > _MIN_CHECKPOINT_SECONDS) for trial in trials]
        tasks_before_deadline = takewhile(lambda _: time.monotonic() < deadline, tasks)
        errors, finished_count = [], 0
        with closing(map_as_completed(run_trial, tasks_before_deadline, job_count)) as completed_tasks:
            for finished_count, ((trial, _), get_result) in enumerate(completed_tasks, 1):
                try:
                    result = get_result()
                except Exception as error:
                    logger.error("%s failed: %s", trial.title, error)
                    errors.append(error)
                    continue
                store.add([result])
                self.log_progress(
                    f"{finished_count}/{len(trials)} {trial.title}: AUC {np.mean(result.scores['auc']):.4f}, "
                    f"accuracy {np.mean(result.scores['accuracy']):.2%}, in {format_duration(result.seconds)}"
                )
        if remaining_count := len(trials) - finished_count:
            logger.warning("--hours has elapsed, with %d trainings left. The same command resumes.", remaining_count)
        if errors:
            raise errors[0]


def _run_trial(
    task: tuple[Trial, bool],
    *,
    study_id: str,
    sample: Sample,
    hardware: Hardware,
    checkpoint_directory: Path,
    job_count: int,
    thread_count: int,
    progress: bool,
) -> TrialResult:
    trial, use_checkpoints = task
    configure_threads(thread_count)
    start_time = time.perf_counter()
    measured_fields = trial.run(sample, hardware, checkpoint_directory if use_checkpoints else None, progress)
    seconds = round(time.perf_counter() - start_time, 1)
    return TrialResult(
        study=study_id,
        name=trial.name,
        jets=trial.jet_count,
        fold=trial.fold,
        settings=trial.settings,
        hardware=describe_hardware(hardware),
        jobs=job_count,
        seconds=seconds,
        **measured_fields,
    )


def _compute_study_id(sample: Sample, split_key: object) -> str:
    """Return a machine-independent hash. It excludes the observables, whose last bits depend on the processor."""
    checksum = sha256(sample.label.astype("<i8").tobytes() + sample.event.astype("<u8").tobytes()).hexdigest()
    means = [f"{values.mean(dtype=np.float64):.5g}" for values in (sample.pt, sample.mass, sample.weight)]
    inputs = sample.inputs
    return compute_digest(split_key, sample.classes, checksum, means, inputs.radius, inputs.min_pt, inputs.charged_only)
