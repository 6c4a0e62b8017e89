"""`attach_friends`, and its implementation for eager and virtual NanoEvents."""

import os
import weakref
from collections.abc import Sequence
from typing import Any

import awkward as ak

from ...ntuples.events import get_event_columns, touch_columns
from .fields import check_events, insert_fields, merge_fields
from .lookup import FriendQuery, open_friends
from .source import EventSource


def attach_friends(
    events: Any,
    directories: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    name: str | Sequence[str] | None = None,
) -> Any:
    """Return `events` with the features, scores and images of their friend files as fields of the jet collections.

    A friend file is found by the content of its input, so both may have been moved or renamed. A field is read when
    it is first used, and only for the entries of `events`.

    Args:
        events: NanoEvents, before any selection: eager, virtual or dask-awkward, from a `Runner` or opened by hand.
        directories: One or several output directories or URLs. Their subdirectories are searched too.
        name: The output to attach, such as "features", or several. By default, every output that has this input.

    Returns:
        New events with fields such as `FatJet.jrm2_k1_b1`, or `FatJet_jrm2_k1_b1` under `BaseSchema`.

    Raises:
        JetsymError: If a friend file is missing, stale or damaged, if two define the same field, or if the events or
            their jets were selected or reordered. A `Runner` with `skipbadfiles=True` does not skip these errors.

    Examples:
        >>> from coffea.nanoevents import BaseSchema, NanoEventsFactory
        >>> report = jetsym.run("nano.root", "tau2_b1", jets="FatJet", output="joined", progress=False)
        >>> events = NanoEventsFactory.from_root({"nano.root": "Events"}, schemaclass=BaseSchema).events()
        >>> events = jetsym.attach_friends(events, "joined")
        >>> ak.array_equal(ak.num(events.FatJet_tau2_b1), ak.num(events.FatJet_pt))
        True
    """
    query = FriendQuery.from_arguments(directories, name)
    if hasattr(events, "map_partitions"):
        from .partitions import attach_to_partitions

        return attach_to_partitions(events, query)
    source, columns = EventSource.from_events(events), get_event_columns(events)
    is_typetracer = ak.backend(events) == "typetracer"
    friends = open_friends(query, source, None if is_typetracer else columns)
    form, buffers = merge_fields(friends)
    # To find the branches to preload, a Runner passes a typetracer, or else dummy events for an empty entry range.
    if is_typetracer:
        touch_columns(columns, [branch for friend in friends for branch in friend.list_checked_branches(columns)])
        fields = ak.typetracer.typetracer_from_form(form, highlevel=False)
    elif source.start == source.stop and len(events) == 1:
        fields = form.length_one_array()
    else:
        check_events(friends, source, len(events), columns)
        fields = ak.from_buffers(form, len(events), buffers, highlevel=False)
    return _JoinedEventsFactory(events, insert_fields(events.layout, fields)).events()


class _JoinedEventsFactory:
    """Replaces the events' `NanoEventsFactory`, so that cross-references such as `matched_jet` have the new fields.

    Like coffea's factory, it refers to its events weakly, so that a chunk is freed without the garbage collector.
    """

    def __init__(self, events: ak.Array, layout: ak.contents.Content) -> None:
        self._attrs, self._behavior, self._layout = dict(events.attrs), events.behavior, layout
        self._attrs.pop("@original_array", None)  # it would take precedence over the factory
        self._reference: weakref.ref[ak.Array] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_attrs")["@events_factory"], name)

    def events(self) -> ak.Array:
        if (events := self._reference() if self._reference else None) is None:
            events = ak.Array(self._layout, behavior=self._behavior, attrs=self._attrs | {"@events_factory": self})
            self._reference = weakref.ref(events)
        return events
