"""Code shared by the readers of stored taggers and encoders: size limits, and conversion of format 1 settings."""

from pathlib import Path
from typing import Any

import safetensors

from ..errors import JetsymError
from .models import get_architectures

MAX_METADATA_BYTES = 2**24


def validate_metadata_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_METADATA_BYTES:
        raise JetsymError(f"{name} has {byte_count:,} bytes, and the limit is {MAX_METADATA_BYTES:,}")


def read_header(path: Path) -> tuple[dict[str, str], dict[str, tuple[int, ...]]]:
    """Return the metadata and the tensor shapes of a safetensors file, without reading the tensors."""
    with path.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
    if header_size <= path.stat().st_size:  # otherwise it is not a safetensors file, which safe_open reports
        validate_metadata_size(f"the header of {path.name}", header_size)
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
        return file.metadata() or {}, {name: tuple(file.get_slice(name).get_shape()) for name in names}


def upgrade_settings(architecture_name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the model settings of format 1, whose particle models all used generator ids, as those of format 2."""
    if architecture_name == "fusion":
        return settings | {"encoder_settings": upgrade_settings(settings["encoder"], settings["encoder_settings"])}
    has_setting = (
        architecture_name in get_architectures() and "pdg_ids" in get_architectures()[architecture_name].model_fields
    )
    return settings | {"pdg_ids": "generator"} if has_setting else settings


def downgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Invert `upgrade_settings`. Fingerprints hash the result, so those of format 1 stay the same."""
    return {
        name: downgrade_settings(value) if name == "encoder_settings" else value
        for name, value in settings.items()
        if (name, value) != ("pdg_ids", "generator")
    }
