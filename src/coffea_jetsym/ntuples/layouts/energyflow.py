"""EnergyFlow's quark and gluon jets: `X` is (jets, particles, 4) of pT, rapidity, φ and PDG id, zero-padded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from ...errors import JetsymError
from ..branches import Branches
from ..collection import Collection
from ..columns import Array, Columns
from ..linking.nested import NestedCollection
from ..sums import Momenta

_MIN_FINAL_STATE_ID = 11


class _EnergyFlowCollection(NestedCollection):
    """The fourth column may instead hold masses, charges, type codes or the output of EnergyFlow's `remap_pids`."""

    def resolve_fields(self, columns: Columns) -> Self:
        if self.branches.pdgId is None:
            return self
        ids = columns.read_numbers(self.branches.pdgId).values[columns.read_numbers(str(self.branches.pt)).values > 0]
        if _are_integers(ids) and np.count_nonzero(abs(ids) >= _MIN_FINAL_STATE_ID) >= len(ids) / 2:
            return self
        return replace(self, branches=self.branches.model_copy(update={"pdgId": None}))

    def _derive_field(self, field: str, values: list[Array], momenta: Momenta) -> Array:
        if field == "pdgId" and not _are_integers(values[0][momenta.pt > 0]):
            raise JetsymError(f"The column {self.branches.pdgId} should hold PDG ids, but not all values are integers.")
        return super()._derive_field(field, values, momenta)


def _are_integers(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def find_collections(columns: Columns) -> Iterator[Collection]:
    if "X[2]" in columns and "X[4]" not in columns:
        # The particles are taken as massless, so their rapidity serves as η.
        branches = Branches(pt="X[0]", eta="X[1]", phi="X[2]", pdgId=columns.find_first("X[3]"))
        # Any padded array named X has this layout, so the radius is only a default.
        yield _EnergyFlowCollection(
            name="jet", layout="EnergyFlow", branches=branches, radius=0.4, allows_other_radius=True
        )
