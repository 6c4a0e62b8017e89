"""Compute many specs at once: similar specs share an evaluator, and each jet is centred, clustered and groomed once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import awkward as ak
import numpy as np
from awkward.contents import Content, NumpyArray, RecordArray

from ..errors import JetsymError
from ..kernels import map_blocks
from ..kernels.jit import Array
from .adapter import get_layout, get_radius_parameter, map_jets
from .image import Image, SparsePixels, concatenate_pixels, create_sparse_layout
from .jets import Jets
from .particles import can_derive_field
from .ratio import Ratio
from .spec import Evaluator, Scalar, Spec
from .validation import allocate_output

_MEMORY_REMEDY = "Pass fewer jets or fewer fields in one call."


class _Schedule(NamedTuple):
    spec_rows: list[int]
    evaluators: list[tuple[Evaluator, list[int]]]
    """Each evaluator, with the rows that it fills."""
    ratio_rows: list[tuple[int, int, int]]
    """The rows of each ratio, its numerator and its denominator."""
    row_count: int


def collect_particle_fields(specs: Iterable[Spec]) -> tuple[str, ...]:
    """Return the optional particle fields that any of `specs` reads."""
    return tuple(sorted({field for spec in specs for field in spec.particle_fields}))


def map_specs(
    parts: ak.Array,
    specs: Iterable[Spec],
    compute: Callable[[Jets], Content],
    radius: float | None,
    min_pt: float = 0.0,
    charged_only: bool = False,
) -> ak.Array:
    """Call `map_jets` with the particle fields that `specs` read."""
    specs = list(specs)
    validate_inputs(parts, specs, radius)
    return map_jets(
        parts, compute, radius=radius, min_pt=min_pt, charged_only=charged_only, fields=collect_particle_fields(specs)
    )


def validate_radius(parts: ak.Array, radius: float | None, is_needed: bool) -> None:
    """Raise `JetsymError` if a radius `is_needed`, and neither `radius` nor `parts` provides it."""
    if is_needed and radius is None and get_radius_parameter(parts) is None:
        raise JetsymError(
            "The jet radius is not known. Pass the radius that the jets were clustered with, "
            "as radius=0.8 in Python or --radius 0.8 on the command line."
        )


def validate_inputs(parts: ak.Array, specs: Collection[Spec], radius: float | None) -> None:
    """Raise `JetsymError` if `specs` need a radius or particle charges that are not available."""
    available_fields = get_layout(parts).fields
    validate_radius(parts, radius, any(spec.needs_radius for spec in specs))
    needs_charge = any(isinstance(spec, Image) and spec.channels == "color" for spec in specs)
    if needs_charge and available_fields and not can_derive_field(available_fields, "charge"):
        raise JetsymError(
            "A three-channel image needs the particles' charge or pdgId, and these have neither. "
            'For one channel of pT, pass channels="pt", or request the feature image_pt.'
        )


def compute_record_layout(jets: Jets, specs: Mapping[str, Spec]) -> Content:
    """Compute a record array with one field per spec."""
    images = list(dict.fromkeys(spec for spec in specs.values() if isinstance(spec, Image)))
    table, pixels = _evaluate_specs(jets, tuple(spec for spec in specs.values() if not isinstance(spec, Image)), images)
    scalar_columns = iter(table.T)
    contents = [
        create_sparse_layout(pixels[spec], spec) if isinstance(spec, Image) else NumpyArray(next(scalar_columns))
        for spec in specs.values()
    ]
    return RecordArray(contents, list(specs), length=len(jets))


def compute_table(jets: Jets, specs: tuple[Spec, ...]) -> Array:
    """Return float32 values[jet, spec], with contiguous columns."""
    return _evaluate_specs(jets, specs, [])[0]


def _evaluate_specs(
    jets: Jets, specs: tuple[Spec, ...], images: list[Image]
) -> tuple[Array, dict[Image, SparsePixels]]:
    """Compute the table of `specs` and the pixels of `images`. All of them share each block's cache."""
    valid_indices = np.flatnonzero(jets.is_valid)
    if 2 * len(valid_indices) < len(jets) and not images:  # as after a tight cut: skip the jets without particles
        values = allocate_output((len(specs), len(jets)), _MEMORY_REMEDY)
        values.fill(np.nan)
        for row, valid_values in zip(values, compute_table(jets.drop_invalid_jets(), specs).T, strict=True):
            row[valid_indices] = valid_values
        return values.T, {}
    rows, evaluators, ratios, row_count = _build_schedule(specs)
    values = allocate_output((row_count, len(jets)), _MEMORY_REMEDY)

    def evaluate_block(start: int, stop: int) -> list[tuple[Array, ...]]:
        block = jets[start:stop]
        for evaluate, evaluator_rows in evaluators:
            values[evaluator_rows, start:stop] = evaluate(block).T
        return [image.bin_jets(block) for image in images]

    blocks = map_blocks(evaluate_block, jets.offsets)
    pixels = {image: concatenate_pixels((block[k] for block in blocks), image) for k, image in enumerate(images)}
    values[:, ~jets.is_valid] = np.nan
    for row, numerator, denominator in ratios:
        with np.errstate(all="ignore"):
            values[row] = np.where(values[denominator] == 0, np.nan, values[numerator] / values[denominator])
    return (values if rows == list(range(row_count)) else values[rows]).T, pixels


@lru_cache(maxsize=32)
def _build_schedule(
    specs: tuple[Spec, ...],
) -> _Schedule:
    """Assign a row of the output buffer to each spec, including the operands of ratios, and build the evaluators."""
    ratios = [spec for spec in specs if isinstance(spec, Ratio)]
    operands = [operand for ratio in ratios for operand in (ratio.numerator, ratio.denominator)]
    row_by_spec = {spec: index for index, spec in enumerate(dict.fromkeys([*specs, *operands]))}
    batches: defaultdict[object, list[Scalar]] = defaultdict(list)
    for spec in row_by_spec:
        if isinstance(spec, Scalar):
            batches[type(spec), spec.batch_key].append(spec)

    return _Schedule(
        [row_by_spec[spec] for spec in specs],
        [(batch[0].build_evaluator(batch), [row_by_spec[spec] for spec in batch]) for batch in batches.values()],
        [(row_by_spec[ratio], row_by_spec[ratio.numerator], row_by_spec[ratio.denominator]) for ratio in ratios],
        len(row_by_spec),
    )
