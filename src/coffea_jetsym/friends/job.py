"""Compute a chunk's rows of the friend file, and its counts for the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, Self

import awkward as ak
import numpy as np
from awkward.contents import Content, NumpyArray, RecordArray

from .._utils.plugins import compute_plugin_digests
from ..errors import JetsymError
from ..execution.variables import JetVariables, list_observable_fields, list_used_plugins
from ..expressions import list_names, parse_expression
from ..ntuples import Chunk, Collection, ReadOptions
from ..ntuples.columns import canonicalise_name
from ..ntuples.particles import group_by_entry
from ..observables import Features
from .counts import Counts
from .images import build_pixel_branches
from .taggers import DEFAULT_TAGGER_NAME, Tagger, TaggerArgument, load_taggers, select_scored_collections

type StringOrStrings = str | Iterable[str] | None


class ChunkResult(NamedTuple):
    rows: ak.Array
    """One record per entry. A list of records is written as a counter branch and one branch per record field."""
    counts: Counts


@dataclass(frozen=True)
class Job:
    """A picklable function from a range of entries, as one chunk per collection, to its features and scores."""

    features: Features | None = None
    taggers: Mapping[str, Tagger] = field(default_factory=dict)
    """By the name that starts their fields."""
    jets: tuple[str, ...] = ()
    """The requested collections. If there are none, each tagger's default collection, or else the file's."""
    cuts: tuple[str, ...] = ()

    @classmethod
    def from_arguments(
        cls, features: Any, tagger: TaggerArgument = None, jets: StringOrStrings = None, cut: StringOrStrings = None
    ) -> Self:
        """Create a job from `run`'s arguments. `features` may be a tagger. If both are None, the job computes JRMs."""
        if isinstance(features, Tagger) and tagger is None:
            features, tagger = None, features
        taggers = load_taggers(tagger)
        if not isinstance(features, Features) and (features is not None or not taggers):
            features = Features("jrm" if features is None else features)
        return cls(features, taggers, _convert_to_strings("jets", jets), _convert_to_strings("cut", cut))

    def __post_init__(self) -> None:
        for cut in self.cuts:
            parse_expression(cut)
        owners = dict.fromkeys(self.features.fields if self.features else (), "the features")
        for name, tagger in self.taggers.items():
            for field_name in (f"{name}_{class_name}" for class_name in getattr(tagger, "classes", ())):
                if field_name in owners:
                    raise JetsymError(
                        f"The tagger {name} and {owners[field_name]} both write {field_name}. Rename the tagger."
                    )
                owners[field_name] = f"the tagger {name}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plugins": list_used_plugins(None, self.cuts)}  # unpickling a plug-in registers it

    @property
    def name(self) -> str:
        return "scores" if self.taggers else "features"

    @property
    def particle_fields(self) -> set[str]:
        components = filter(None, (self.features, *self.taggers.values()))
        return set(list_observable_fields(self.cuts)).union(*(component.particle_fields for component in components))

    @property
    def jet_fields(self) -> list[str]:
        """The per-jet variables that the cuts and the taggers read."""
        names = [name for tagger in self.taggers.values() for name in getattr(tagger, "jet_fields", ())]
        return names + [name for cut in self.cuts for name in list_names(cut)]

    def build_read_options(self, read_options: ReadOptions) -> tuple[ReadOptions, ...]:
        """Return `read_options` for each collection, with the defaults of each tagger that was trained on it."""
        if read_options.branches and len(self.jets) > 1:
            raise JetsymError("--branch (branches=) describes one collection, but --jets (jets=) names several.")
        trained_on = [getattr(tagger, "trained_on", None) for tagger in self.taggers.values()]
        pairs = [
            (name, defaults)
            for name in self.jets or [None]
            for defaults in [item for item in trained_on if name in (None, item and item.jets)] or [None]
        ]
        return tuple(read_options.but(jets=name, trained_on=defaults) for name, defaults in dict.fromkeys(pairs))

    def get_settings(self) -> dict[str, Any]:
        """Return what determines the values, apart from the collections. `cuts` and `taggers` are omitted if empty."""
        fingerprints = {name: tagger.fingerprint for name, tagger in self.taggers.items()}
        settings: dict[str, Any] = {
            "features": self.features.model_dump(mode="json") if self.features else None,
            "tagger": fingerprints.pop(DEFAULT_TAGGER_NAME, None),
        }
        if plugins := list_used_plugins(self.features, self.cuts):
            settings["plugins"] = compute_plugin_digests(plugins)
        return settings | {key: value for key, value in (("taggers", fingerprints), ("cuts", [*self.cuts])) if value}

    def assign_work(self, collections: Sequence[Collection]) -> dict[str, _CollectionJob]:
        """Return the taggers and cuts of each of `collections`, by name. Raise if one of them fits none."""
        names = [collection.name for collection in collections]
        scored = {name: select_scored_collections(name, tagger, collections) for name, tagger in self.taggers.items()}
        cut_collections = {cut: _select_cut_collections(cut, names) for cut in self.cuts}
        if unused_names := [] if self.features else sorted(set(names).difference(*scored.values())):
            raise JetsymError(f"No tagger scores {unused_names[0]}. Remove it from --jets (jets=), or add a tagger.")
        return {
            name: _CollectionJob(
                self.features,
                {key: tagger for key, tagger in self.taggers.items() if name in scored[key]},
                [cut for cut in self.cuts if name in cut_collections[cut]],
            )
            for name in names
        }

    def __call__(self, *chunks: Chunk) -> ChunkResult:
        jobs = self.assign_work([chunk.collection for chunk in chunks])
        columns: dict[str, Content] = {name: NumpyArray(values) for name, values in chunks[0].event_ids.items()}
        counts = [_count_entries(chunks[0])]
        for chunk in chunks:
            job = jobs[chunk.collection.name]
            cuts = job.cuts if chunk.stop > chunk.start else []  # a file without entries may lack their branches
            passes = JetVariables(chunk, _get_radius(chunk)).evaluate_cuts(cuts)
            computed_fields = job.compute_fields(chunk.with_jet_mask(passes))
            columns |= _build_columns(chunk, computed_fields)
            counts.append(_count_jets(chunk, passes, computed_fields))
        rows = ak.Array(RecordArray(list(columns.values()), list(columns)))
        return ChunkResult(rows, reduce(Counts.add_counts, counts))


