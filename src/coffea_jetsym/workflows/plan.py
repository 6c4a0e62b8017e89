"""The options of a training, and their resolution against an architecture."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat
from pydantic.fields import FieldInfo

from .._utils.files import lock_output
from .._utils.logging import logger
from .._utils.options import Options
from .._utils.staleness import require_writable
from ..datasets.branch_inputs import NamedExpressions
from ..datasets.inputs import InputRequirements
from ..datasets.sample import Sample
from ..datasets.source import Source
from ..datasets.summary import describe_sample
from ..errors import JetsymError, make_unknown_name_error
from ..observables import Features
from ..training import Architecture, Hardware, Recipe, find_device, find_precision, validate_architecture_size
from .keywords import KeywordGroup
from .source_keywords import SOURCE_KEYWORDS


class TrainingOptions(Options):
    """The user's choices for a training. The defaults of `overrides` depend on the architecture."""

    features: Any = None
    """The observables of a model that takes a table: `Features` or their names. Its particle selection applies to
    every model. "none" or an empty list leaves only the jet inputs."""
    jet_inputs: NamedExpressions = ()
    """Further inputs from per-jet branches: a list of expressions, or a dict of names and expressions."""
    particle_inputs: NamedExpressions = ()
    """Further inputs of a particle model from per-particle branches, such as `["d0", "dz"]` or `{"d0": "tanh(d0)"}`."""
    min_pt: NonNegativeFloat | None = None
    """Drop particles below this pT, in GeV."""
    charged_only: bool | None = None
    """Drop neutral particles."""
    hardware: Hardware = Hardware()
    overrides: dict[str, Any] = {}  # noqa: RUF012
    """Settings of the recipe and of the architecture, by name."""

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Sort flat keywords into the inputs, `hardware` and `overrides`."""
        selection = {name: keywords[name] for name in _SELECTION_NAMES if name in keywords}
        hardware = Hardware(**Hardware.select_fields(keywords))
        overrides = {name: keywords[name] for name in keywords if name not in {*selection, *Hardware.model_fields}}
        return cls(**selection, hardware=hardware, overrides=overrides)

    @property
    def excludes_features(self) -> bool:
        return isinstance(self.features, str | list | tuple) and self.features in ("none", ["none"], ("none",), [], ())

    def resolve_requirements(self, architecture: Architecture) -> InputRequirements:
        """Return the inputs that `architecture` needs, with the jet and particle inputs added."""
        requirements = replace(architecture.needs, jet_inputs=self.jet_inputs, particle_inputs=self.particle_inputs)
        if requirements.features and self.excludes_features and not self.jet_inputs:
            raise JetsymError(f"Without features, the {architecture.name} model needs a --jet-input.")
        return replace(requirements, features=()) if self.excludes_features else requirements

    def resolve_features(self, default_names: str | Iterable[str]) -> Features:
        """Return `features`, or else `default_names`, with `min_pt` and `charged_only` applied."""
        names = default_names if self.excludes_features else self.features or default_names
        features = names if isinstance(names, Features) else Features(names)
        return Features(
            **features.model_dump() | self.model_dump(include={"min_pt", "charged_only"}, exclude_none=True)
        )


_SELECTION_NAMES = ("features", "jet_inputs", "particle_inputs", "min_pt", "charged_only")
TRAINING_KEYWORDS: KeywordGroup = KeywordGroup(
    {name: TrainingOptions.model_fields[name] for name in _SELECTION_NAMES}
    | {
        name: FieldInfo(annotation=field.annotation, description=field.description)
        for name, field in Recipe.model_fields.items()
    }
    | Hardware.model_fields,
    TrainingOptions.from_keywords,
    settings_description="Settings of the architecture. Like those of the recipe, they have a default for each model.",
)


@dataclass(frozen=True)
class TrainingPlan:
    """A training's options, resolved and validated before any file is read."""

    source: Source
    architecture: Architecture
    features: Features
    recipe: Recipe
    hardware: Hardware
    requirements: InputRequirements

    @classmethod
    def resolve(
        cls,
        source: Source,
        options: TrainingOptions,
        architecture: Architecture,
        *,
        default_recipe: Recipe | None = None,
        other_names: Iterable[str] = (),
    ) -> Self:
        """Apply `options.overrides` to `architecture` and its recipe. The caller applies those in `other_names`."""
        setting_names = [*type(architecture).model_fields, *Recipe.model_fields, *other_names]
        for name in options.overrides.keys() - setting_names:
            raise make_unknown_name_error(
                "setting", name, [*setting_names, *Hardware.model_fields, *SOURCE_KEYWORDS.fields]
            )
        architecture = architecture.but(**architecture.select_fields(options.overrides))
        recipe = (default_recipe or architecture.get_default_recipe()).but(**Recipe.select_fields(options.overrides))
        features = options.resolve_features(architecture.needs.features or "jrm")
        requirements = options.resolve_requirements(architecture)
        is_used = requirements.features or options.excludes_features or features.min_pt or features.charged_only
        if options.features and not is_used:
            logger.warning("The %s model takes no table of features, so `features` is not used.", architecture.name)
        find_precision(options.hardware, find_device(options.hardware.device))
        validate_architecture_size(architecture, features, requirements)
        return cls(source, architecture, features, recipe, options.hardware, requirements)

    @property
    def progress(self) -> bool:
        return self.source.execution.progress

    @property
    def checkpoint_directory(self) -> Path:
        return self.source.cache / "checkpoints"

    def load_sample(self) -> Sample:
        """Return the labelled jets with the architecture's inputs."""
        sample = self.source.sample(self.requirements, self.features)
        sample.require_classes()
        if self.progress:
            logger.info(describe_sample(sample))
        return sample

    def lock_output(self, path: Path | None) -> AbstractContextManager[None]:
        """Lock the output file `path`, if there is one. Of the processes of one training, only the first does."""
        is_distributed = self.hardware.devices * self.hardware.nodes > 1
        if path is None or (is_distributed and int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)):
            return nullcontext()
        require_writable(path, overwrite=True)
        return lock_output(path.parent, name=path.name)
