"""One module per layout. Its `find_collections(columns)` yields the jet collections that it recognises."""

import math
from dataclasses import replace

from ...errors import JetsymError, make_unknown_name_error
from ..collection import Collection
from ..columns import Columns
from ..options import ReadOptions
from . import atlas, cms, delphes, edm4hep, energyflow, jetclass, multiprong, named, top_tagging

_LAYOUTS = (multiprong, top_tagging, cms, delphes, edm4hep, jetclass, atlas, energyflow)
_DEFAULT_NAME = "jet"  # the name of the collection in a layout that has only one


def find_collections(columns: Columns, options: ReadOptions) -> dict[str, Collection]:
    """Return the collections that have particles, by name."""
    if options.branches:
        collections = [named.create_named_collection(columns, options.jets or _DEFAULT_NAME, options.branches)]
    else:
        collections = [collection for layout in _LAYOUTS for collection in layout.find_collections(columns)]
    return {collection.name: collection for collection in sorted(collections, key=lambda collection: collection.name)}


def choose_collection(columns: Columns, options: ReadOptions) -> Collection:
    """Return the collection that `options` selects, with `options` applied."""
    options = _inherit_branches(columns, options)
    collection = _select_collection(columns, options)
    options = _inherit_puppi_and_closure(collection, options)
    _check_radius(collection, options.radius)
    collection = replace(
        collection.apply_puppi_option(options.puppi),
        radius=options.radius or collection.radius,
        closure=options.closure is not False,
        event_weight=options.event_weight or collection.event_weight,
    )
    columns.require_names(*collection.required_branches, *filter(None, [collection.event_weight]))
    return collection


def _inherit_branches(columns: Columns, options: ReadOptions) -> ReadOptions:
    """Use the branches that a tagger was trained on, if the file has their momenta and the user named no others."""
    trained_on = options.trained_on
    if not trained_on or not trained_on.branches or options.branches or options.jets not in (None, trained_on.jets):
        return options
    if all(name in columns for name in trained_on.branches.momentum):
        return options.but(jets=trained_on.jets, branches=trained_on.branches)
    return options


def _select_collection(columns: Columns, options: ReadOptions) -> Collection:
    available = find_collections(columns, options)
    if not available:
        branch_list = ", ".join(list(columns.names)[:30]) + (", ..." if len(columns.names) > 30 else "")
        raise JetsymError(
            "No jets with particles were found. Plain NanoAOD has none before v15; for a custom layout, name the "
            f"branches: --branch pt=NAME --branch eta=NAME --branch phi=NAME. Available: {branch_list or 'none'}."
        )
    if options.jets is not None:
        if options.jets not in available:
            raise make_unknown_name_error("jet collection with particles named", options.jets, available)
        return available[options.jets]
    if options.trained_on and (name := options.trained_on.jets) != _DEFAULT_NAME and _DEFAULT_NAME not in available:
        if name not in available:
            raise JetsymError(
                f"The tagger was trained on the collection {name}, which has no particles in this file. "
                f"To apply it to another collection, name that with --jets (jets=). Available: {', '.join(available)}."
            )
        return available[name]
    if len(available) == 1:
        return next(iter(available.values()))
    if "FatJet" in available and options.radius in (None, available["FatJet"].radius):
        return available["FatJet"]
    raise JetsymError(f"Choose a jet collection with --jets (jets=). Available: {', '.join(available)}.")


def _inherit_puppi_and_closure(collection: Collection, options: ReadOptions) -> ReadOptions:
    """On the collection that a tagger was trained on, default to the training's PUPPI and closure settings."""
    trained_on = options.trained_on
    if not trained_on or trained_on.jets != collection.name or options.puppi is not None:
        return options
    if collection.is_preweighted and trained_on.puppi is False:
        raise JetsymError(
            f"The tagger was trained on particles without PUPPI weights, but those of {collection.name} are stored "
            "with the weights applied. Train a tagger on weighted particles, or pass --puppi (puppi=True) to use these."
        )
    inherits_closure = options.closure is None and (collection.name != _DEFAULT_NAME or options.branches is not None)
    return options.but(
        puppi=trained_on.puppi if collection.branches.weight else None,
        closure=trained_on.closure if inherits_closure else options.closure,
    )


def _check_radius(collection: Collection, radius: float | None) -> None:
    if radius is None or collection.radius is None or collection.allows_other_radius:
        return
    if not math.isclose(radius, collection.radius, rel_tol=1e-6):
        raise JetsymError(
            f"The collection {collection.name} ({collection.layout}) has radius {collection.radius:g}, not {radius:g}. "
            "Leave out --radius (radius=), or choose another collection with --jets. If these jets were clustered "
            "with another radius, name their branches with --branch."
        )