class _CollectionJob(NamedTuple):
    """The part of a job that applies to one collection."""

    features: Features | None
    taggers: dict[str, Tagger]
    cuts: list[str]

    def compute_fields(self, chunk: Chunk) -> dict[str, Content]:
        records = {}
        if self.features:
            records[""] = self.features(chunk.particles, radius=_get_radius(chunk)).layout
        records |= {f"{name}_": _score_chunk(tagger, chunk).layout for name, tagger in self.taggers.items()}
        return {prefix + name: record[name] for prefix, record in records.items() for name in record.fields}


def _score_chunk(tagger: Any, chunk: Chunk) -> ak.Array:
    arguments = {}
    if jet_fields := getattr(tagger, "jet_fields", ()):
        arguments["jets"] = chunk.read_jet_fields(jet_fields)
    if getattr(tagger, "fold_count", None):
        arguments["events"] = chunk.jet_event_ids if "event" in chunk.event_ids else {}
    return tagger(chunk.particles, **arguments)


def _get_radius(chunk: Chunk) -> float | None:
    """A file without entries may have no radius, and any radius gives the same result for it."""
    return chunk.collection.radius or (None if chunk.stop > chunk.start else 1.0)


def _convert_to_strings(parameter: str, value: StringOrStrings) -> tuple[str, ...]:
    """Return the distinct strings of `value`, sorted so that their order does not affect the settings."""
    texts = [] if value is None else [value] if isinstance(value, str) or not isinstance(value, Iterable) else [*value]
    if not all(isinstance(text, str) for text in texts):
        raise JetsymError(f"{parameter} must be a string or a list of strings, not {value!r}.")
    return tuple(sorted({text.strip() for text in texts} - {""}))


def _select_cut_collections(cut: str, collection_names: list[str]) -> list[str]:
    """Return the collection whose prefix `cut` uses, as in `FatJet_pt > 400`, or else all of them."""
    branches = [canonicalise_name(name) for name in list_names(cut)]
    prefixed = [name for name in collection_names if any(branch.startswith(f"{name}_") for branch in branches)]
    if len(prefixed) > 1:
        raise JetsymError(f"The cut {cut!r} mixes jets of {' and '.join(prefixed)}. Give each collection its own cut.")
    return prefixed or collection_names


def _build_columns(chunk: Chunk, computed_fields: dict[str, Content]) -> dict[str, Content]:
    collection_name = chunk.collection.name
    # NanoEvents opens a list of jets only if they have momenta.
    kinematics = chunk.stored_kinematics if chunk.jet_counts is None else chunk.kinematics
    jet_fields: dict[str, Content] = {
        name: NumpyArray(values.astype(np.float32)) for name, values in kinematics.items()
    }
    pixel_lists: dict[str, Content] = {}
    for name, values in computed_fields.items():
        if values.is_list:
            pixel_counts, pixels = build_pixel_branches(collection_name, name, values, chunk.jet_counts)
            jet_fields |= pixel_counts
            pixel_lists |= pixels
        else:
            jet_fields[name] = values
    if chunk.jet_counts is None:
        return {f"{collection_name}_{name}": values for name, values in jet_fields.items()} | pixel_lists
    jets = RecordArray(list(jet_fields.values()), list(jet_fields))
    return {collection_name: group_by_entry(chunk.jet_counts, jets)} | pixel_lists


def _count_jets(chunk: Chunk, passes: np.ndarray, computed_fields: dict[str, Content]) -> Counts:
    is_nan_jet = passes.copy()  # true only if every field is NaN: a ratio alone may be undefined
    for values in computed_fields.values():
        if not is_nan_jet.any():
            break
        if values.is_list:
            pixels = ak.Array(values)
            is_nan_jet &= ak.to_numpy(ak.any(np.isnan(pixels[pixels.fields[2]]), axis=1))
        else:
            is_nan_jet &= np.isnan(values.data)
    record = {"jets": len(chunk), "nan_jets": int(is_nan_jet.sum()), "cut_jets": int((~passes).sum())}
    return Counts.from_record(record, chunk.collection.name)


def _count_entries(chunk: Chunk) -> Counts:
    weights = chunk.read_event_weights()
    return Counts(len(weights), sum_weights=float(weights.sum()), sum_squared_weights=float(np.square(weights).sum()))
