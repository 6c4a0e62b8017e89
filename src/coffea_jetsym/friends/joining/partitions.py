"""`attach_friends` for dask-awkward. The friend files are a second input layer, so dask-awkward prunes their fields."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import awkward as ak
import dask_awkward as dak
from awkward._nplikes.numpy import Numpy
from awkward.forms import RecordForm
from dask_awkward.lib.utils import buffer_keys_required_to_compute_shapes, parse_buffer_key, trace_form_structure

from ...errors import JetsymError
from ...execution.file_access import call_with_retries
from ...execution.inputs import Input
from ...ntuples import InputFileError
from ...ntuples.events import get_event_columns, touch_columns
from ...ntuples.formats import open_reader
from ...ntuples.formats.stamps import Stamp, read_stamp
from .fields import check_events, insert_fields, merge_fields
from .friend_file import ATTACH_FIRST
from .lookup import FriendQuery, open_friends
from .source import EventSource, normalize_tree


def attach_to_partitions(events: Any, query: FriendQuery) -> Any:
    """Return the lazy `events` with the fields that the friend files of their first readable input have."""
    steps, columns = _list_steps(events), get_event_columns(events._meta)
    friends = open_friends(query, _find_first_source(steps))
    form, _ = merge_fields(friends)
    checked_branches = [branch for friend in friends for branch in friend.list_checked_branches(columns)]
    reader = _FriendReader(query, form, frozenset(form.expected_from_buffers()))
    requests = dak.from_map(reader, steps, label="from-friends")
    joined = dak.map_partitions(
        _join_partition,
        events,
        dak.Array(requests.dask, requests.name, requests._meta, events.divisions),
        checked_branches=checked_branches,
        label="attach-friends",
        output_divisions=1,
    )
    joined._meta.attrs = {**joined._meta.attrs, "@original_array": joined}  # the target of cross-references
    return joined


class _Step(NamedTuple):
    """One partition of `uproot.dask`."""

    path: str
    tree: str | None
    start: int
    stop: int
    is_entry_range: bool
    """If False, the partition is step `start` of `stop` equal steps."""

    def resolve_source(self) -> EventSource:
        url = Input.from_name(self.path).url
        tree, entry_count = call_with_retries(url, lambda: _inspect_tree(read_stamp(url), self.tree))
        if self.is_entry_range:
            return EventSource(url, tree, entry_count, self.start, self.stop)
        step_size = math.ceil(entry_count / self.stop)
        start, stop = (min(index * step_size, entry_count) for index in (self.start, self.start + 1))
        return EventSource(url, tree, entry_count, start, stop)


@lru_cache
def _inspect_tree(stamp: Stamp, tree: str | None) -> tuple[str, int]:
    """Return the tree's name and entry count. Opening a NanoAOD file is too slow to repeat for each partition."""
    with closing(open_reader(stamp.urls[0], tree)) as reader:
        return normalize_tree(str(reader.tree)), reader.entry_count


def _list_steps(events: Any) -> list[_Step]:
    layers = [layer for name, layer in events.dask.layers.items() if name.startswith("from-uproot-")]
    layers = [layer for layer in layers if hasattr(layer, "io_func")]
    if len(layers) != 1 or len(layers[0].inputs) != events.npartitions:
        raise JetsymError(
            f"events must have the partitions of one NanoEventsFactory.from_root or uproot.dask call. {ATTACH_FIRST}"
        )
    reader, inputs = layers[0].io_func, layers[0].inputs
    if hasattr(reader, "ttrees"):  # uproot.dask(open_files=True)
        ranges = ((reader.ttrees[index], start, stop) for index, start, stop in inputs)
        inputs = [(tree, None, start, stop, True) for tree, start, stop in ranges]
    return [_Step(*_locate_tree(file, tree), *step) for file, tree, *step in inputs]


def _locate_tree(file: Any, tree: str | None) -> tuple[str, str | None]:
    """Return the file name and the tree path. `file` may be an open tree."""
    return (str(file.file.file_path), file.object_path) if hasattr(file, "object_path") else (str(file), tree)


def _find_first_source(steps: Sequence[_Step]) -> EventSource:
    """Pass over unreadable inputs, which `allow_read_errors_with_report` may skip."""
    for step in steps[:-1]:
        with suppress(InputFileError):
            return step.resolve_source()
    return steps[-1].resolve_source()


@dataclass(frozen=True)
class _FriendReader:
    """An input function with dask-awkward's projection protocol. Its partitions are requests for `_join_partition`."""

    query: FriendQuery
    form: RecordForm
    buffer_keys: frozenset[str]
    """The buffers that the graph uses."""
    step: _Step | None = None

    def __call__(self, step: Sequence[Any]) -> Self:
        return replace(self, step=_Step(*step))

    def mock(self) -> ak.Array:
        return ak.typetracer.typetracer_from_form(self.form, highlevel=True)

    def prepare_for_projection(self) -> tuple[ak.Array, Any, None]:
        tracer, report = ak.typetracer.typetracer_with_report(self.form, buffer_key=_format_buffer_key, highlevel=True)
        return tracer, report, None

    def necessary_columns(self, report: Any, state: None) -> frozenset[str]:
        return frozenset(parse_buffer_key(key)[0] for key in self.project(report, state).buffer_keys)

    def project(self, report: Any, state: None) -> Self:
        structure = trace_form_structure(self.form, _format_buffer_key)
        shape_keys = buffer_keys_required_to_compute_shapes(
            parse_buffer_key,
            report.shape_touched,
            structure["form_key_to_parent_form_key"],
            structure["form_key_to_buffer_keys"],
        )
        jet_offsets = (f"{collection}-offsets" for collection in self.form.fields)
        return replace(self, buffer_keys=self.buffer_keys & {*report.data_touched, *shape_keys, *jet_offsets})

    def read_fields(self, events: ak.Array) -> ak.contents.Content:
        """Return the fields of this step, with placeholders for unused buffers."""
        if self.step is None or len(events) == 0:  # an input that was skipped has an empty partition
            return self.form.length_zero_array()
        source, columns = self.step.resolve_source(), get_event_columns(events)
        friends = open_friends(self.query, source, columns)
        check_events(friends, source, len(events), columns)
        _, buffers = merge_fields(friends)
        if missing_keys := sorted(self.buffer_keys - buffers.keys()):
            raise JetsymError(
                f"The friend files of {source.label} lack {parse_buffer_key(missing_keys[0])[0]}, which those of the "
                "first input have. Run the command that writes it on every input."
            )
        container = {
            key: buffers[key]()
            if key in self.buffer_keys
            else ak.typetracer.PlaceholderArray(Numpy.instance(), (ak.typetracer.unknown_length,), dtype)
            for key, dtype in self.form.expected_from_buffers().items()
        }
        return ak.from_buffers(self.form, len(events), container, highlevel=False)


def _format_buffer_key(form: Any, form_key: str, attribute: str) -> str:
    return f"{form_key}-{attribute}"


def _join_partition(events: ak.Array, request: Any, *, checked_branches: list[str]) -> ak.Array:
    if isinstance(request, _FriendReader):
        fields = request.read_fields(events)
    else:
        touch_columns(get_event_columns(events), checked_branches)
        fields = request.layout
    return ak.Array(insert_fields(events.layout, fields), behavior=events.behavior, attrs=dict(events.attrs))
