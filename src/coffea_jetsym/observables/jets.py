"""Centred jets in flat buffers: the input of every observable and every model."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Concatenate, NamedTuple

import awkward as ak
import numpy as np

from ..errors import JetsymError
from ..kernels import map_blocks
from ..kernels.centring import centre_jets, count_particles
from ..kernels.jit import Array
from .particles import extract_columns

MAX_PARTICLE_COUNT = 5000
_MAX_RELATIVE_MEAN_RADIUS = 1.5  # the limit on r̄ / R


class Source(NamedTuple):
    """The input that jets were centred from, with its padding and in its order."""

    offsets: Array
    pt: Array
    eta: Array
    phi: Array


@dataclass(frozen=True)
class Jets:
    """Centred jets with their particles in descending pT order, without padding. An invalid jet has no particles."""

    offsets: Array
    """Jet j has the particles `offsets[j]:offsets[j + 1]`; the first offset is 0."""
    z: Array
    x: Array
    y: Array
    """Each particle's pT fraction, Δη and Δφ."""
    extras: dict[str, Array]
    """The optional particle fields that were requested: mass, charge, pdgId."""
    summary: Array
    """Each jet's ΣpT, centre η and r̄."""
    radius: float | None
    source: Source
    source_rows: Array
    """Each particle's index in `source`."""
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The results of `cache_per_jets` functions. A slice starts with an empty cache."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, jet_slice: slice) -> Jets:
        start, stop, _ = jet_slice.indices(len(self))
        particle_slice = slice(self.offsets[start], self.offsets[stop])
        return replace(
            self,
            offsets=self.offsets[start : stop + 1] - particle_slice.start,
            z=self.z[particle_slice],
            x=self.x[particle_slice],
            y=self.y[particle_slice],
            extras={name: values[particle_slice] for name, values in self.extras.items()},
            summary=self.summary[start:stop],
            source_rows=self.source_rows[particle_slice],
        )

    def drop_invalid_jets(self) -> Jets:
        """Return only the jets that have particles."""
        return replace(self, offsets=np.unique(self.offsets), summary=self.summary[self.is_valid])

    def select_particles(self, mask: Array) -> Jets:
        """Return the jets with only the particles in `mask`, renormalised and centred again."""
        indices = np.flatnonzero(mask)
        offsets, source_rows = np.searchsorted(indices, self.offsets), self.source_rows[indices]
        (z, x, y), summary = np.empty((3, len(indices))), np.empty_like(self.summary)
        pt, eta, phi = (column[source_rows] for column in self.source[1:])
        # The particles are sorted already, so the kernel keeps their order.
        centre_jets(offsets, pt, eta, phi, 0.0, offsets, np.empty_like(indices), z, x, y, summary)
        extras = {name: values[indices] for name, values in self.extras.items()}
        return Jets(offsets, z, x, y, extras, summary, self.radius, self.source, source_rows)

    @property
    def buffers(self) -> tuple[Array, Array, Array, Array]:
        """The first four arguments of most kernels."""
        return self.offsets, self.z, self.x, self.y

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @property
    def is_valid(self) -> Array:
        return self.counts > 0

    @property
    def sum_pt(self) -> Array:
        return self.summary[:, 0]

    @property
    def centre_eta(self) -> Array:
        return self.summary[:, 1]

    @property
    def mean_radius(self) -> Array:
        return self.summary[:, 2]

    @property
    def pt(self) -> Array:
        return self.z * np.repeat(self.sum_pt, self.counts)

    @property
    def mass(self) -> Array:
        return self.extras["mass"]

    @property
    def charge(self) -> Array:
        return self.extras["charge"]

    @property
    def pdg_id(self) -> Array:
        return self.extras["pdgId"]


def cache_per_jets[**Arguments, Result](
    function: Callable[Concatenate[Jets, Arguments], Result],
) -> Callable[Concatenate[Jets, Arguments], Result]:
    """Store the results of `function(jets, ...)` in `jets.cache`, so that several observables share them."""

    @wraps(function)
    def get_cached_result(jets: Jets, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        key = function, arguments, tuple(options.items())
        if key not in jets.cache:
            jets.cache[key] = function(jets, *arguments, **options)
        return jets.cache[key]

    return get_cached_result


def centre_lists(
    lists: ak.contents.ListOffsetArray, radius: float | None, min_pt: float, charged_only: bool, fields: Collection[str]
) -> Jets:
    """Select and centre the particles of `lists`, which has one list per jet."""
    input_offsets = np.asarray(lists.offsets)
    columns = extract_columns(lists.content, {*fields, "charge"} if charged_only else fields)
    pt, eta, phi = columns["pt"], columns["eta"], columns["phi"]
    if charged_only:
        pt = np.where((columns["charge"] == 0) & (pt > 0) & np.isfinite(pt + eta + phi), 0, pt)

    counts = map_blocks(
        lambda start, stop: count_particles(input_offsets[start : stop + 1], pt, eta, phi, min_pt), input_offsets
    )
    offsets = np.cumsum(np.concatenate([[0], *counts]))
    if (max_count := np.diff(offsets).max(initial=0)) > MAX_PARTICLE_COUNT:
        raise JetsymError(
            f"A jet has {max_count} particles, and the limit is {MAX_PARTICLE_COUNT}. "
            "These are probably whole events: pass each jet's own particles, as jetsym.constituents returns them."
        )

    source_rows = np.empty(offsets[-1], np.int64)
    (z, x, y) = np.empty((3, offsets[-1]))
    summary = np.empty((len(lists), 3))

    def centre_block(start: int, stop: int) -> None:
        offset_slice = slice(start, stop + 1)
        centre_jets(
            input_offsets[offset_slice],
            pt,
            eta,
            phi,
            min_pt,
            offsets[offset_slice],
            source_rows,
            z,
            x,
            y,
            summary[start:stop],
        )

    map_blocks(centre_block, input_offsets)
    extras = {name: columns[name][source_rows] for name in fields}
    jets = Jets(offsets, z, x, y, extras, summary, radius, Source(input_offsets, pt, eta, phi), source_rows)
    if radius is not None and 2 * np.count_nonzero(
        jets.mean_radius > _MAX_RELATIVE_MEAN_RADIUS * radius
    ) > np.count_nonzero(jets.is_valid):
        raise JetsymError(
            f"Most of these jets are far wider than the radius {radius:g}: their particles lie a median "
            f"{np.nanmedian(jets.mean_radius):.2f} from the centre. Either the radius is wrong, "
            "or the innermost lists are whole events or lists of jets, not one jet's particles."
        )
    return jets
