"""The layout of an input that has no entries and no usable jet branches, such as a skim that selected nothing."""

from dataclasses import replace

import awkward as ak
import numpy as np

from ..ntuples import Branches, Collection, ReadOptions
from ..ntuples.columns import Columns
from ..ntuples.layouts import named

_BRANCHES = Branches(pt="pt", eta="eta", phi="phi", mass="mass", charge="charge", pdgId="pdgId")


def create_placeholder_columns() -> Columns:
    """Return the particle columns of zero jets."""
    empty_column = ak.unflatten(np.empty(0, np.float32), np.empty(0, np.int64))
    return Columns(list(_BRANCHES.model_dump(exclude_none=True)), lambda name: empty_column, lambda name: "")


def create_placeholder_collection(read_options: ReadOptions) -> Collection:
    collection = named.create_named_collection(create_placeholder_columns(), read_options.jets or "jet", _BRANCHES)
    return replace(collection, radius=read_options.radius or collection.radius)
