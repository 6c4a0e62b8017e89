"""The record of how a friend file was made, and the rule that decides whether the friend file is stale."""

import json
from contextlib import suppress
from enum import Flag, auto
from typing import Any, Self

from pydantic import BaseModel

from .. import __version__

RECORD_FORMAT = 2
"""In format 1, the input's identity included its modification time, so it cannot be compared with a current one."""
INVALID_IDENTITY = "invalid"
"""The identity of an input whose bytes are readable but are not a valid file, and so differ from any that was used."""
_OPTIONAL_SETTINGS = ("cuts", "plugins", "taggers")
"""Recorded only if the run has some, so their absence is a value too."""


class Staleness(Flag):
    """The reasons why a friend file is stale. It is current if there are none."""

    INPUT = auto()
    SETTINGS = auto()
    VERSION = auto()


class InputRecord(BaseModel):
    url: str
    """The URL when the friend file was written. The input may have been moved since."""
    identity: str


class Provenance(BaseModel):
    """The JSON record that is stored in every friend file."""

    format: int
    version: str
    settings: dict[str, Any]
    input: InputRecord
    counts: dict[str, Any]
    name: str | None = None
    """The name of the output, by which `attach_friends` selects a renamed file. Format 1 did not record it."""

    @classmethod
    def create(cls, settings: dict[str, Any], url: str, identity: str, counts: dict[str, Any]) -> Self:
        record = InputRecord(url=url, identity=identity)
        return cls(format=RECORD_FORMAT, version=__version__, settings=settings, input=record, counts=counts)

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """Return None if `text` is not a valid record."""
        with suppress(ValueError, RecursionError):
            return cls.model_validate(json.loads(text or ""))  # unlike pydantic's parser, accepts non-UTF-8 paths
        return None

    def get_collection_settings(self) -> dict[str, dict[str, Any]]:
        """Return the read settings of each jet collection, by name."""
        return self.settings.get("collections") or {self.settings["jets"]: self.settings}

    def format_json(self) -> str:
        return json.dumps(self.model_dump())  # keeps a sum of weights that is NaN

    def get_staleness(
        self, settings: dict[str, Any], identity: str | None, entry_count: int | None = None
    ) -> Staleness:
        """Compare with what a run would write now. `identity` and `entry_count` are None if they are unknown.

        The input's location and modification time are irrelevant.
        """
        staleness = Staleness(0)
        if (self.format, self.version) != (RECORD_FORMAT, __version__):
            staleness |= Staleness.VERSION
        has_other_identity = self.format == RECORD_FORMAT and identity not in (None, self.input.identity)
        if has_other_identity or identity == INVALID_IDENTITY or entry_count not in (None, self.counts.get("entries")):
            staleness |= Staleness.INPUT
        # Another version, or another input, may detect other branches and event weights from the same options.
        if list_setting_changes(self.settings, settings, ignore_detected=bool(staleness)):
            staleness |= Staleness.SETTINGS
        return staleness


def list_setting_changes(recorded: dict[str, Any], current: dict[str, Any], *, ignore_detected: bool) -> list[str]:
    """Describe each difference. `ignore_detected` ignores `event_weight`, and the keys that only one side has."""

    def is_equal(old: Any, new: Any) -> bool:
        if ignore_detected and isinstance(old, dict) and isinstance(new, dict):
            return all(is_equal(old[key], new[key]) for key in old.keys() & new.keys())
        return old == new

    keys = [key for key in current if not ignore_detected or (key in recorded and key != "event_weight")]
    changed_keys = {key: None for key in keys if not is_equal(recorded.get(key), current[key])}
    changed_keys |= {key: None for key in _OPTIONAL_SETTINGS if recorded.get(key) != current.get(key)}
    return [f"{key} was {recorded.get(key)}, now {current.get(key)}" for key in changed_keys]
