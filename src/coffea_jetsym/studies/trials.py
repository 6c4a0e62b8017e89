"""A trial is one training of a study, with its evaluation. This module has the base class and its helpers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._utils.options import Options
from ..datasets.sample import Sample
from ..errors import make_unknown_name_error
from ..observables import Features
from ..training import Architecture, Hardware, Recipe, Tagger, TrainingWorkload
from .results import TrialKey


@dataclass(frozen=True, kw_only=True)
class Trial(ABC):
    """The specification of one training, for the table row `name`."""

    name: str
    jet_count: int
    fold: int = 0
    model: Architecture
    recipe: Recipe
    features: Features | None = None

    @property
    def key(self) -> TrialKey:
        return self.name, self.jet_count, self.fold

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def settings(self) -> dict[str, Any]:
        """All settings that determine the result. The machine-specific directory of pretrained weights is excluded."""
        model = self.model.model_dump(mode="json", exclude={"folder"})
        return {"architecture": self.model.name, **model, **self.recipe.model_dump(mode="json")}

    @property
    @abstractmethod
    def stages(self) -> list[TrainingWorkload]: ...

    @abstractmethod
    def run(
        self, sample: Sample, hardware: Hardware, checkpoint_directory: Path | None, progress: bool
    ) -> dict[str, Any]:
        """Train and evaluate, and return the measured fields of a `TrialResult`."""


def dump_stage_settings(prefix: str, option_groups: Iterable[Options]) -> dict[str, Any]:
    """Return the fields of `option_groups` as JSON values, with keys of the form `<prefix>.<field>`."""
    return {
        f"{prefix}.{name}": value
        for options in option_groups
        for name, value in options.model_dump(mode="json").items()
    }


def summarise_tagger(tagger: Tagger) -> dict[str, int]:
    """Return the fields of a `TrialResult` that describe `tagger`."""
    assert tagger.card.training
    return {
        "epochs": len(tagger.history),
        "best_epoch": tagger.card.training.best_epoch,
        "parameters": sum(parameter.numel() for parameter in tagger.network.parameters()),
        "inputs": len(tagger.inputs.columns.get("features", ())),
    }


def collect_scores(test_metrics: Sequence[dict[str, Any]]) -> dict[str, list[float]]:
    """Convert results of `performance`, one for each test set, to `TrialResult.scores`."""
    return {name: [round(metrics[name], 6) for metrics in test_metrics] for name in ("auc", "accuracy", "loss")}


def select_row_names(requested: str | Iterable[str] | None, available: Collection[str]) -> list[str]:
    """Return the distinct `requested` row names in their order, or all `available` ones if none is requested."""
    names = requested.replace(",", " ").split() if isinstance(requested, str) else list(requested or ())
    for name in names:
        if name not in available:
            raise make_unknown_name_error("row", name, available)
    return list(dict.fromkeys(names or available))
