"""The definition and computation of a model's inputs, shared by training and scoring."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from .._utils.options import Options
from ..errors import JetsymError, make_unknown_name_error
from ..observables import Features, Image, Jets, centre_particles, compute_sparse_pixels, get_radius_parameter
from ..observables.adapter import get_layout
from ..observables.image import CHANNELS
from ..observables.particles import can_derive_field
from .branch_inputs import NamedExpressions, evaluate_inputs, find_jet_columns, flatten_jet_columns, list_input_branches
from .conventions import (
    ExtentQuantiles,
    compute_extents,
    require_pdg_ids,
    validate_id_fractions,
    validate_particle_values,
    validate_radius,
)
from .tables import Table

KINEMATICS = ("z", "x", "y")
"""The first particle columns: pT fraction, Δη and Δφ. Padding has z = 0."""
_OPTIONAL_FIELDS = {"charge": "charge", "pdg_id": "pdgId"}  # particle column: the field that it comes from


@dataclass(frozen=True)
class InputRequirements:
    """The kinds of input that an architecture requires. `a | b` is the union of two requirements."""

    features: tuple[str, ...] = ()
    """The default sets and fields of observables. The user's `features` replace them."""
    particles: tuple[str, ...] = ()
    """The particle columns: `KINEMATICS`, optionally followed by "charge" and "pdg_id", used if the jets have them."""
    image: Image | None = None
    """The image whose non-zero pixels are the input."""
    jet_inputs: NamedExpressions = ()
    particle_inputs: NamedExpressions = ()
    """The user's expressions of per-jet and per-particle branches. An architecture leaves these empty."""

    def __or__(self, other: InputRequirements) -> InputRequirements:
        particles = tuple(dict.fromkeys(self.particles + other.particles))
        return InputRequirements(
            self.features or other.features,
            particles,
            self.image or other.image,
            self.jet_inputs or other.jet_inputs,
            self.particle_inputs or other.particle_inputs,
        )


class TrainingStatistics(Options):
    """Properties of a tagger's training jets, which the jets that it scores are compared with."""

    extent: ExtentQuantiles | None = None
    id_fractions: tuple[float, ...] = ()
    """From `compute_id_fractions`. Empty unless the model uses generator ids."""
    has_jets_without_ids: bool = False


