"""Helpers that the plots share: panel grids, input validation and class masks."""

from collections.abc import Collection
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.figure import Figure

from ..errors import JetsymError
from ..observables import Jets, centre_particles
from ..observables.validation import convert_input_errors

MAX_PANEL_COUNT = 60


def create_panel_grid(
    description: str, panel_count: int, column_count: int, panel_size: tuple[float, float]
) -> tuple[Figure, list[Any]]:
    """Create a figure with `panel_count` panels of `panel_size` inches, in at most `column_count` columns."""
    column_count = min(column_count, panel_count)
    row_count = -(-panel_count // column_count)
    figure = Figure((panel_size[0] * column_count, panel_size[1] * row_count), dpi=120, layout="constrained")
    figure.set_label(description)
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def centre_single_jet(parts: ak.Array, radius: float | None, fields: Collection[str] = ()) -> Jets:
    """Centre `parts`, which must be exactly one valid jet."""
    if parts is None:
        raise JetsymError("jet is None. Select a jet that exists.")
    jets = centre_particles(parts, radius, fields=fields)
    if len(jets) != 1:
        raise JetsymError(f"This plot shows one jet, and these are {len(jets)}. Select one, as in parts[0, 0].")
    if not jets.is_valid[0]:
        raise JetsymError("This jet has no particles, or an unphysical one. Select another.")
    return jets


def flatten_values(parameter: str, values: Any, jet_count: int | None = None, dtype_kinds: str = "biuf") -> np.ndarray:
    """Flatten an array with one value per jet, dropping None. Check its length and its NumPy dtype kind."""
    message = f"{parameter} must be an array with one {'value' if 'U' in dtype_kinds else 'number'} per jet."
    with convert_input_errors(message):
        if isinstance(values, np.ndarray):
            column = values.ravel()
        else:
            column = ak.to_numpy(ak.ravel(ak.drop_none(ak.Array(values))))
    if column.dtype.kind not in dtype_kinds:
        raise JetsymError(message)
    if jet_count is not None and len(column) != jet_count:
        raise JetsymError(f"There are {jet_count} jets but {len(column)} {parameter}. Pass one per jet.")
    return column


def get_class_masks(labels: Any, jet_count: int) -> dict[str, np.ndarray]:
    """Return a boolean mask over the jets for each distinct label."""
    if labels is None:
        return {"all jets": np.ones(jet_count, bool)}
    labels = flatten_values("labels", labels, jet_count, dtype_kinds="biufSUTO")
    with convert_input_errors("labels must be all numbers or all strings."):
        return {str(name): labels == name for name in np.unique(labels)}


def escape_label(name: str) -> str:
    """Escape `name`, so that matplotlib neither parses it as mathtext nor omits it from a legend."""
    return " " * name.startswith("_") + name.replace("$", r"\$")
