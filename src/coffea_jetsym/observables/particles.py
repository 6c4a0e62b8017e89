"""Select the particle fields to read, and convert them to flat NumPy columns."""

from collections.abc import Collection, Iterable
from typing import Any

import awkward as ak
import numpy as np

from ..errors import JetsymError
from ..kernels.jit import Array
from .validation import convert_input_errors

# The coordinates that `vector` supports, in ascending order of conversion cost.
_TRANSVERSE = (("pt", "phi"), ("rho", "phi"), ("px", "py"), ("x", "y"))
_LONGITUDINAL = ("eta", "pz", "theta", "z")
_MASSES = ("mass", "M", "m", "tau")
_ENERGIES = ("energy", "E", "e", "t")
_SOURCE_FIELDS = {"mass": _MASSES + _ENERGIES, "charge": ("charge", "pdgId"), "pdgId": ("pdgId",)}

_JET_RECORDS = {"Jet", "FatJet", "GenJet", "SubJet"}
_JET_FIELDS = {"area", "rawFactor", "msoftdrop", "nConstituents", "jetId", "hadronFlavour", "constituents"}


def can_derive_field(available_fields: Collection[str], field: str) -> bool:
    """Return whether the optional `field` can be derived from `available_fields`. A missing mass defaults to 0."""
    sources = _SOURCE_FIELDS.get(field, (field,))
    return field in ("pt", "eta", "phi", "mass") or any(source in available_fields for source in sources)


def select_input_fields(layout: ak.contents.Content, requested_fields: Iterable[str]) -> list[str]:
    """Return the minimal set of fields for the momenta and the optional `requested_fields`. No data is read."""
    available_fields = set(layout.fields or ())
    transverse = next((pair for pair in _TRANSVERSE if available_fields.issuperset(pair)), None)
    longitudinal = next((name for name in _LONGITUDINAL if name in available_fields), None)
    if transverse is None or longitudinal is None:
        raise JetsymError(
            "Particles need the fields pt, eta and phi, or other momentum fields such as px, py and pz; "
            f"these have {', '.join(sorted(available_fields)) or 'no fields'}. "
            "Name them with ak.zip, or use jetsym.constituents."
        )
    if layout.purelist_parameter("__record__") in _JET_RECORDS or available_fields & _JET_FIELDS:
        raise JetsymError(
            "These are jets, not the particles of jets. Get those with jetsym.constituents(events, collection)."
        )
    names = [*transverse, longitudinal]
    for field in requested_fields:
        sources = () if field in ("pt", "eta", "phi") else _SOURCE_FIELDS.get(field, (field,))
        if not can_derive_field(available_fields, field):
            raise JetsymError(
                f"This needs the particles' {' or '.join(sources)}, and they have only "
                f"{', '.join(sorted(available_fields))}. Add that field, or request features that do not need it."
            )
        names += [source for source in sources if source in available_fields][:1]
    return list(dict.fromkeys(names))


def extract_columns(particles: ak.contents.Content, requested_fields: Iterable[str]) -> dict[str, Array]:
    """Return pt, eta, phi and `requested_fields` of a flat record array with the fields of `fields_to_read`."""
    input_columns = {name: convert_to_numpy(particles[name], name) for name in particles.fields}
    momentum_fields = select_input_fields(particles, {"mass"}.intersection(requested_fields))
    stored_fields = set(requested_fields) - {"pt", "eta", "phi", *_SOURCE_FIELDS}
    columns = _convert_momenta({name: input_columns[name] for name in momentum_fields})
    columns = columns | {name: input_columns[name] for name in stored_fields}
    if "mass" in requested_fields:
        mass = columns.get("mass", np.zeros_like(columns["pt"]))
        columns["pt"] = _invalidate_particles(columns["pt"], np.isfinite(mass))
        columns["mass"] = np.maximum(mass, 0)  # rounding makes some masses slightly negative
    for name in input_columns.keys() & _SOURCE_FIELDS["charge"]:
        if input_columns[name].dtype.kind == "f":
            is_finite = np.isfinite(input_columns[name])
            columns["pt"] = _invalidate_particles(columns["pt"], is_finite)
            input_columns[name] = np.where(is_finite, input_columns[name], 0)
    if "pdgId" in requested_fields:
        columns["pdgId"] = input_columns["pdgId"].astype(np.int32, copy=False)
    if "charge" in requested_fields:
        columns["charge"] = (
            input_columns["charge"] if "charge" in input_columns else _compute_charges(input_columns["pdgId"])
        )

    precision = np.result_type(np.float32, columns["pt"], columns["eta"], columns["phi"])
    return columns | {name: np.ascontiguousarray(columns[name], precision) for name in ("pt", "eta", "phi")}


def convert_to_numpy(column: ak.contents.Content, name: str) -> Array:
    """Convert the numeric field `name` to a NumPy array, filling in missing values."""
    if column.is_unknown:
        return np.empty(0, np.float32)
    if column.purelist_depth != 1:
        raise JetsymError(f"The field {name} has more list axes than the other fields of the particles.")
    message = f"The particle field {name} must hold real numbers, not {column.form.type}."
    with convert_input_errors(message):
        values = column.to_backend_array(allow_missing=True)
    if values.dtype.kind not in "biuf":
        raise JetsymError(message)
    if np.ma.isMaskedArray(values):  # a missing pT is padding; any other missing value invalidates its jet
        is_transverse_momentum = name in ("pt", "rho", "px", "py", "x", "y")
        return np.ma.filled(values.astype(np.result_type(np.float32, values)), 0 if is_transverse_momentum else np.nan)
    return values


def _convert_momenta(input_columns: dict[str, Array]) -> dict[str, Array]:
    if input_columns.keys() <= {"pt", "eta", "phi", "mass"}:
        return input_columns
    import vector

    with np.errstate(all="ignore"):
        momenta: Any = vector.array({name: values.astype(np.float64) for name, values in input_columns.items()})
        # vector converts NaN to finite numbers, which would hide an invalid particle.
        is_finite = np.logical_and.reduce([np.isfinite(values) for values in input_columns.values()])
        columns = {"pt": _invalidate_particles(momenta.rho, is_finite), "eta": momenta.eta, "phi": momenta.phi}
        return columns | {"mass": momenta.tau} if input_columns.keys() & _SOURCE_FIELDS["mass"] else columns


def _invalidate_particles(pt: Array, is_valid: Array) -> Array:
    """Return `pt` with NaN for each particle that is neither valid nor padding."""
    return np.where(is_valid | (pt == 0), pt, np.nan)


def _compute_charges(pdg_ids: Array) -> Array:
    from particle.pdgid import three_charge

    unique_ids = np.unique(pdg_ids)
    # Truncation makes the ids 1 and 2 neutral. CMS assigns them to candidates in its forward calorimeter.
    charges = np.array([int((three_charge(int(pdg_id)) or 0) / 3) for pdg_id in unique_ids], np.int8)
    return charges[np.searchsorted(unique_ids, pdg_ids)]
