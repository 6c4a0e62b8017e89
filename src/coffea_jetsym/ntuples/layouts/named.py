"""A custom layout, described by the branches that the user names."""

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.indexed import IndexedCollection
from ..linking.nested import NestedCollection
from .radii import parse_radius


def create_named_collection(columns: Columns, name: str, branches: Branches) -> Collection:
    columns.require_names(*branches.model_dump(exclude_none=True, exclude={"unit", "jet_unit", "padding"}).values())
    return (IndexedCollection if branches.jet_index else NestedCollection)(
        name=name,
        layout="named branches",
        branches=branches,
        radius=parse_radius(name),
        puppi=True if branches.weight else None,
        is_exact_sum=branches.jet_raw_factor is not None,
        default_event_weights=("genWeight",),
    )