class Inputs(Options):
    """The complete specification of the conversion from a jet's particles to a network's tensors.

    A batch holds, for each kind that is set, one float32 tensor, zero-padded where jets differ in length:

    - `features`: (jets, fields)
    - `particles`: (jets, particles, columns), in descending order of pT
    - `pixels`: (jets, non-zero pixels, 2 + channels): row, column, then the image's channels
    - `jet_inputs`: (jets, inputs), unscaled. It may hold NaN and infinities
    - `particle_inputs`: (jets, particles, inputs), likewise, for the particles of `particles`
    """

    radius: PositiveFloat
    min_pt: NonNegativeFloat = 0.0
    charged_only: bool = False
    features: Features | None = None
    particles: tuple[str, ...] = ()
    image: Image | None = None
    jet_inputs: NamedExpressions = Field(default=(), exclude_if=lambda value: not value)
    particle_inputs: NamedExpressions = Field(default=(), exclude_if=lambda value: not value)
    for_training: bool = Field(default=False, exclude_if=lambda value: not value)
    """If true, jets of any extent are valid, and `compute_tables` adds the table `extent` for `compute_statistics`."""
    statistics: TrainingStatistics | None = Field(default=None, exclude_if=lambda value: value is None)
    """Set in a tagger's inputs. It affects no input value."""

    @classmethod
    def of(
        cls,
        requirements: InputRequirements,
        available_fields: Collection[str],
        *,
        radius: float,
        features: Features | None = None,
    ) -> Self:
        """Resolve `requirements` for particles that have `available_fields`.

        `features` replaces the default observables, and sets the particle selection (`min_pt`, `charged_only`).
        """
        min_pt, charged_only = (features.min_pt, features.charged_only) if features else (0.0, False)
        resolved_features = None
        if requirements.features:
            empty_particles = ak.zip(dict.fromkeys(available_fields, np.empty(0)))
            fields = (features or Features(requirements.features)).resolve_fields(empty_particles).specs
            if any(isinstance(spec, Image) for spec in fields.values()):
                raise JetsymError("A table of features cannot hold `images`. Train an image model on them: --arch cnn.")
            resolved_features = Features(fields, min_pt=min_pt, charged_only=charged_only)
        particles = tuple(
            name
            for name in requirements.particles
            if name in KINEMATICS or can_derive_field(available_fields, _OPTIONAL_FIELDS[name])
        )
        values: dict[str, Any] = {
            "radius": radius,
            "min_pt": min_pt,
            "charged_only": charged_only,
            "for_training": True,
        }
        values |= {"jet_inputs": requirements.jet_inputs, "particle_inputs": requirements.particle_inputs}
        return cls.from_values(
            {**values, "features": resolved_features, "particles": particles, "image": requirements.image}
        )

    def restrict_to(self, requirements: InputRequirements, features: Features | None = None) -> Self:
        """Return the subset of these inputs that meets `requirements`, limited to `features` if that is set.

        All jet inputs are kept, and can replace the features. All particle inputs are kept if particles are required.
        """
        for kind in ("particles",) if self.jet_inputs else ("features", "particles"):
            if getattr(requirements, kind) and not getattr(self, kind):
                raise JetsymError(f"The model takes {kind}, which the sample lacks. Build it with the model's needs.")
        if requirements.image and requirements.image != self.image:
            raise JetsymError(f"The model takes the image ({requirements.image}), which the sample lacks. Rebuild it.")
        selected_features = self.features if requirements.features else None
        if selected_features and features and features.names != selected_features.names:
            if missing_names := [name for name in features.fields if name not in selected_features.fields]:
                raise make_unknown_name_error("feature", missing_names[0], selected_features.fields, where="the sample")
            selected_features = Features(features.fields, min_pt=self.min_pt, charged_only=self.charged_only)
        particles = tuple(name for name in requirements.particles if name in self.particles)
        return self.but(
            features=selected_features,
            particles=particles,
            image=requirements.image,
            particle_inputs=self.particle_inputs if particles else (),
            for_training=False,
            statistics=None,
        )

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The names along the last axis of each tensor."""
        names_by_kind = {
            "features": tuple(self.features.fields) if self.features else (),
            "particles": self.particles,
            "pixels": ("row", "column", *CHANNELS[self.image.channels]) if self.image else (),
            "jet_inputs": tuple(dict(self.jet_inputs)),
            "particle_inputs": tuple(dict(self.particle_inputs)),
        }
        return {kind: names for kind, names in names_by_kind.items() if names}

    @property
    def particle_fields(self) -> tuple[str, ...]:
        """The optional particle fields that are read."""
        fields = {_OPTIONAL_FIELDS[name] for name in self.particles if name in _OPTIONAL_FIELDS}
        fields.update(list_input_branches(self.particle_inputs))
        if self.charged_only:
            fields.add("charge")
        for spec in (self.features, self.image):
            fields.update(spec.particle_fields if spec else ())
        return tuple(sorted(fields))

    @property
    def jet_fields(self) -> tuple[str, ...]:
        """The per-jet branches that the jet inputs read."""
        return list_input_branches(self.jet_inputs)

    @property
    def selection_options(self) -> dict[str, Any]:
        """The keyword arguments for `centre_particles` and `map_jets`."""
        options = {"radius": self.radius, "min_pt": self.min_pt, "charged_only": self.charged_only}
        return {**options, "fields": self.particle_fields}

    def find_jet_columns(self, parts: ak.Array, jets: Any, collection_name: str | None = None) -> dict[str, Any]:
        """Return the columns of `jets` for `jet_fields`. Raise if any branch of a jet or particle input is missing."""
        columns = find_jet_columns(jets, self.jet_fields, collection_name) if self.jet_inputs else {}
        available_fields, problems = get_layout(parts).fields, []
        if names := [name for name in self.jet_fields if name not in columns]:
            remedy = "for arrays, pass jets=events.FatJet or similar, or jets=events to include per-event branches"
            problems.append(f"the per-jet branches {', '.join(names)} ({remedy})")
        particle_names = list_input_branches(self.particle_inputs) if available_fields else ()
        if names := [name for name in particle_names if not can_derive_field(available_fields, name)]:
            remedy = f"for arrays, pass fields={names} to jetsym.constituents"
            problems.append(f"the per-particle branches {', '.join(names)} ({remedy})")
        if problems:
            raise JetsymError(f"The model's inputs need branches that are missing: {', and '.join(problems)}.")
        return columns

    def compute_jet_table(self, parts: ak.Array, jet_columns: Mapping[str, Any]) -> np.ndarray | None:
        """Return the jet inputs of the jets of `parts`, if there are any, from the result of `find_jet_columns`."""
        return evaluate_inputs(self.jet_inputs, *flatten_jet_columns(jet_columns, parts)) if self.jet_inputs else None

    def centre_particles(self, parts: ak.Array) -> Jets:
        """Apply the particle selection to `parts`, and return the centred, validated jets as flat buffers."""
        self.validate_radius_parameter(parts)
        jets = centre_particles(parts, **self.selection_options)
        self.validate_jets(jets, has_radius_parameter=get_radius_parameter(parts) is not None)
        return jets

    def validate_radius_parameter(self, parts: ak.Array) -> None:
        """Raise if `parts` has a `radius` parameter that differs from `self.radius`."""
        radius_parameter = get_radius_parameter(parts)
        if radius_parameter is not None and not np.isclose(radius_parameter, self.radius):
            raise JetsymError(
                f"The model is for jets of radius {self.radius:g}, and these have {radius_parameter:g}. "
                "Use another collection, or a tagger trained on this one."
            )

    def validate_jets(self, jets: Jets, *, has_radius_parameter: bool) -> None:
        """Raise if the particle values or the jets' extent contradict these inputs."""
        validate_particle_values(jets)
        if not self.for_training:
            validate_radius(
                jets,
                self.radius,
                self.statistics.extent if self.statistics else None,
                has_radius_parameter=has_radius_parameter,
            )
        if self.statistics and not self.statistics.has_jets_without_ids and "pdg_id" in self.particles:
            require_pdg_ids(jets)
        if self.statistics and self.statistics.id_fractions and "pdg_id" in self.particles:
            validate_id_fractions(jets.pdg_id, self.statistics.id_fractions)

    def compute_tables(self, jets: Jets, jet_table: np.ndarray | None = None) -> tuple[dict[str, Table], np.ndarray]:
        """Return the input tables of `jets`, and a mask of the valid jets whose features are all finite.

        `jet_table` is the result of `compute_jet_table` for the same jets.
        """
        tables, is_usable = {}, np.array(jets.is_valid, bool)
        if self.features:
            values = self.features.compute_table(jets, fill_undefined=True)
            is_usable &= np.isfinite(values).all(axis=1)
            tables["features"] = Table(values)
        if self.particles:
            values = np.stack([getattr(jets, name) for name in self.particles], axis=1, dtype=np.float32)
            tables["particles"] = Table(values, jets.offsets)
        if self.image:
            offsets, *pixels = compute_sparse_pixels(jets, self.image)
            tables["pixels"] = Table(np.column_stack(pixels).astype(np.float32), offsets)
        if jet_table is not None:
            tables["jet_inputs"] = Table(jet_table)
        if self.particle_inputs:
            values = evaluate_inputs(self.particle_inputs, jets.extras, len(jets.z))
            tables["particle_inputs"] = Table(values, jets.offsets)
        if self.for_training:
            tables["extent"] = Table(compute_extents(jets)[:, None])
        return tables, is_usable
