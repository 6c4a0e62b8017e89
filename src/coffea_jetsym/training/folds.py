"""The networks of a cross-validation, combined so that each jet is scored by the one trained without its event."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from ..datasets.branch_inputs import find_jet_columns
from ..datasets.events import assign_folds
from ..datasets.tables import Table
from ..errors import JetsymError
from ..ntuples import Collection
from .models import Network

FOLD_TABLE = "fold"


class FoldNetworks(nn.Module):
    """One network per fold, and the fold of each training jet, sorted by the hash of its particles."""

    jet_hashes: torch.Tensor
    jet_folds: torch.Tensor

    def __init__(self, members: Sequence[Network], jet_hashes: torch.Tensor, jet_folds: torch.Tensor) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.register_buffer("jet_hashes", jet_hashes)
        self.register_buffer("jet_folds", jet_folds)

    @classmethod
    def from_training_jets(cls, members: Sequence[Network], jet_hashes: np.ndarray, folds: np.ndarray) -> Self:
        """`members[k]` must have been trained without the jets whose entry in `folds` is k."""
        distinct_hashes, rows = np.unique(jet_hashes.view(np.int64), return_index=True)
        return cls(members, torch.from_numpy(distinct_hashes), torch.from_numpy(folds[rows].astype(np.uint8)))

    def assign_folds(self, jet_hashes: np.ndarray, event_keys: np.ndarray) -> np.ndarray:
        """Return the stored fold of each training jet, and the fold of its event key for any other jet.

        The stored fold differs from that of the key if `resolve_event_keys` merged or replaced the key.
        """
        stored_hashes, hashes = self.jet_hashes.cpu().numpy(), jet_hashes.view(np.int64)
        rows = np.searchsorted(stored_hashes, hashes).clip(max=len(stored_hashes) - 1)
        stored_folds = self.jet_folds.cpu().numpy()[rows]
        return np.where(stored_hashes[rows] == hashes, stored_folds, assign_folds(event_keys, len(self.members)))

    def predict_probabilities(self, tables: Mapping[str, Table]) -> np.ndarray:
        """Score each jet with the member that `tables[FOLD_TABLE]` names."""
        inputs = dict(tables)
        folds = inputs.pop(FOLD_TABLE).load()[0]
        probabilities = np.empty((len(folds), self.members[0].head.out_features), np.float32)
        for fold, member in enumerate(self.members):
            rows = np.flatnonzero(folds == fold)
            probabilities[rows] = member.predict_probabilities({name: table[rows] for name, table in inputs.items()})
        return probabilities


def split_by_member[Value](state: Mapping[str, Value], fold_count: int) -> list[dict[str, Value]]:
    """Return each member's part of a mapping that has the keys of `FoldNetworks.state_dict`."""
    prefixes = [f"members.{index}." for index in range(fold_count)]
    return [{key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)} for prefix in prefixes]


def find_event_columns(events: Any) -> dict[str, Any]:
    """Return the run, luminosity block and event numbers that `events` has. An empty dict means that there are none."""
    if isinstance(events, Mapping) and not events:
        return {}
    columns = find_jet_columns(events, Collection.event_ids, None)
    if "event" not in columns:
        raise JetsymError(
            "This tagger selects the model of each event by its number. Pass events=, with the field `event`, and with "
            "`run` and `luminosityBlock` if the training files had them. If there are no event numbers, pass events={}."
        )
    return columns
