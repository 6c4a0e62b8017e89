"""The image paper's comparison of image networks at two sample sizes, with three of this package's models added."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.files import validate_path
from ..datasets.events import hash_keys
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..errors import JetsymError
from ..evaluation.uncertainties import evaluate_test_sets
from ..training import (
    Encoder,
    Hardware,
    MoCo,
    Recipe,
    TrainingWorkload,
    compute_pretraining_key,
    fit,
    pretrain_with_moco,
    run_linear_probe,
)
from ..workflows.keywords import expand_keywords
from ..workflows.plan import TrainingOptions
from . import images_report
from .overrides import Overrides
from .papers import IMAGE_ROWS, IMAGE_SIZES
from .results import TrialResult
from .scheduling import STUDY_KEYWORDS, ScheduleOptions, Study
from .trials import Trial, collect_scores, dump_stage_settings, select_row_names, summarise_tagger

_TEST_SET_COUNT = 10
_OBSERVABLES = ("jrm", "nsub", "efp", "basic")
_MIN_JET_COUNT = 10
_MIN_TEST_FRACTION = 0.1  # test jets, relative to a trial's `jet_count`
_SPLIT_SALT = 2**32  # differs from the salt of every seed, so the subset is independent of the validation split


def split_by_size(sample: Sample, jet_count: int, test_jet_count: int) -> tuple[Sample, Sample]:
    """Return about `jet_count` jets for training and validation, and up to `test_jet_count` jets of other events.

    The first subset for a smaller `jet_count` is contained in that for a larger one.
    """
    hashes = hash_keys(sample.event, _SPLIT_SALT)
    sorted_hashes = np.sort(hashes)
    max_training_hash, min_test_hash = sorted_hashes[jet_count - 1], sorted_hashes[max(0, len(sample) - test_jet_count)]
    is_training = hashes <= max_training_hash
    return sample[is_training], sample[~is_training & (hashes >= min_test_hash)]


@dataclass(frozen=True, kw_only=True)
class SizeTrial(Trial):
    """A training on `jet_count` jets of the sample, evaluated on test sets from the remaining jets."""

    test_jet_count: int
    pretraining: tuple[MoCo, Recipe] | None = None
    """If set, the encoder is first pretrained on the trial's training jets, without their labels."""

    @property
    def title(self) -> str:
        return f"{self.name} on {self.jet_count:,} jets"

    @property
    def settings(self) -> dict[str, Any]:
        moco_settings = dump_stage_settings("moco", self.pretraining or ())
        return super().settings | moco_settings | {"test_jets": self.test_jet_count}

    @property
    def stages(self) -> list[TrainingWorkload]:
        validation_count = self.jet_count * self.recipe.validation
        training_count = self.jet_count - validation_count
        training_stage = TrainingWorkload(
            self.model, self.recipe, training_count, validation_count, self.test_jet_count
        )
        if not self.pretraining:
            return [training_stage]
        # The key encoder's forward pass adds a third to each step.
        return [
            TrainingWorkload(self.model, self.pretraining[1], 4 / 3 * training_count, 0, 2 * self.jet_count),
            training_stage,
        ]

    def run(
        self, sample: Sample, hardware: Hardware, checkpoint_directory: Path | None, progress: bool
    ) -> dict[str, Any]:
        training, test = split_by_size(sample, self.jet_count, self.test_jet_count)
        test.require_classes("The test part of the sample")
        encoder = self._load_or_pretrain_encoder(training, hardware, checkpoint_directory, progress)
        tagger = fit(
            training,
            self.model,
            self.recipe,
            hardware,
            start=encoder,
            checkpoints=checkpoint_directory,
            progress=progress,
        )
        test_set_size = min(_get_test_set_size(self.jet_count), len(test))
        test_sets = evaluate_test_sets(
            tagger.predict(test), test, tagger.card.background, set_count=_TEST_SET_COUNT, jet_count=test_set_size
        )
        return summarise_tagger(tagger) | {
            "scores": collect_scores(test_sets["each"]),
            "test_jets": test_sets["jets"],
            "bootstrap": test_sets["method"] == "bootstrap",
            "curve": {name: [round(epoch[name], 4) for epoch in tagger.history] for name in ("seconds", "auc")},
            "probe": run_linear_probe(encoder, training, hardware, seed=self.recipe.seed) if encoder else {},
        }

    def _load_or_pretrain_encoder(
        self, sample: Sample, hardware: Hardware, checkpoint_directory: Path | None, progress: bool
    ) -> Encoder | None:
        if not self.pretraining:
            return None
        arguments = sample.split(self.recipe.validation, seed=self.recipe.seed)[0], self.model, *self.pretraining
        encoder_directory = checkpoint_directory / compute_pretraining_key(*arguments) if checkpoint_directory else None
        if encoder_directory and any(encoder_directory.glob("*.safetensors")):
            return Encoder.load(encoder_directory)
        encoder = pretrain_with_moco(*arguments, hardware, checkpoints=checkpoint_directory, progress=progress)
        if encoder_directory:
            encoder.save(encoder_directory)
        return encoder


