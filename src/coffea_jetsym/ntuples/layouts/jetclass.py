"""JetClass and trees in its style: one jet per entry, with particles in `part_*` and the jet in `jet_*`."""

from collections.abc import Iterator

import numpy as np

from ..branches import Branches
from ..collection import Collection
from ..columns import Array, Columns
from ..linking.nested import NestedCollection
from ..sums import Momenta

_ID_IF_POSITIVE = {"isElectron": -11, "isMuon": -13, "isPhoton": 22, "isChargedHadron": 211, "isNeutralHadron": 130}
_TYPE_FLAG_BRANCHES = [f"part_{flag}" for flag in _ID_IF_POSITIVE]


class _TypeFlagCollection(NestedCollection):
    """JetClass has a flag for each type of particle in place of a PDG id."""

    @property
    def optional_branches(self) -> dict[str, list[str]]:
        return super().optional_branches | {"pdgId": ["part_charge", *_TYPE_FLAG_BRANCHES]}

    def _derive_field(self, field: str, values: list[Array], momenta: Momenta) -> Array:
        if field != "pdgId":
            return super()._derive_field(field, values, momenta)
        charge, *flags = values
        ids = np.select([flag != 0 for flag in flags], list(_ID_IF_POSITIVE.values()))
        return np.where(charge < 0, -ids, ids).astype(np.int32)


def find_collections(columns: Columns) -> Iterator[Collection]:
    # Never `part_deta`: JetClass flips its sign with the jet's η.
    is_polar = "part_pt" in columns and ("part_eta" in columns or "part_px" not in columns)
    if not is_polar and "part_px" not in columns:
        return
    momentum = ("pt", "eta", "phi") if is_polar else ("px", "py", "pz")
    branch_names: dict[str, str | None] = {axis: f"part_{axis}" for axis in momentum}
    branch_names |= {field: columns.find_first(f"part_{field}") for field in ("mass", "energy", "charge")}
    branch_names["pdgId"] = columns.find_first("part_pdgId", "part_pid")
    if "jet_pt" in columns:
        direction = ("eta", "phi") if "jet_eta" in columns and "jet_phi" in columns else ()
        branch_names |= {
            f"jet_{field}": columns.find_first(f"jet_{field}") for field in ("pt", *direction, "mass", "energy")
        }
    has_type_flags = not branch_names["pdgId"] and all(
        name in columns for name in ("part_charge", *_TYPE_FLAG_BRANCHES)
    )
    is_jetclass = has_type_flags and "jet_sdmass" in columns
    yield (_TypeFlagCollection if has_type_flags else NestedCollection)(
        name="jet",
        layout="JetClass" if is_jetclass else "JetClass-style",
        branches=Branches.model_validate(branch_names),
        radius=0.8 if is_jetclass else None,
        count_branch=columns.find_first("jet_nparticles"),
        default_event_weights=("genWeight", "weight"),
    )
