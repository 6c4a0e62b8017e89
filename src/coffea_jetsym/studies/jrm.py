"""The JRM paper's comparison: sets of observables and two particle networks, cross-validated."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .._utils.files import validate_path
from ..datasets.inputs import KINEMATICS, InputRequirements
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..observables import Features
from ..training import (
    Hardware,
    Lasso,
    Recipe,
    Tagger,
    TrainingWorkload,
    evaluate_fold,
    fit,
    fit_fold,
    select_with_lasso,
    validate_fold_count,
)
from ..workflows.keywords import expand_keywords
from ..workflows.plan import TrainingOptions
from . import jrm_report
from .overrides import Overrides
from .papers import JRM_ROWS
from .results import TrialResult
from .scheduling import STUDY_KEYWORDS, ScheduleOptions, Study
from .trials import Trial, collect_scores, dump_stage_settings, select_row_names, summarise_tagger

_SELECTED_FEATURE_COUNT = 29


@dataclass(frozen=True, kw_only=True)
class FoldTrial(Trial):
    """A training on all folds but `fold`, evaluated on that fold."""

    fold_count: int
    lasso: tuple[Lasso, Recipe] | None = None
    """If set, the model uses the features that a LASSO selects from this trial's training folds alone."""

    @property
    def title(self) -> str:
        return f"{self.name}, fold {self.fold + 1}"

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | dump_stage_settings("lasso", self.lasso or ())

    @property
    def stages(self) -> list[TrainingWorkload]:
        test_count = self.jet_count / self.fold_count
        validation_count = (self.jet_count - test_count) * self.recipe.validation
        training_count = self.jet_count - test_count - validation_count
        selection_stages = [TrainingWorkload(*self.lasso, training_count)] if self.lasso else []
        return [
            *selection_stages,
            TrainingWorkload(self.model, self.recipe, training_count, validation_count, test_count),
        ]

    def run(
        self, sample: Sample, hardware: Hardware, checkpoint_directory: Path | None, progress: bool
    ) -> dict[str, Any]:
        test_count = int((sample.assign_folds(self.fold_count) == self.fold).sum())
        fields: dict[str, Any] = {"folds": self.fold_count, "test_jets": test_count}

        def train_tagger(training: Sample) -> Tagger:
            features = self.features
            if self.lasso:
                selection = select_with_lasso(training, *self.lasso, hardware, features=features, progress=progress)
                features = selection.features
                fields["selected"] = list(features.fields)
            arguments = training, self.model, self.recipe, hardware
            tagger = fit(*arguments, features=features, checkpoints=checkpoint_directory, progress=progress)
            fields.update(summarise_tagger(tagger))
            return tagger

        tagger = fit_fold(sample, train_tagger, self.fold, self.fold_count)
        metrics = evaluate_fold(sample, tagger, self.fold, self.fold_count)
        accuracies = {name: round(class_metrics["accuracy"], 6) for name, class_metrics in metrics["per_class"].items()}
        return fields | {"scores": collect_scores([metrics]), "per_class": accuracies}


def run_jrm_study(
    source: Source,
    options: TrainingOptions,
    schedule: ScheduleOptions,
    *,
    output: str | PathLike[str],
    rows: str | Iterable[str] | None = None,
    folds: int = 10,
) -> list[TrialResult]:
    """Rerun the JRM paper's Tables 1–7 and its distributions. A second call runs only the missing trainings.

    Args:
        source: The labelled jets.
        output: A directory for rows.jsonl, table.md and report.html.
        rows: Run only these rows, such as "jrm,all".
        folds: The number of cross-validation folds.
        schedule: How the trainings are scheduled.
        options: The recipe, the hardware and the models' settings.

    Returns:
        Every row in `output`.

    Raises:
        JetsymError: If an option or an input is invalid, or `output` holds another study or rows with other settings.

    Examples:
        >>> rows = jetsym.study_jrm(
        ...     "examples/data/quark_gluon_test.root", output="jrm", label="label", radius=0.4, rows="jrm", folds=2,
        ...     widths=(16,), epochs=1, progress=False,
        ... )
        >>> [(row.name, row.fold) for row in rows]
        [('jrm', 0), ('jrm', 1)]
    """
    validate_fold_count(folds)
    study = Study(source, options, schedule, Path(validate_path("output", output)))
    names = select_row_names(rows, JRM_ROWS)
    lasso_fields = [*Lasso.model_fields, *Recipe.model_fields]
    overrides = Overrides(options.overrides, {row.model for row in JRM_ROWS.values()}, lasso=lasso_fields)
    lasso = Lasso.from_values(
        {"count": _SELECTED_FEATURE_COUNT} | overrides.get_values("lasso", Lasso.model_fields, require_prefix=True)
    )
    lasso_stage = lasso, Lasso.recipe.but(**overrides.get_values("lasso", Recipe.model_fields))
    models = {name: overrides.create_model(JRM_ROWS[name].model) for name in names}
    # With ten folds this is the paper's 80:10:10.
    recipes = {
        name: overrides.create_recipe(model, validation=1 / 9, best_by="accuracy") for name, model in models.items()
    }

    # Only `jrm_emd` is expensive. All other sets are always computed, so one cached sample serves any `rows`.
    feature_sets = dict.fromkeys(
        [*jrm_report.PLOTTED_FEATURES, *(feature_set for row in JRM_ROWS.values() for feature_set in row.features)]
    )
    if not any("jrm_emd" in JRM_ROWS[name].features for name in names):
        del feature_sets["jrm_emd"]
    sample = study.load_sample(InputRequirements(tuple(feature_sets), KINEMATICS))
    trials = [
        FoldTrial(
            name=name,
            jet_count=len(sample),
            fold=fold,
            fold_count=folds,
            model=models[name],
            recipe=recipes[name],
            features=Features(JRM_ROWS[name].features) if JRM_ROWS[name].features else None,
            lasso=lasso_stage if name == "selected" else None,
        )
        for fold in range(folds)  # the outer loop, so that an interrupted study has the same folds for every row
        for name in names
    ]
    return study.run(trials, sample, ("jrm", folds), partial(jrm_report.write_report, study.output_directory, sample))


study_jrm = expand_keywords(run_jrm_study, "study_jrm", **STUDY_KEYWORDS)
