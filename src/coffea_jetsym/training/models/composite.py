"""The base class of architectures that contain another architecture."""

import json
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, field_serializer

from ...errors import make_unknown_name_error
from .base import Architecture
from .registry import architecture

JsonDict = Annotated[
    dict[str, Any], BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
]
"""A dictionary that may also be passed as a JSON string, as on the command line."""


class CompositeArchitecture(Architecture):
    encoders: ClassVar[dict[str, dict[str, Any]]]
    """The names of the supported encoders, each with the settings that override its defaults."""

    unused_settings: ClassVar[set[str]] = set()
    """Settings of the encoder that have no effect here, and are not stored."""

    encoder: str
    encoder_settings: JsonDict = {}  # noqa: RUF012

    @property
    def encoder_architecture(self) -> Architecture:
        if self.encoder not in self.encoders:
            raise make_unknown_name_error("encoder", self.encoder, self.encoders, where=self.name)
        return architecture(self.encoder, **self.encoders[self.encoder] | self.encoder_settings)

    @field_serializer("encoder_settings")
    def _serialise_encoder_settings(self, _: dict[str, Any]) -> dict[str, Any]:
        """Include the defaults, so that a saved tagger does not depend on those of a later release."""
        return self.encoder_architecture.model_dump(mode="json", exclude=self.unused_settings)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.model_dump() == other.model_dump()