def run_image_study(
    source: Source,
    options: TrainingOptions,
    schedule: ScheduleOptions,
    *,
    output: str | PathLike[str],
    rows: str | Iterable[str] | None = None,
    sizes: Iterable[int] | None = None,
    test_jets: int | None = None,
) -> list[TrialResult]:
    """Rerun the image paper's Table 2 and Figs. 6–10. A second call runs only the missing trainings.

    Each row is tested on jets that it was not trained on. Settings such as `"moco.epochs"` apply to the pretraining.

    Args:
        source: The labelled jets.
        output: A directory for rows.jsonl, table.md and report.html.
        rows: Run only these rows, such as "cnn,vit-2".
        sizes: The numbers of jets for training and validation. By default, those of 20,000 and 200,000 that the
            sample is large enough for, or otherwise 80% of the sample.
        test_jets: The maximum number of test jets. By default, as many as ten disjoint test sets need.
        schedule: How the trainings are scheduled.
        options: The recipe, the hardware and the models' settings.

    Returns:
        Every row in `output`.

    Raises:
        JetsymError: If an option or an input is invalid, or `output` holds another study or rows with other settings.

    Examples:
        >>> rows = jetsym.study_images(
        ...     "examples/data/quark_gluon_test.root", output="images", label="label", radius=0.4,
        ...     rows="sparse-image", sizes=[200], test_jets=200, epochs=1, progress=False,
        ... )
        >>> [(row.name, row.jets) for row in rows]
        [('sparse-image', 200)]
    """
    study = Study(source, options, schedule, Path(validate_path("output", output)))
    names, sizes = select_row_names(rows, IMAGE_ROWS), list(sizes or ())
    for count in (*sizes, test_jets):
        if count is not None and count < _MIN_JET_COUNT:
            raise JetsymError(
                f"--size and --test-jets are jet counts, and need at least {_MIN_JET_COUNT}, not {count}."
            )
    moco_fields = [*MoCo.model_fields, *Recipe.model_fields]
    overrides = Overrides(options.overrides, {row.model for row in IMAGE_ROWS.values()}, moco=moco_fields)
    moco = MoCo.from_values(overrides.get_values("moco", MoCo.model_fields, require_prefix=True))
    pretraining = moco, MoCo.recipe.but(**overrides.get_values("moco", Recipe.model_fields, require_prefix=True))
    models = {name: overrides.create_model(IMAGE_ROWS[name].model, **IMAGE_ROWS[name].settings) for name in names}
    requirements = reduce(
        or_, [MoCo.needs(model) if IMAGE_ROWS[name].pretrained else model.needs for name, model in models.items()]
    )
    if requirements.features:
        requirements = replace(requirements, features=_OBSERVABLES)

    sample = study.load_sample(requirements)
    trials = [
        SizeTrial(
            name=name,
            jet_count=size,
            model=model,
            recipe=overrides.create_recipe(model, validation=_get_test_set_size(size) / size),
            test_jet_count=min(
                len(sample) - size, _TEST_SET_COUNT * _get_test_set_size(size), test_jets or len(sample)
            ),
            pretraining=pretraining if IMAGE_ROWS[name].pretrained else None,
        )
        for size in _resolve_sizes(sizes, len(sample), study)
        for name, model in models.items()
    ]
    return study.run(trials, sample, "images", partial(images_report.write_report, study.output_directory, sample))


study_images = expand_keywords(run_image_study, "study_images", **STUDY_KEYWORDS)


def _get_test_set_size(size: int) -> int:
    """Return the paper's size of a test set and of the validation set: 20% of 20,000 jets, or 10% of 200,000."""
    return max(1, size // (5 if size < max(IMAGE_SIZES) else 10))


def _resolve_sizes(requested_sizes: list[int], jet_count: int, study: Study) -> list[int]:
    """Validate `requested_sizes` for a sample of `jet_count` jets, or choose the default sizes if it is empty."""
    max_size = int(jet_count / (1 + _MIN_TEST_FRACTION) + 1e-6)
    if max_size < _MIN_JET_COUNT:
        raise JetsymError(
            f"The sample has {jet_count} jets, too few to train and test on. Check the files and the cut."
        )
    if requested_sizes:
        if max(requested_sizes) > max_size:
            raise JetsymError(
                f"--size {max(requested_sizes):,} needs another {_MIN_TEST_FRACTION:.0%} as many jets for testing, "
                f"and the sample has {jet_count:,}. Lower --size to at most {max_size:,}, or add jets."
            )
        return list(dict.fromkeys(requested_sizes))
    if excluded_sizes := [size for size in IMAGE_SIZES if size > max_size]:
        study.log_progress(f"The sample is too small for the paper's rows on {min(excluded_sizes):,} jets.")
    return [size for size in IMAGE_SIZES if size <= max_size] or [jet_count * 4 // 5]
