"""Convert an awkward array of particles to centred jets, and restore its outer axes on the result."""

from collections.abc import Callable, Collection
from functools import partial

import awkward as ak
import numpy as np
from awkward.contents import Content, IndexedOptionArray, ListOffsetArray, RegularArray

from ..errors import JetsymError
from .jets import Jets, centre_lists
from .particles import select_input_fields
from .validation import convert_input_errors, validate_positive


def get_radius_parameter(parts: ak.Array) -> float | None:
    """Return the array's `radius` parameter, which `constituents` sets, or None."""
    return get_layout(parts).purelist_parameter("radius")


def get_layout(array: ak.Array) -> Content:
    """Return the layout of an array or of one record. The layout of a dask-awkward array is a typetracer."""
    with convert_input_errors(f"Particles must be an awkward array of records, not {type(array).__name__}."):
        layout = array.layout if is_dask(array) else ak.to_layout(array, primitive_policy="error")
    if isinstance(layout, ak.record.Record):  # one jet, as a record of lists
        lists = {name: layout[name] for name in layout.fields if isinstance(layout[name], Content)}
        return _zip_fields(lists, layout.parameters) if lists else layout.array[:0][[]]
    return layout


def map_lists(array: ak.Array, fields: list[str], function: Callable[[ListOffsetArray], Content]) -> ak.Array:
    """Select `fields` of `array`, and replace each innermost list by the entry that `function` computes for it.

    For a typetracer, only `fields` are touched, and `function` is called on zero lists to infer the result's type.
    """
    if is_dask(array):
        return array.map_partitions(partial(map_lists, fields=fields, function=function), label="jetsym")
    layout = get_layout(array)[fields]
    if is_typetracer := ak.backend(layout) == "typetracer":
        layout = ak.typetracer.length_zero_if_typetracer(layout, highlevel=False)
    layout = ak.materialize(layout, highlevel=False)
    if layout.purelist_depth < layout.minmax_depth[0]:  # a record of lists, as uproot gives
        layout = _zip_fields({name: layout[name] for name in fields})
    if layout.purelist_depth == 1:
        return ak.Array(function(ListOffsetArray(ak.index.Index64([0, layout.length]), layout)))[0]
    result = _map_innermost_lists(layout, function)
    return ak.Array(result.to_typetracer(forget_length=True) if is_typetracer else result)


def map_jets(
    parts: ak.Array,
    compute: Callable[[Jets], ak.Array | Content],
    *,
    radius: float | None = None,
    min_pt: float = 0.0,
    charged_only: bool = False,
    fields: Collection[str] = (),
) -> ak.Array:
    """Centre the jets of `parts`, `compute` one entry per jet, and restore the outer axes of `parts`."""
    layout = get_layout(parts)
    if not layout.fields and "unknown" in str(layout.form.type):  # empty lists, as from ak.Array([[], []])
        empty_lists = ak.values_astype(layout, np.float32, including_unknown=True)
        parts = layout = ak.zip(dict.fromkeys(["pt", "eta", "phi", "pdgId"], empty_lists), highlevel=False)
    radius = get_radius_parameter(layout) if radius is None else validate_positive("radius", radius)

    def compute_on_lists(lists: ListOffsetArray) -> Content:
        return ak.to_layout(compute(centre_lists(lists, radius, float(min_pt), charged_only, fields)))

    return map_lists(
        parts, select_input_fields(layout, [*fields, "charge"] if charged_only else fields), compute_on_lists
    )


def filter_particles(parts: ak.Array, compute_mask: Callable[[ak.Array], ak.Array]) -> ak.Array:
    """Return the particles of `parts` that `compute_mask(parts)` selects. No other field is read."""
    if is_dask(parts):
        return parts.map_partitions(partial(filter_particles, compute_mask=compute_mask), label="jetsym")
    mask, layout = compute_mask(parts), get_layout(parts)
    if layout.purelist_depth < mask.ndim:  # a record of lists
        radius = get_radius_parameter(layout)
        layout = _zip_fields({name: layout[name] for name in layout.fields}, {"radius": radius} if radius else None)
    particles = ak.Array(layout, behavior=getattr(parts, "behavior", None), attrs=getattr(parts, "attrs", None))
    if mask.ndim == 1:
        return particles[mask]

    def select_in_lists(layouts: list[Content], **_: object) -> Content | None:
        return layouts[0][layouts[1]] if layouts[1].purelist_depth == 2 else None

    return ak.transform(select_in_lists, particles, mask)  # unlike a nested slice, this keeps regular outer axes


def centre_particles(
    parts: ak.Array,
    radius: float | None = None,
    min_pt: float = 0.0,
    charged_only: bool = False,
    fields: Collection[str] = (),
) -> Jets:
    """Return all the jets of `parts` that are not None, centred and flattened over the outer axes."""
    results: list[Jets] = []

    def capture_jets(jets: Jets) -> Content:
        results.append(jets)
        return ak.contents.NumpyArray(jets.is_valid)

    map_jets(parts, capture_jets, radius=radius, min_pt=min_pt, charged_only=charged_only, fields=fields)
    return results[0]


def _zip_fields(fields: dict[str, Content], parameters: dict[str, object] | None = None) -> Content:
    with convert_input_errors(f"The particle fields {', '.join(fields)} have different list lengths."):
        return ak.zip(fields, parameters=parameters, highlevel=False)


def is_dask(parts: object) -> bool:
    return type(parts).__module__.startswith("dask_awkward")


def _map_innermost_lists(layout: Content, function: Callable[[ListOffsetArray], Content]) -> Content:
    """Replace the innermost lists by `function` of them. It receives only the reachable lists, packed."""
    if layout.is_union:
        raise JetsymError(f"The particles have mixed types, {layout.form.type}. All must have the same fields.")
    if layout.is_option:
        is_present = layout.mask_as_bool(valid_when=True)
        index = ak.index.Index64(np.where(is_present, np.cumsum(is_present) - 1, -1))
        return IndexedOptionArray.simplified(index, _map_innermost_lists(layout.project(), function))
    if layout.is_indexed:
        return _map_innermost_lists(layout.project(), function)
    lists = layout.to_ListOffsetArray64(True)
    content = lists.content[: lists.offsets[-1]]
    if layout.purelist_depth == 2:
        return function(ListOffsetArray(lists.offsets, content))
    if layout.is_regular:
        return RegularArray(_map_innermost_lists(content, function), layout.size, zeros_length=layout.length)
    return ListOffsetArray(lists.offsets, _map_innermost_lists(content, function))
