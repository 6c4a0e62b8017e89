"""Merge the fields of friend files, and insert them into the layout of events."""

from collections.abc import Callable, Sequence
from functools import partial

import awkward as ak
from awkward.contents import Content, IndexedArray, ListOffsetArray, RecordArray
from awkward.forms import Form, ListOffsetForm, RecordForm

from ...errors import JetsymError
from ...ntuples.columns import Array, Columns
from .friend_file import ATTACH_FIRST, FriendFile
from .source import EventSource


def merge_fields(friends: Sequence[FriendFile]) -> tuple[RecordForm, dict[str, Callable[[], Array]]]:
    """Return the form of a record with one field per jet collection, and the function that reads each buffer."""
    forms: dict[str, dict[str, Form]] = {}
    buffers: dict[str, Callable[[], Array]] = {}
    urls: dict[tuple[str, str], str] = {}
    for friend in friends:
        for collection in friend.collections:
            if friend.has_jet_lists(collection):
                buffers[f"{collection}-offsets"] = partial(friend.read_jet_offsets, collection)
            for name, field in friend.get_fields(collection).items():
                if (other_url := urls.setdefault((collection, name), friend.url)) != friend.url:
                    raise JetsymError(
                        f"{other_url} and {friend.url} both define {collection}.{name}. "
                        "Select one of them with name=, or pass only its directory."
                    )
                forms.setdefault(collection, {})[name] = field.form
                buffers |= field.buffers
    collection_forms: list[Form] = []
    for collection, field_forms in forms.items():
        record = RecordForm(list(field_forms.values()), list(field_forms), form_key=f"{collection}.jets")
        is_list = f"{collection}-offsets" in buffers
        collection_forms.append(ListOffsetForm("i64", record, form_key=collection) if is_list else record)
    return RecordForm(collection_forms, list(forms), form_key=".events"), buffers


def check_events(friends: Sequence[FriendFile], source: EventSource, entry_count: int, events: Columns) -> None:
    """Raise `JetsymError` unless the `entry_count` entries of `events` are those of `source`, in order."""
    if entry_count != source.stop - source.start:
        raise JetsymError(
            f"events has {entry_count} entries, but {source.stop - source.start} were read from {source.label}. "
            + ATTACH_FIRST
        )
    for friend in friends:
        friend.check_alignment(events)


def insert_fields(events: Content, fields: RecordArray) -> RecordArray:
    """Add each collection of `fields` to its record in `events`, or else as top-level `<collection>_<field>`.

    Unlike `ak.with_field`, which broadcasts once per field, this reads and copies nothing.
    """
    events = events.project() if isinstance(events, IndexedArray) else events
    if not events.is_record:
        raise JetsymError(f"events has masked entries. {ATTACH_FIRST}")
    contents = _get_contents(events)
    for collection, new_jets in _get_contents(fields).items():
        jets = contents.get(collection)
        if jets is None or not jets.fields or jets.purelist_depth != new_jets.purelist_depth:
            new_branches = {f"{collection}_{name}": new_jets[name] for name in new_jets.fields}
            contents = _merge_contents(contents, new_branches, "events")
        elif new_jets.is_list:
            jets = _normalize_lists(jets)
            contents[collection] = jets.copy(content=_extend_record(jets.content, new_jets.content, collection))
        else:
            contents[collection] = _extend_record(jets, new_jets, collection)
    return events.copy(contents=list(contents.values()), fields=list(contents))


def _normalize_lists(jets: Content) -> ListOffsetArray:
    """Return `jets` with offsets that start at 0, as they do unless a selection that kept every jet was applied."""
    is_typetracer = ak.backend(jets) == "typetracer"
    if isinstance(jets, ListOffsetArray) and (is_typetracer or jets.offsets[0] == 0):
        return jets
    return (jets.project() if isinstance(jets, IndexedArray) else jets).to_ListOffsetArray64(True)


def _extend_record(jets: Content, new_jets: RecordArray, collection: str) -> RecordArray:
    jets = jets.project() if isinstance(jets, IndexedArray) else jets
    if not jets.is_record:
        raise JetsymError(f"events.{collection} has masked jets. {ATTACH_FIRST}")
    contents = _merge_contents(_get_contents(jets), _get_contents(new_jets), f"events.{collection}")
    return jets.copy(contents=list(contents.values()), fields=list(contents), length=new_jets.length)


def _get_contents(record: RecordArray) -> dict[str, Content]:
    return dict(zip(record.fields, record.contents, strict=True))


def _merge_contents(contents: dict[str, Content], new_contents: dict[str, Content], label: str) -> dict[str, Content]:
    if duplicates := sorted(contents.keys() & new_contents.keys()):
        raise JetsymError(
            f"{label} already has the field {duplicates[0]}, which a friend file defines too. "
            "Attach each output once, or remove the field first with ak.without_field."
        )
    return contents | new_contents
