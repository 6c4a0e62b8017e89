"""From labelled files to a tagger."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .._utils.files import validate_path
from .._utils.hashing import compute_digest
from .._utils.logging import logger
from .._utils.staleness import can_reuse, require_writable
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..errors import JetsymError
from ..ntuples import ReadOptions
from ..ntuples.options import TrainingCollection
from ..reports.formatting import format_metric
from ..training import (
    METADATA_FILE,
    Architecture,
    Encoder,
    Monitoring,
    Tagger,
    architecture,
    combine_folds,
    compute_training_key,
    cross_validate,
    fit,
    fit_fold,
    is_first_process,
    list_architecture_plugins,
    validate_fold_count,
)
from .evaluation_output import write_metrics
from .keywords import expand_keywords
from .plan import TRAINING_KEYWORDS, TrainingOptions, TrainingPlan
from .source_keywords import SOURCE_KEYWORDS

_FOLDS_FILE = "folds.json"


def train_tagger(
    source: Source,
    options: TrainingOptions,
    *,
    arch: str | Architecture | None = None,
    start: Encoder | str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    folds: int | None = None,
    keep_folds: bool = False,
    callbacks: Sequence[Any] = (),
    logger: Any = None,
) -> Tagger:
    """Train a tagger on labelled jets. If a training was killed, the same call resumes it.

    Args:
        source: The labelled jets.
        arch: The architecture: `dense`, `pfn`, `transformer`, `cnn`, ... By default `dense`, or `pfn` if there are
            particle inputs.
        start: An encoder from `pretrain`, or its directory. Its architecture and settings become the defaults.
        output: A directory for the tagger. Its subdirectory `log` is updated after each epoch.
        overwrite: Replace a tagger in `output`. Otherwise, a tagger of the same jets and settings is returned, and
            any other raises.
        folds: Also cross-validate with this many folds, and write folds.json into `output`.
        keep_folds: Return the models of the folds as one tagger, which scores each event with the model that was
            trained without it. No model is trained on all events.
        callbacks: Lightning callbacks. After each epoch they can read `training_loss`, `loss`, `auc` and `accuracy`.
        logger: One or several Lightning loggers, which receive the same metrics.
        options: The features, the recipe, the hardware and the architecture's settings.

    Returns:
        The tagger of the epoch with the best validation metric.

    Raises:
        JetsymError: If an option or an input is invalid, a class has no jets, or `output` holds another tagger.

    Examples:
        >>> tagger = jetsym.train(
        ...     "examples/data/quark_gluon_test.root", label="label", rename={0: "gluon", 1: "quark"}, radius=0.4,
        ...     features="n_particles,pt_dispersion", widths=(16,), epochs=1, progress=False,
        ... )
        >>> tagger.classes
        ('gluon', 'quark')
    """
    encoder = start if start is None or isinstance(start, Encoder) else Encoder.load(start)
    if encoder and arch in (None, encoder.architecture.name):
        arch = encoder.architecture
    default_name = "pfn" if options.particle_inputs else "dense"
    model = arch if isinstance(arch, Architecture) else architecture(arch or default_name)
    list_architecture_plugins(model)  # raises for an unregistered class, before any file is read
    plan = TrainingPlan.resolve(source, options, model)
    if folds is not None:
        validate_fold_count(folds)
    elif keep_folds:
        raise JetsymError("--keep-folds (keep_folds=) needs the number of folds, such as --folds 5.")
    training = _Training(plan, encoder, Monitoring(callbacks=callbacks, logger=logger), folds if keep_folds else None)
    if output is None:
        if folds is not None and not keep_folds:
            raise JetsymError(f"folds={folds} writes {_FOLDS_FILE} beside the tagger, so it needs `output`.")
        return training.fit_tagger(plan.load_sample())
    output_directory = Path(validate_path("output", output))
    with plan.lock_output(output_directory / METADATA_FILE):
        tagger, sample = training.reuse_or_fit_tagger(output_directory, overwrite=overwrite)
        if folds is not None:
            fit_fold_tagger = (lambda _: tagger) if keep_folds else training.fit_model
            _write_fold_metrics(output_directory / _FOLDS_FILE, cross_validate(sample, fit_fold_tagger, folds), folds)
    return tagger


train = expand_keywords(train_tagger, "train", source=SOURCE_KEYWORDS, options=TRAINING_KEYWORDS)


@dataclass(frozen=True)
class _Training:
    plan: TrainingPlan
    encoder: Encoder | None
    monitoring: Monitoring
    kept_fold_count: int | None

    def reuse_or_fit_tagger(self, output_directory: Path, *, overwrite: bool) -> tuple[Tagger, Sample]:
        path = output_directory / METADATA_FILE
        stored = None if overwrite else self._load_tagger_with_same_settings(output_directory)
        require_writable(path, overwrite=overwrite or stored is not None)
        sample = self.plan.load_sample()
        record = stored and stored.card.training
        if stored and record and can_reuse(path, stored_key=record.key, key=self._compute_key(sample), overwrite=False):
            logger.info("%s already holds the tagger of these jets and settings.", output_directory)
            return stored, sample
        tagger = self.fit_tagger(sample, output_directory / "log")
        if is_first_process():
            tagger.save(output_directory)
            (output_directory / _FOLDS_FILE).unlink(missing_ok=True)  # it described the replaced tagger
        return tagger, sample

    def fit_tagger(self, sample: Sample, log_directory: Path | None = None) -> Tagger:
        if not (fold_count := self.kept_fold_count):
            return self.fit_model(sample, self.monitoring.but(log_directory=log_directory))
        taggers = []
        for index in range(fold_count):
            monitoring = self.monitoring.copy_for_fold(log_directory and log_directory / f"fold_{index + 1}")
            taggers.append(fit_fold(sample, partial(self.fit_model, monitoring=monitoring), index, fold_count))
        return combine_folds(sample, taggers, self._compute_key(sample), self.plan.hardware.device)

    def fit_model(self, sample: Sample, monitoring: Monitoring | None = None) -> Tagger:
        plan = self.plan
        tagger = fit(
            sample,
            plan.architecture,
            plan.recipe,
            plan.hardware,
            start=self.encoder,
            checkpoints=plan.checkpoint_directory,
            progress=plan.progress,
            **dict(monitoring or {}),
        )
        label_options = plan.source.label_options.model_dump(mode="json", exclude={"allow_unused_rename"})
        return tagger.but(labelling=label_options, collection=_describe_collection(sample, plan.source.read_options))

    def _compute_key(self, sample: Sample) -> str:
        key = compute_training_key(self.plan.architecture, self.plan.recipe, sample, start=self.encoder)
        return compute_digest(key, self.kept_fold_count) if self.kept_fold_count else key

    def _load_tagger_with_same_settings(self, directory: Path) -> Tagger | None:
        try:
            tagger = Tagger.load(directory, device=self.plan.hardware.device)
        except JetsymError:
            return None
        stored_settings = tagger.architecture, tagger.card.training and tagger.card.training.recipe
        return tagger if stored_settings == (self.plan.architecture, self.plan.recipe) else None


def _describe_collection(sample: Sample, read_options: ReadOptions) -> TrainingCollection | None:
    """Return None if the files of `sample` differ in their collection."""
    names, puppi_settings = {name for name, _ in sample.collections}, {puppi for _, puppi in sample.collections}
    if len(names) != 1:
        return None
    puppi = puppi_settings.pop() if len(puppi_settings) == 1 else None
    closure = read_options.closure is not False
    return TrainingCollection(jets=names.pop(), puppi=puppi, closure=closure, branches=read_options.branches)


def _write_fold_metrics(path: Path, metrics: dict[str, Any], fold_count: int) -> None:
    if is_first_process():
        write_metrics(path, metrics)
        auc, accuracy = (
            format_metric(name, metrics["mean"][name], metrics["std"][name]) for name in ("auc", "accuracy")
        )
        logger.info("Over %d folds: AUC %s, accuracy %s", fold_count, auc, accuracy)
