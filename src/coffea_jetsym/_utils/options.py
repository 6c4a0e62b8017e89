"""The base class of every group of options and settings."""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import JetsymError, make_unknown_name_error


class Options(BaseModel):
    """A frozen, serialisable group of options. An unknown name or an invalid value raises `JetsymError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
    field_description: ClassVar[str] = "setting"
    """The term for a field in the error about an unknown name."""

    def __init__(self, /, **values: Any) -> None:
        """Validate `values`. A tuple field also accepts its items in one string, as in `"a,b"`."""
        fields = type(self).model_fields
        for name, value in values.items():
            if name not in fields:
                raise make_unknown_name_error(self.field_description, name, fields)
            if get_origin(fields[name].annotation) is tuple and isinstance(value, str | int):
                values[name] = str(value).replace(",", " ").split()
        with _convert_validation_error(type(self)):
            super().__init__(**values)

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        with _convert_validation_error(cls):
            return super().model_validate(obj, **options)

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Create the options from a user's values."""
        return cls(**values)

    @classmethod
    def select_fields(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `values` that name a field and are not None."""
        return {name: value for name, value in values.items() if name in cls.model_fields and value is not None}

    def but(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.from_values({**dict(self), **changes})


@contextmanager
def _convert_validation_error(model: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        detail = error.errors()[0]
        if isinstance(cause := detail.get("ctx", {}).get("error"), JetsymError):
            raise cause from None
        name = detail["loc"][0] if detail["loc"] else model.__name__
        if detail["type"] == "missing":
            raise JetsymError(f"The setting {name} is required.") from None
        raise JetsymError(f"The setting {name} cannot be {reprlib.repr(detail['input'])}: {detail['msg']}.") from None
