"""An open friend file: its fields, and the checks that it is aligned with a range of events."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from awkward.forms import Form, ListOffsetForm, NumpyForm, RecordForm

from ...errors import JetsymError
from ...execution.file_access import call_with_retries, compute_cached_identity, open_cached_reader
from ...ntuples import Branches, Collection
from ...ntuples.columns import Array, Columns, compute_offsets, flatten_column
from ...ntuples.formats import open_reader
from ...ntuples.formats.stamps import read_stamp
from ...ntuples.stored import StoredJets
from ..images import find_image_specs, get_image_branches
from ..provenance import Provenance
from .source import EventSource

_KINEMATIC_FIELDS = ("pt", "eta", "phi", "mass")
ATTACH_FIRST = "Call attach_friends before any selection, sorting or correction of the events or their jets."


class FriendField(NamedTuple):
    """A per-jet field."""

    form: Form
    buffers: dict[str, Callable[[], Array]]
    """The function that reads each buffer of `form`, by buffer key."""


@contextmanager
def hide_os_errors() -> Iterator[None]:
    """Drop the cause of a `JetsymError`: `Runner(skipbadfiles=True)` skips a chunk if any cause is an `OSError`."""
    try:
        yield
    except JetsymError as error:
        raise JetsymError(str(error)) from None


class FriendFile:
    """The entries of the friend file at `url` that belong to `source`. It stays open while its fields exist."""

    def __init__(self, url: str, source: EventSource) -> None:
        self.url, self._source = url, source
        with hide_os_errors():
            self._reader = call_with_retries(url, partial(open_reader, url))
        weakref.finalize(self, self._reader.close)
        if (provenance := Provenance.parse(self._reader.provenance)) is None:
            raise JetsymError(f"{url} is not a friend file, or is damaged. Run the command that wrote it again.")
        self.provenance, self.entry_count = provenance, self._reader.entry_count
        self.collections: dict[str, dict[str, Any]] = provenance.get_collection_settings()
        self._columns = self._reader.get_columns(source.start, source.stop)

    def has_jet_lists(self, collection: str) -> bool:
        """Return False if each entry is one jet."""
        return f"n{collection}" in self._columns

    def read_jet_offsets(self, collection: str) -> Array:
        return self._read_offsets(f"n{collection}")

    def get_fields(self, collection: str) -> dict[str, FriendField]:
        """Return the computed fields of `collection`, without reading them."""
        prefix, fields = f"{collection}_", {}
        copied_branches = {prefix + name for name in _KINEMATIC_FIELDS}
        other_prefixes = tuple(f"{name}_" for name in self.collections if name.startswith(prefix))
        for name, spec in find_image_specs(self.url, self.provenance.settings).items():
            count_branch, pixel_branches = get_image_branches(collection, name, spec)
            copied_branches.add(count_branch)
            fields[name] = self._create_image_field(count_branch, pixel_branches, spec.pixels)
        return {
            branch.removeprefix(prefix): self._create_number_field(branch, "float32")
            for branch in self._columns.names
            if branch.startswith(prefix) and branch not in copied_branches and not branch.startswith(other_prefixes)
        } | fields

    def list_checked_branches(self, events: Columns) -> list[str]:
        """Return the branches of `events` that `check_alignment` reads."""
        references = filter(None, (self._find_reference(collection, events) for collection in self.collections))
        return [*self._list_event_ids(events), *(name for name, _ in references)]

    def check_alignment(self, events: Columns) -> None:
        """Raise `JetsymError` unless `events` has this range's entries and jets, in their stored order."""
        for name in self._list_event_ids(events):
            if not np.array_equal(events.read_numbers(name).values, self._read_values(name)):
                raise self._make_alignment_error(f"values of {name}")
        for collection in self.collections:
            if (reference := self._find_reference(collection, events)) is None:
                continue
            name, stored_name = reference
            actual = flatten_column(events[name], np.nan)
            if stored_name == self._get_branches(collection).jet_phi:
                counts = [self._read_values(f"n{collection}")] if self.has_jet_lists(collection) else []
                values = self._read_values(f"{collection}_phi")
            else:
                counts, values = flatten_column(self._open_input_columns()[stored_name], np.nan)
            if not actual.has_shape(counts):
                raise self._make_alignment_error(f"list lengths of {name}")
            if not np.array_equal(actual.values.astype(np.float32), values.astype(np.float32), equal_nan=True):
                raise self._make_alignment_error(f"values of {name}")

    def has_same_jets(self, events: Columns) -> bool:
        """Whether the friend file has event numbers or jet momenta, and all of them equal those of `events`."""
        pairs = [(events.read_numbers(name).values, self._read_values(name)) for name in self._list_event_ids(events)]
        for collection in self.collections:
            counts = self._read_values(f"n{collection}") if self.has_jet_lists(collection) else None
            try:
                kinematics = StoredJets(collection, self._get_branches(collection), events, counts).read_kinematics()
            except JetsymError:
                return False
            for name in kinematics.keys() - {"mass"}:  # a mass may be computed, and then depends on rounding
                pairs.append((kinematics[name].astype(np.float32), self._read_values(f"{collection}_{name}")))
        return bool(pairs) and all(np.array_equal(left, right, equal_nan=True) for left, right in pairs)

    def _get_branches(self, collection: str) -> Branches:
        """Return the recorded branch roles without validation, because those of the particles may be absent."""
        roles = self.collections[collection]["branches"]
        if "references" in roles:  # the record of a Delphes collection has no other role
            roles = {"jet_pt": f"{collection}_PT", "jet_eta": f"{collection}_Eta", "jet_phi": f"{collection}_Phi"}
        return Branches.model_construct(**Branches.select_fields(roles))

    def _list_event_ids(self, events: Columns) -> list[str]:
        return [name for name in Collection.event_ids if name in self._columns and name in events]

    def _find_reference(self, collection: str, events: Columns) -> tuple[str, str] | None:
        """Return a branch that shows the order of the jets, by its names in `events` and in the input.

        An angle is preferred, because corrections do not change it. Without jets, event numbers are sufficient.
        """
        branches = self._get_branches(collection)
        stored_names = (branches.jet_phi, branches.jet_px, branches.jet_pt, branches.phi, branches.px)
        renamed_branches = [(f"{collection}_phi", branches.jet_phi), (f"{collection}_px", branches.jet_px)]
        pairs = [(name, name) for name in stored_names]
        for name, stored_name in (*pairs[:2], *renamed_branches, *pairs[2:]):
            if name and stored_name and name in events:
                return name, stored_name
        if self._list_event_ids(events) and not any(name.startswith(f"{collection}_") for name in events.names):
            return None
        raise JetsymError(
            f"events lacks the branch {next(filter(None, stored_names))}, which shows that they are aligned with "
            f"{self.url}. Do not remove or rename it before attach_friends, or open the file with BaseSchema."
        )

    def _open_input_columns(self) -> Columns:
        url, tree, _, start, stop = self._source
        if url is None:
            raise JetsymError(f"{self.url} has no jet directions to check. Give coffea the input's name as a str.")
        return open_cached_reader(url, tree, compute_cached_identity(read_stamp(url))).get_columns(start, stop)

    def _make_alignment_error(self, difference: str) -> JetsymError:
        source = self._source
        return JetsymError(
            f"The events do not match {self.url}: the {difference} differ in entries {source.start} to {source.stop} "
            f"of {source.label}. {ATTACH_FIRST} If the input has changed, run the command that wrote the friend again."
        )

    def _create_number_field(self, branch: str, dtype: str) -> FriendField:
        def read_data() -> Array:
            return self._read_values(branch).astype(dtype, copy=False)

        return FriendField(NumpyForm(dtype, form_key=branch), {f"{branch}-data": read_data})

    def _create_image_field(self, count_branch: str, pixel_branches: dict[str, str], pixels: int) -> FriendField:
        with hide_os_errors():
            empty_columns = self._reader.get_columns(0, 0)
            dtypes = {branch: empty_columns.read_numbers(branch).values.dtype for branch in pixel_branches.values()}
        fields = [self._create_number_field(branch, dtype.name) for branch, dtype in dtypes.items()]
        record = RecordForm(
            [field.form for field in fields],
            list(pixel_branches),
            parameters={"pixels": pixels},
            form_key=f"{count_branch}.pixels",
        )
        buffers = {key: read for field in fields for key, read in field.buffers.items()}
        buffers[f"{count_branch}-offsets"] = partial(self._read_offsets, count_branch)
        return FriendField(ListOffsetForm("i64", record, form_key=count_branch), buffers)

    def _read_offsets(self, count_branch: str) -> Array:
        return compute_offsets(self._read_values(count_branch))

    def _read_values(self, branch: str) -> Array:
        with hide_os_errors():
            return call_with_retries(self.url, lambda: self._columns.read_numbers(branch, np.nan).values)
