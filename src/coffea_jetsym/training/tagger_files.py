"""The stored form of a tagger: tagger.json and a safetensors file in one directory."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError

from .._utils.files import write_atomically
from ..errors import JetsymError
from .folds import FoldNetworks, split_by_member
from .formats import read_header, upgrade_settings, validate_metadata_size
from .metadata import TaggerMetadata
from .models import Network, architecture
from .plugin_records import PluginRecord, resolve_plugins
from .sizing import validate_weight_shapes

FORMAT = 2
METADATA_FILE = "tagger.json"
_WEIGHTS_FILE = "weights-{checksum}.safetensors"


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def serialise_weights(network: torch.nn.Module) -> bytes:
    state = network.state_dict()
    return safetensors.torch.save({name: value.to("cpu", copy=True).contiguous() for name, value in state.items()})


def serialise_metadata(metadata: TaggerMetadata, weights: bytes) -> str:
    weights_name = _WEIGHTS_FILE.format(checksum=compute_checksum(weights))
    return json.dumps({"format": FORMAT, "weights": weights_name, **metadata.model_dump(mode="json")}, indent=1)


def parse_metadata(stored: dict[str, Any]) -> TaggerMetadata:
    """Validate the content of tagger.json, and convert the settings of format 1."""
    fields = {key: value for key, value in stored.items() if key not in ("format", "weights")}
    metadata = TaggerMetadata.model_validate(fields)
    if stored["format"] == 1:
        return metadata.but(settings=upgrade_settings(metadata.architecture, metadata.settings))
    return metadata


def restore_network(metadata: TaggerMetadata, weights: bytes) -> Network | FoldNetworks:
    """Build the network that `metadata` describes, and load `weights` into it."""
    model, state = architecture(metadata.architecture, **metadata.settings), safetensors.torch.load(weights)
    with torch.random.fork_rng(devices=[]):
        members = [
            model.create_network(metadata.inputs, len(metadata.classes)) for _ in range(metadata.fold_count or 1)
        ]
    network = FoldNetworks(members, state["jet_hashes"], state["jet_folds"]) if metadata.fold_count else members[0]
    network.load_state_dict(state)
    return network


def write_tagger(directory: Path, metadata: TaggerMetadata, weights: bytes) -> None:
    """Replace the tagger in `directory`.

    The weights file is named by its checksum and tagger.json is written last, so the stored tagger is always complete.
    """
    text = serialise_metadata(metadata, weights)
    validate_metadata_size(METADATA_FILE, len(text))
    weights_path = directory / json.loads(text)["weights"]
    for path, content in ((weights_path, weights), (directory / METADATA_FILE, text.encode())):
        with write_atomically(path) as temporary:
            temporary.write_bytes(content)
    for stale_path in set(directory.glob(_WEIGHTS_FILE.format(checksum="[0-9a-f]" * 16))) - {weights_path}:
        stale_path.unlink()


def read_tagger(directory: Path) -> tuple[TaggerMetadata, Network | FoldNetworks, bytes]:
    """Return the metadata, the network and the serialised weights of the tagger in `directory`."""
    metadata_path = directory / METADATA_FILE
    if not metadata_path.is_file():
        raise JetsymError(
            f"There is no tagger in {directory}: it has no {METADATA_FILE}. Pass the directory that training wrote."
        )
    try:
        validate_metadata_size(METADATA_FILE, metadata_path.stat().st_size)
        stored = json.loads(metadata_path.read_text("utf-8-sig"))
        if stored["format"] > FORMAT:
            raise JetsymError(
                f"it has format {stored['format']}, from coffea_jetsym {stored.get('version')}, and this release "
                f"reads up to format {FORMAT}. Upgrade coffea_jetsym"
            )
        resolve_plugins(map(PluginRecord.model_validate, stored.get("plugins", ())))
        metadata, weights_path = parse_metadata(stored), directory / Path(stored["weights"]).name
        model = architecture(metadata.architecture, **metadata.settings)
        shapes = read_header(weights_path)[1]
        for member_shapes in split_by_member(shapes, metadata.fold_count) if metadata.fold_count else [shapes]:
            validate_weight_shapes(model, metadata.inputs, len(metadata.classes), member_shapes)
        weights = weights_path.read_bytes()
        if compute_checksum(weights) not in stored["weights"]:
            raise ValueError(f"{stored['weights']} does not match its checksum")
        return metadata, restore_network(metadata, weights), weights
    except JetsymError as error:
        raise JetsymError(f"The tagger in {directory} cannot be read: {str(error).rstrip('.')}.") from None
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        cause = _describe_error(error)
        raise JetsymError(f"The tagger in {directory} is damaged ({cause}). Copy or train it again.") from None


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"{METADATA_FILE}: {'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    return f"{METADATA_FILE} lacks {error}" if isinstance(error, KeyError) else str(error)
