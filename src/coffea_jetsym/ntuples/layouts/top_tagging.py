"""The top-tagging reference set: one R = 0.8 jet per row, in the zero-padded columns `E_0`, `PX_0`, ... `PZ_199`."""

from collections.abc import Iterator
from itertools import count

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.nested import NestedCollection


def find_collections(columns: Columns) -> Iterator[Collection]:
    slot_count = next(index for index in count() if f"PX_{index}" not in columns)
    if slot_count:
        px, py, pz, energy = (f"{component}_[0:{slot_count}]" for component in ("PX", "PY", "PZ", "E"))
        is_reference_set = "is_signal_new" in columns
        yield NestedCollection(
            name="jet",
            layout="top-tagging reference" if is_reference_set else "top-tagging-style",
            branches=Branches(px=px, py=py, pz=pz, energy=columns.find_first(energy)),
            radius=0.8 if is_reference_set else None,
            allows_other_radius=True,  # other samples imitate these columns
        )
