"""`constituents`: get the particles of each jet from events in an awkward array."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from .._utils.options import Options
from ..errors import JetsymError, make_unknown_name_error
from .branches import Branches
from .collection import STANDARD_FIELDS, Collection
from .columns import Columns, get_leaf_paths
from .layouts import choose_collection
from .options import ReadOptions
from .particles import Particles, group_by_entry


class _FieldNames(Options):
    fields: tuple[str, ...]


def constituents(
    events: Any,
    jets: str | None = None,
    *,
    fields: str | Iterable[str] = (),
    puppi: bool | None = None,
    radius: float | None = None,
    closure: bool = True,
    branches: Branches | Mapping[str, Any] | None = None,
) -> Any:
    """Return each jet's particles, with the same outer axes as the jets, so that one selection applies to both.

    The particles have `pt`, `eta` and `phi` (in GeV, weighted), and `mass`, `charge` and `pdgId` where the file gives
    them; those three are read only if they are used, or if closure compares the mass. The jets may have been filtered,
    re-sorted or recalibrated. A jet that has no links or fails closure has no particles.

    Args:
        events: NanoEvents or any array of records in a known layout: eager, virtual, typetracer or dask-awkward.
        jets: The collection, such as "FatJet". It may be left out if there is only one.
        fields: Further per-particle branches, such as "d0" or "PFCands_d0". Each becomes a field of the given name,
            holds the stored values without weights, and is read only if it is used.
        puppi: Whether to apply PUPPI weights. By default, those that make the particles add up to the jet.
        radius: The jet radius, if the collection does not determine it.
        closure: Whether to check each jet's summed particles against the jet.
        branches: For a custom layout, the branch name of each role, such as `{"pt": "track_pt", ...}`.

    Returns:
        An array of events * jets * particles, or of jets * particles if each entry is one jet. It is lazy if `events`
        is, and has the jet radius, where known, as its `radius` parameter.

    Raises:
        JetsymError: If the collection has no particles in `events`, one of `fields` is missing, or most jets fail
            closure.

    Examples:
        >>> events = uproot.open("nano.root")["Events"].arrays()
        >>> particles = jetsym.constituents(events, "FatJet")
        >>> particles.fields
        ['pt', 'eta', 'phi', 'mass', 'charge', 'pdgId']
        >>> ak.array_equal(ak.num(particles), ak.num(events.FatJet_pt))
        True
    """
    from .._utils.vectors import add_vector_behavior  # importing vector takes 0.3 s, and runs do not need it

    options = ReadOptions.model_validate(
        {"jets": jets, "puppi": puppi, "radius": radius, "closure": closure, "branches": branches}
    )
    fields = _FieldNames(fields=fields).fields
    if hasattr(events, "map_partitions"):
        # All partitions must have the same fields, so the fields cannot depend on a partition's data.
        compute = partial(_compute_constituents, options=options, fields=fields, resolve_fields=False)
        return add_vector_behavior(events.map_partitions(compute, label="constituents"))
    return add_vector_behavior(_compute_constituents(events, options=options, fields=fields, resolve_fields=True))


def get_event_columns(events: ak.Array) -> Columns:
    """Return the fields of `events` under their branch names: `events.FatJet.pt` is `FatJet_pt`."""
    if not isinstance(events, ak.Array) or not events.fields or events.ndim != 1:
        raise JetsymError(
            "Pass the events themselves, as in constituents(events, 'FatJet'): an awkward array of records, such as "
            "NanoEvents or uproot's tree.arrays()."
        )
    # Without behaviours, so that a field is never shadowed by a property of its name.
    plain_events = ak.Array(events.layout)
    paths = get_leaf_paths(plain_events.layout.form)

    def get_title(name: str) -> str:
        # NanoEvents drops a collection's counter and keeps its title on the collection.
        field = name if name in plain_events.fields else name.removeprefix("n")
        if field not in plain_events.fields:
            return ""
        return str(plain_events[field].layout.purelist_parameter("__doc__") or "")

    return Columns(paths, lambda name: plain_events[paths[name]], get_title)


def touch_columns(columns: Columns, names: Iterable[str]) -> None:
    """Mark the typetracer columns `names` as required."""
    for name in names:
        ak.typetracer.touch_data(columns[name])


def _compute_constituents(
    events: ak.Array, *, options: ReadOptions, fields: Sequence[str], resolve_fields: bool
) -> ak.Array:
    columns = get_event_columns(events)
    collection = choose_collection(columns, options).add_fields(columns, fields)
    if missing_names := [name for name in fields if name not in (*STANDARD_FIELDS, *collection.fields)]:
        prefix = collection.particle_prefix
        names = [name.removeprefix(prefix) for name in columns.names if name.startswith(prefix)]
        error = make_unknown_name_error("field", missing_names[0], names)
        raise JetsymError(f"The particles of {collection.name} lack {', '.join(missing_names)}. {error}")
    if ak.backend(events) == "typetracer":
        return _trace_constituents(collection, columns)
    if resolve_fields:
        collection = collection.resolve_fields(columns)
    # An explicit `puppi` may differ from the clustering's setting. The links are then validated with the latter.
    check_weights = options.puppi is None or collection.branches.weight is None
    # A mass mismatch is attributed to a user's correction, unless the directions show that the links are wrong.
    jets = replace(collection, is_recalibrated=True).check_jets(columns, check_weights=check_weights)
    if collection.compares_mass and jets.has_misaligned_sums():
        jets = collection.check_jets(columns, check_weights=check_weights)
    collection.validate_jets(columns, jets, check_weights=check_weights, allow_rescaling=True)
    particles = jets.select_particles()
    optional_fields = {
        field: _create_virtual_field(particles, field, [columns[name] for name in names])
        for field, names in collection.optional_branches.items()
    }
    layout = group_by_entry(particles.counts, particles.build_layout(optional_fields, collection.radius))
    return _apply_jet_mask(layout, collection, columns)


def _trace_constituents(collection: Collection, columns: Columns) -> ak.Array:
    """Return a typetracer of the result, and mark the columns that it requires."""
    empty_columns = Columns(
        columns.names, lambda name: ak.Array(columns[name].layout.form.length_zero_array()), columns.get_title
    )
    particles = collection.link_particles(empty_columns).particles
    touch_columns(columns, collection.required_branches)
    jets = particles.build_layout({}, collection.radius).to_typetracer(forget_length=True)
    fields = dict(zip(jets.content.fields, jets.content.contents, strict=True))
    for field, names in collection.optional_branches.items():
        if len(names) == 1:  # reuse the column's typetracer, which records any access to the field
            fields[field] = _get_leaf_layout(columns[names[0]]).copy(parameters=None)
        else:
            touch_columns(columns, names)
            empty_field = ak.contents.NumpyArray(np.zeros(0, _get_field_dtype(field)))
            fields[field] = empty_field.to_typetracer(forget_length=True)
    layout = jets.copy(content=jets.content.copy(contents=list(fields.values()), fields=list(fields)))
    if particles.counts is not None:
        layout = ak.contents.ListOffsetArray(layout.offsets, layout)
    return _apply_jet_mask(layout, collection, columns)


def _get_leaf_layout(column: ak.Array) -> ak.contents.Content:
    layout = column.layout
    while hasattr(layout, "content"):
        layout = layout.content
    return layout


def _get_field_dtype(field: str) -> np.dtype[Any]:
    return np.dtype(np.int32 if field == "pdgId" else np.float32)


def _create_virtual_field(particles: Particles, field: str, source_columns: list[ak.Array]) -> ak.contents.Content:
    """Return the optional `field` as a virtual array, with the dtype of `source_columns` if there is only one."""
    leaf_layout = _get_leaf_layout(source_columns[0]) if len(source_columns) == 1 else None
    dtype = _get_field_dtype(field) if leaf_layout is None else leaf_layout.dtype
    length = len(particles.momenta.pt)

    def read_values() -> Any:
        return particles.read_field(field).astype(dtype, copy=False)

    # dask-awkward leaves a placeholder for a column that its trace found no use for.
    if leaf_layout is not None and isinstance(leaf_layout.data, ak.typetracer.PlaceholderArray):
        return ak.contents.NumpyArray(ak.typetracer.PlaceholderArray(leaf_layout.backend.nplike, (length,), dtype))
    form = ak.forms.NumpyForm(dtype.name, form_key="node")
    return ak.from_buffers(form, length, {"node-data": read_values}, highlevel=False)


def _apply_jet_mask(layout: ak.contents.Content, collection: Collection, columns: Columns) -> ak.Array:
    """Return `layout` as an array, with None for each masked event or jet."""
    particles = ak.Array(layout)
    jets = columns[(collection.branches.jet_momentum or collection.branches.momentum)[0]]
    has_masked_events = isinstance(jets.type.content, ak.types.OptionType)
    event_type = jets.type.content.content if has_masked_events else jets.type.content
    if particles.ndim == 3 and isinstance(event_type.content, ak.types.OptionType):
        particles = ak.mask(particles, ~ak.fill_none(ak.is_none(jets, axis=1), [], axis=0))
    return ak.mask(particles, ~ak.is_none(jets, axis=0)) if has_masked_events else particles
