"""`ArraySource`: a `Source` of awkward arrays, whose samples are computed by the same code as those of files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self, cast

import awkward as ak
import numpy as np
import xxhash

from ..errors import JetsymError
from ..execution.variables import list_observable_fields
from ..ntuples import Chunk
from ..observables import Features, get_radius_parameter
from ..observables.adapter import get_layout, is_dask
from ..observables.particles import can_derive_field
from .array_chunks import ArrayChunk, JetColumns
from .array_columns import flatten_particles, split_jets
from .assembly import ArrayOrigin, SampleAssembler
from .chunks import SampleChunk, compute_sample_chunk
from .inputs import InputRequirements, Inputs
from .labels import ARRAY_COLUMNS
from .normalisation import NormalisedWeight
from .sample import Sample
from .source import Source
from .storage import MemoryWriter

_CHUNK_PARTICLE_COUNT = 1_000_000  # bounds the memory of temporary arrays
_FILE_OPTIONS = ("classes", "tree", "puppi", "branches", "event_weight")


def is_particle_array(value: object) -> bool:
    """Return whether `value`, given in place of files, is an awkward or dask-awkward array."""
    return isinstance(value, ak.Array) or is_dask(value)


@dataclass(frozen=True)
class ArraySource(Source):
    """Jets in memory. `files` is the array of their particles. The sample is computed in this process, uncached."""

    arrays: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that are arrays, by the name in `ARRAY_COLUMNS` that `label_options` refers to."""
    jets: Any = None
    events: Any = None

    @classmethod
    def from_keywords(cls, parts: ak.Array, options: Mapping[str, Any]) -> Self:
        """Create a source from the keywords of `jetsym.train`, of which the per-jet ones may be arrays."""
        options = {name: value for name, value in options.items() if value is not None}
        if is_dask(parts):
            raise JetsymError("The particles are a dask-awkward array. Call its compute() first, or pass files.")
        for name in (name for name in _FILE_OPTIONS if name in options):
            raise JetsymError(f"{name}= applies to files, not to an array of particles. Leave it out.")
        records = {name: options.pop(name, None) for name in ("jets", "events")}
        for name, value in records.items():
            if not (value is None or isinstance(value, Mapping) or (isinstance(value, ak.Array) and value.fields)):
                raise JetsymError(f"With an array of particles, {name}= is an array of records or a dict of arrays.")
        arrays = {}
        for keyword, column_name in ARRAY_COLUMNS.items():
            if isinstance(value := options.get(keyword), Real):
                options[keyword] = str(value)
            elif value is not None and not isinstance(value, str):
                arrays[column_name], options[keyword] = value, column_name
        return cls(**vars(Source.of(None, options)) | {"files": parts}, arrays=arrays, **records)

    def sample(
        self, requirements: InputRequirements | Inputs, features: Features | None = None, *, labelled: bool = True
    ) -> Sample:
        """Compute the sample. The arguments are those of `Source.sample`."""
        if labelled and not self.label_options.has_labels:
            raise JetsymError("The jets have no labels. Pass them as label=, with one value per jet or per event.")
        if NormalisedWeight.parse(self.label_options.weight):
            raise JetsymError("sum_weights is summed over files. For arrays, pass the normalised weights as weight=.")
        inputs, writer = self._resolve_inputs(requirements, features), MemoryWriter()
        assembler = SampleAssembler(self.label_options, (), {})
        summary = assembler.append_file(writer, self._compute_chunks(inputs))
        tables = writer.create_tables()
        origin = ArrayOrigin(xxhash.xxh3_128_hexdigest(tables["jet_hash"].load()[0].tobytes()))
        return assembler.assemble_sample(inputs, tables, [(origin, summary)])

    def _resolve_inputs(self, requirements: InputRequirements | Inputs, features: Features | None) -> Inputs:
        radius = self.read_options.radius or get_radius_parameter(self.files)
        if isinstance(requirements, Inputs):
            if radius and not np.isclose(radius, requirements.radius):
                raise JetsymError(f"The tagger is for jets of radius {requirements.radius:g}, not {radius:g}.")
            return requirements
        if radius is None:
            raise JetsymError("The jet radius of the particles is unknown. Pass it, as in radius=0.8.")
        return Inputs.of(requirements, {"pt", *get_layout(self.files).fields}, radius=radius, features=features)

    def _compute_chunks(self, inputs: Inputs) -> Iterator[SampleChunk]:
        expressions = [*self.label_options.expressions, *(self.spectators or ())]
        fields, available_fields = (*inputs.particle_fields, *list_observable_fields(expressions)), self.files.fields
        # A missing field is reported by the computation that needs it.
        lists, axes = flatten_particles(
            self.files, [name for name in fields if can_derive_field(available_fields, name)]
        )
        particles, entry_indices = ak.Array(lists), axes.entry_indices
        if radius := self.read_options.radius or get_radius_parameter(self.files):
            particles = ak.with_parameter(particles, "radius", radius)
        trained_on = self.read_options.trained_on
        columns = JetColumns(axes, self.arrays, self.jets, self.events, trained_on.jets if trained_on else None)
        for name in (name for name in self.label_options.label if "*" not in name):
            columns.read_column(name, allow_rows=True)  # only a label may be one-hot
        for jet_slice in split_jets(np.asarray(lists.offsets), entry_indices, _CHUNK_PARTICLE_COUNT):
            chunk = ArrayChunk(particles[jet_slice], entry_indices[jet_slice], columns, jet_slice)
            yield compute_sample_chunk(inputs, self.label_options, cast(Chunk, chunk), spectators=self.spectators)
