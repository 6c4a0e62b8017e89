"""The taggers of a run: their names, and the collections that each one scores."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import awkward as ak

from ..errors import JetsymError
from ..ntuples import Collection

DEFAULT_TAGGER_NAME = "score"


@runtime_checkable
class Tagger(Protocol):
    """The interface that a job requires of a tagger, so that this package does not import torch."""

    @property
    def particle_fields(self) -> Any: ...
    @property
    def fingerprint(self) -> str: ...
    def __call__(self, parts: ak.Array) -> ak.Array: ...


type TaggerSource = Tagger | str | os.PathLike[str]
type TaggerArgument = TaggerSource | Mapping[str, TaggerSource] | None


def load_taggers(argument: TaggerArgument, device: str = "auto") -> dict[str, Tagger]:
    """Return the taggers of the argument `tagger=` by name. Those given as a directory are loaded on `device`."""
    if argument is None:
        return {}
    sources = argument if isinstance(argument, Mapping) else {DEFAULT_TAGGER_NAME: argument}
    for name in sources:
        if not (isinstance(name, str) and name.isidentifier()):
            raise JetsymError(
                f"The tagger name {name!r} cannot be part of a branch name. "
                "Use letters, digits and underscores, and start with a letter."
            )
    return {name: _load_tagger(source, device) for name, source in sources.items()}


def _load_tagger(source: TaggerSource, device: str) -> Tagger:
    if isinstance(source, str | os.PathLike):
        from .. import Tagger as TrainedTagger  # the lazy public name, which imports torch on first use

        return TrainedTagger.load(source, device=device)
    if not isinstance(source, Tagger):
        raise JetsymError(f"tagger={source!r} is not a tagger. Pass a Tagger, its directory, or a dict of those.")
    return source


def select_scored_collections(name: str, tagger: Tagger, collections: Sequence[Collection]) -> list[str]:
    """Return the collection that `tagger` was trained on, or else those of `collections` that can have its radius."""
    names, radius = [collection.name for collection in collections], getattr(tagger, "radius", None)
    if radius is None or (name == DEFAULT_TAGGER_NAME and len(names) == 1):  # the tagger checks the radius itself
        return names
    matching_names = [
        collection.name for collection in collections if math.isclose(collection.radius or radius, radius, rel_tol=1e-6)
    ]
    if not matching_names:
        radii = ", ".join(f"{collection.name} has radius {collection.radius:g}" for collection in collections)
        raise JetsymError(
            f"The tagger {name} was trained on jets of radius {radius:g}, but {radii}. "
            "Add a collection of its radius with --jets (jets=)."
        )
    trained_on = getattr(tagger, "trained_on", None)
    return [trained_on.jets] if trained_on and trained_on.jets in matching_names else matching_names
