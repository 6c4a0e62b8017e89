"""The keywords that every workflow on labelled files or arrays takes in place of a `Source`."""

from typing import Any

import numpy as np
from pydantic.fields import FieldInfo

from ..datasets.array_source import ArraySource, is_particle_array
from ..datasets.source import SOURCE_FIELDS, Source
from ..errors import JetsymError
from .keywords import KeywordGroup

_EVENTS_FIELD = FieldInfo(
    annotation=Any,
    description="With an array of particles: their events, or a dict of arrays, for event numbers and expressions.",
)


def _is_numeric_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiuV"


def _create_source(keywords: dict[str, Any]) -> Source:
    files, classes = keywords.pop("files", None), keywords.get("classes")
    if is_particle_array(files):
        return ArraySource.from_keywords(files, keywords)
    columns = files.values() if isinstance(files, dict) else [files]
    if any(is_particle_array(column) or _is_numeric_array(column) for column in columns):
        raise JetsymError("Pass the particles as one awkward array: ak.zip({'pt': pt, 'eta': eta, 'phi': phi}).")
    if isinstance(classes, dict) and any(map(is_particle_array, classes.values())):
        raise JetsymError("classes= takes files. Join the arrays with ak.concatenate, and pass label=.")
    if "events" in keywords:
        raise JetsymError("events= describes an array of particles. With files, leave it out.")
    if not isinstance(files, Source):
        return Source.of(files, keywords)
    if keywords:
        raise JetsymError(f"files is a Source, which has its own options. Leave out {', '.join(keywords)}.")
    return files


SOURCE_KEYWORDS: KeywordGroup = KeywordGroup(
    SOURCE_FIELDS | {"events": _EVENTS_FIELD}, _create_source, positional_name="files"
)
