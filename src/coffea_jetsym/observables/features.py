"""A selection of observables, and of the particles that they are computed on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import awkward as ak
import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from .._utils.plugins import Plugin
from ..errors import JetsymError
from ..kernels.jit import Array
from . import evaluation
from .adapter import get_layout
from .image import Image
from .jets import Jets
from .particles import can_derive_field
from .plugin import list_spec_plugins
from .registry import FEATURE_SETS, get_set_name, get_specs
from .spec import Spec
from .validation import convert_to_list, validate_positive


@contextmanager
def _convert_pydantic_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        causes = (" ".join([*map(str, detail["loc"]), detail["msg"]]) for detail in error.errors())
        raise JetsymError(f"Invalid Features: {'; '.join(causes)}") from error
    except TypeError as error:  # pydantic passes unknown keys on to __init__
        raise JetsymError(f"Invalid Features: {error}") from error


class Features(BaseModel):
    """Observables to compute together. Immutable, and serialisable with pydantic's `model_dump_json`.

    Args:
        names: Feature sets (`jrm`, `nsub`, `efp`, `basic`, `standard`, `images`, ...) and field names, as a list or a
            comma-separated string. The suffixes `_sd` and `_trim` groom the jet first. Only
            what these fields need is computed.
        min_pt: Particles below this pT, in GeV, are dropped before centring.
        charged_only: Whether neutral particles are dropped before centring.

    Raises:
        JetsymError: If a name is unknown, or `min_pt` or `charged_only` is invalid.

    Examples:
        >>> jetsym.Features("tau2_b1, n_particles", min_pt=1.0).fields
        ('tau2_b1', 'n_particles')
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    names: tuple[str, ...]
    min_pt: float
    charged_only: bool

    def __init__(self, names: str | Iterable[str] = "jrm", *, min_pt: float = 0.0, charged_only: bool = False) -> None:
        items = convert_to_list("names", names)
        if not all(isinstance(item, str) for item in items):
            raise JetsymError("names must be a string or an iterable of strings.")
        unique_names = tuple(dict.fromkeys(" ".join(items).replace(",", " ").split()))
        if not unique_names:
            raise JetsymError(f"names is empty. Pass field names, or some of the sets {', '.join(FEATURE_SETS)}.")
        min_pt = validate_positive("min_pt", min_pt, allow_zero=True)
        with _convert_pydantic_errors():
            super().__init__(names=unique_names, min_pt=min_pt, charged_only=charged_only)
        _ = self.specs  # an unknown name must raise here, not on a worker

    def __setattr__(self, name: str, value: Any) -> None:
        with _convert_pydantic_errors():
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[Any, Any]:
        return super().__getstate__() | {"plugins": self.plugins}  # unpickling a plug-in registers it

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Call pydantic's `model_validate`, raising `JetsymError` for invalid input."""
        with _convert_pydantic_errors():
            return super().model_validate(obj, **options)

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        """Call pydantic's `model_validate_json`, raising `JetsymError` for invalid input."""
        with _convert_pydantic_errors():
            return super().model_validate_json(json_data, **options)

    def __call__(self, parts: ak.Array, *, radius: float | None = None) -> ak.Array:
        """Compute all the fields for each jet.

        Args:
            parts: An array whose innermost lists are the particles of one jet.
            radius: The jet radius R. The default is the one that `constituents` stored in `parts`.

        Returns:
            One record per jet, with the outer axes of `parts`. Scalar fields are float32, and images are sparse.

        Raises:
            JetsymError: If `parts` is invalid, or a field needs a radius or a particle field that is missing.

        Examples:
            >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
            >>> jetsym.Features("n_particles, tau1_b1")(parts, radius=0.4).tolist()
            [{'n_particles': 2.0, 'tau1_b1': 0.5}]
        """
        specs = self.resolve_fields(parts).specs
        return evaluation.map_specs(
            parts,
            specs.values(),
            lambda jets: evaluation.compute_record_layout(jets, specs),
            radius,
            self.min_pt,
            self.charged_only,
        )

    @property
    def specs(self) -> dict[str, Spec]:
        """The spec of each field, by name. The set `basic` contributes all its fields."""
        specs: dict[str, Spec] = {}
        for name in self.names:
            specs |= get_specs(name)
        return specs

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the output fields, in order."""
        return tuple(self.specs)

    @property
    def plugins(self) -> list[Plugin]:
        """The registered observables that the fields use."""
        return list_spec_plugins(self.specs.values())

    @property
    def particle_fields(self) -> tuple[str, ...]:
        """The optional particle fields that are read: a subset of charge, mass and pdgId."""
        fields = evaluation.collect_particle_fields(self.specs.values())
        return tuple(sorted({*fields, "charge"})) if self.charged_only else fields

    @property
    def fill_values(self) -> dict[str, float]:
        """The value that a model gets in place of NaN, for each field that can be undefined on a valid jet."""
        return {name: spec.fill_value for name, spec in self.specs.items() if spec.fill_value is not None}

    @property
    def needs_radius(self) -> bool:
        """Whether any field depends on the jet radius."""
        return any(spec.needs_radius for spec in self.specs.values())

    @property
    def irc_safe(self) -> bool:
        """Whether every field, with this particle selection, is infrared and collinear safe."""
        return not self.min_pt and not self.charged_only and all(spec.irc_safe for spec in self.specs.values())

    def resolve_fields(self, parts: ak.Array) -> Self:
        """Replace the set `basic`, groomed or not, by those of its fields that can be computed from `parts`.

        Args:
            parts: An array of particles. Only its field names are read.

        Returns:
            Features whose output fields no longer depend on the input.

        Raises:
            JetsymError: If the set `basic` is requested and `parts` is not an array.

        Examples:
            >>> parts = ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0})
            >>> jetsym.Features("basic").resolve_fields(parts).fields
            ('n_particles', 'sum_pt', 'sum_mass', 'pt_dispersion', 'mean_radius')
        """
        if not (basic_sets := [name for name in self.names if get_set_name(name) == "basic"]):
            return self
        available_fields = get_layout(parts).fields
        expansions = {
            set_name: [
                name
                for name, spec in get_specs(set_name).items()
                if all(can_derive_field(available_fields, field) for field in spec.particle_fields)
            ]
            for set_name in basic_sets
        }
        names = [field_name for name in self.names for field_name in expansions.get(name, [name])]
        return type(self)(names, min_pt=self.min_pt, charged_only=self.charged_only)

    def compute_table(self, jets: Jets, *, fill_undefined: bool = False) -> Array:
        """Compute the scalar fields of jets that are already centred. Images are omitted.

        Args:
            jets: The result of `centre_particles`, with this particle selection and these `particle_fields`.
            fill_undefined: Whether to replace NaN by `fill_values` for valid jets, as model inputs require.

        Returns:
            A float32 array of shape (jets, scalar fields).

        Raises:
            JetsymError: If a jet has too many particles for the requested fields, or the result exceeds the memory.

        Examples:
            >>> from coffea_jetsym.observables import centre_particles
            >>> jets = centre_particles(ak.zip({"pt": [[5.0, 5.0]], "eta": [[-0.2, 0.2]], "phi": 0.0}))
            >>> jetsym.Features("n_particles, sum_pt").compute_table(jets).tolist()
            [[2.0, 10.0]]
        """
        specs = tuple(spec for spec in self.specs.values() if not isinstance(spec, Image))
        table = evaluation.compute_table(jets, specs)
        for column, spec in zip(table.T, specs, strict=True):
            if fill_undefined and spec.fill_value is not None:
                column[np.isnan(column) & jets.is_valid] = spec.fill_value
        return table
