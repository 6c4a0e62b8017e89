"""The particles of jets in flat arrays: the common result of all layouts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import awkward as ak
import numpy as np

from .columns import Array, compute_offsets, get_parent_indices
from .sums import Momenta, Sums


@dataclass(frozen=True)
class Particles:
    """The particles of consecutive jets. Jet `i` has the particles `offsets[i]` to `offsets[i + 1]`."""

    counts: Array | None
    """The number of jets in each entry; None if each entry is one jet."""
    offsets: Array
    momenta: Momenta
    """In GeV, weighted."""
    read_field: Callable[[str], Array]
    """Reads `mass`, `charge`, `pdgId` or a further field of the collection."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def particle_counts(self) -> Array:
        """The number of particles in each jet."""
        return np.diff(self.offsets)

    def take(self, indices: Array, offsets: Array, counts: Array | None) -> Self:
        """Return the particles at `indices`, grouped into jets by `offsets` and into entries by `counts`."""
        read_field = self.read_field
        return replace(
            self,
            counts=counts,
            offsets=offsets,
            momenta=self.momenta.take(indices),
            read_field=lambda field: read_field(field)[indices],
        )

    def filter_particles(self, mask: Array) -> Self:
        """Return the same jets with only the particles that `mask` selects."""
        indices = np.flatnonzero(mask)
        return self.take(indices, np.searchsorted(indices, self.offsets), self.counts)

    def clear_jets(self, jet_mask: Array) -> Self:
        """Return the same jets, with no particles in those that `jet_mask` selects."""
        return self.filter_particles(~jet_mask[get_parent_indices(self.particle_counts)]) if jet_mask.any() else self

    def scale_momenta(self, factor: Array | float) -> Self:
        """Return the particles with their pT and mass multiplied by `factor`."""
        read_field, pt = self.read_field, self.momenta.pt
        with np.errstate(all="ignore"):
            pt = np.where(pt == 0, pt, pt * factor)  # padding keeps pT = 0 even if its weight is NaN
        return replace(
            self,
            momenta=self.momenta._replace(pt=pt),
            read_field=lambda field: read_field(field) * factor if field == "mass" else read_field(field),
        )

    def build_layout(self, optional_fields: Mapping[str, Any], radius: float | None) -> ak.contents.Content:
        """Return an awkward layout of jets * particles, with the additional layouts `optional_fields`."""
        fields = {name: ak.contents.NumpyArray(values) for name, values in self.momenta._asdict().items()}
        fields |= optional_fields
        parameters = None if radius is None else {"radius": radius}
        record = ak.contents.RecordArray(
            list(fields.values()), list(fields), len(self.momenta.pt), parameters=parameters
        )
        return ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), record)


@dataclass(frozen=True)
class Links:
    """The result of linking. Each mask has one value per jet, or one for all jets."""

    particles: Particles
    """Empty for a jet whose links are missing or unusable."""
    sums: Sums | None = None
    """The sums to compare with the stored jets, if linking has computed them."""
    is_dangling: Array | bool = False
    """The jet is affected by links that point at no particle."""
    is_stale: Array | bool = False
    """The links with the jet's index are too wide for a jet, or have its pT but another direction."""
    may_omit_particles: Array | bool = False
    """The stored particle count may exceed the number of particles."""


def group_by_entry(counts: Array | None, jets: ak.contents.Content) -> ak.contents.Content:
    """Group `jets` into entries with `counts` jets. With `counts=None`, return `jets` unchanged."""
    return jets if counts is None else ak.contents.ListOffsetArray(ak.index.Index64(compute_offsets(counts)), jets)
