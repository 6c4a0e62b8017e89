"""ATLAS's top-tagging open data: one R = 1.0 jet per row, zero-padded, in MeV."""

from collections.abc import Iterator
from typing import ClassVar

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.nested import NestedCollection

_EVENT_WEIGHTS = ("training_weights", "EventInfo_mcEventWeight", "weights", "EventInfo_mcEventWeights")


class _AtlasCollection(NestedCollection):
    event_ids: ClassVar[dict[str, str]] = {"event": "EventInfo_mcEventNumber"}
    weight_vectors: ClassVar[tuple[str, ...]] = ("EventInfo_mcEventWeights",)


def find_collections(columns: Columns) -> Iterator[Collection]:
    if "fjet_clus_pt" in columns:
        branches = Branches(
            pt="fjet_clus_pt",
            eta="fjet_clus_eta",
            phi="fjet_clus_phi",
            energy=columns.find_first("fjet_clus_E"),
            jet_pt=columns.find_first("fjet_pt"),
            jet_eta=columns.find_first("fjet_eta"),
            jet_phi=columns.find_first("fjet_phi"),
            jet_mass=columns.find_first("fjet_m"),
            unit="MeV",
        )
        yield _AtlasCollection(
            name="jet", layout="ATLAS top tagging", branches=branches, radius=1.0, default_event_weights=_EVENT_WEIGHTS
        )
