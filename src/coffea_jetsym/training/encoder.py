"""A pretrained encoder: the weights of a network without its head, which initialise a training."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
from torch import Tensor

from .. import __version__
from .._utils.files import write_atomically
from ..datasets.inputs import Inputs
from ..errors import JetsymError
from .formats import read_header, upgrade_settings
from .models import Architecture, Network, architecture
from .sizing import validate_weight_shapes

FORMAT = 2
ENCODER_FILE = "encoder.safetensors"


@dataclass(frozen=True, eq=False)
class Encoder:
    architecture: Architecture
    inputs: Inputs
    weights: dict[str, Tensor]
    history: list[dict[str, float]]
    """One row per epoch: `epoch`, `seconds`, `training_loss`, `matched` and `spread`."""
    key: str
    """Equal for pretrainings on the same jets with the same settings."""

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(safetensors.torch.save(self.weights)).hexdigest()[:16]

    def load_into(self, network: Network, model: Architecture, inputs: Inputs) -> None:
        """Replace all weights of `network` except those of its head and of its jet inputs."""
        if model.name != self.architecture.name:
            raise JetsymError(f"The encoder is a {self.architecture.name}, not a {model.name}. Leave out --arch.")
        for name, expected in self.inputs.restrict_to(self.architecture.needs).but(jet_inputs=inputs.jet_inputs):
            if (actual := getattr(inputs, name)) != expected:
                raise JetsymError(f"The encoder was pretrained with {name} = {expected}, not {actual}. Use the same.")
        head = {
            name: value for name, value in network.state_dict().items() if name.startswith(("head.", "jet_layers."))
        }
        try:
            network.load_state_dict(self.weights | head)
        except RuntimeError:
            changed = ", ".join(
                f"{name} = {expected}" for name, expected in self.architecture if getattr(model, name) != expected
            )
            remedy = f"It was pretrained with {changed}" if changed else "Pretrain it again"
            raise JetsymError(f"The encoder's weights do not fit this {model.name}. {remedy}.") from None

    def save(self, directory: str | PathLike[str]) -> None:
        """Write encoder.safetensors into `directory`. The settings are stored in the file's header."""
        header = {
            "format": FORMAT,
            "version": __version__,
            "architecture": self.architecture.name,
            "settings": self.architecture.model_dump(mode="json"),
            "inputs": self.inputs.model_dump(mode="json"),
            "history": self.history,
            "key": self.key,
            "checksum": self.fingerprint,
        }
        with write_atomically(Path(directory) / ENCODER_FILE) as temporary:
            temporary.write_bytes(safetensors.torch.save(self.weights, {"coffea_jetsym": json.dumps(header)}))

    @classmethod
    def load(cls, directory: str | PathLike[str]) -> Self:
        path = Path(directory) if Path(directory).is_file() else Path(directory) / ENCODER_FILE
        if not path.is_file():
            raise JetsymError(
                f"There is no {ENCODER_FILE} in {directory}. Pass the directory that `jetsym pretrain` wrote."
            )
        try:
            metadata, shapes = read_header(path)
            header: dict[str, Any] = json.loads(metadata["coffea_jetsym"])
            if header["format"] <= FORMAT:
                name, settings = header["architecture"], header["settings"]
                model = architecture(name, **(upgrade_settings(name, settings) if header["format"] == 1 else settings))
                inputs = Inputs.from_values(header["inputs"])
                validate_weight_shapes(model, inputs, None, shapes)
                encoder = cls(
                    model, inputs, safetensors.torch.load(path.read_bytes()), header["history"], header["key"]
                )
                if encoder.fingerprint != header["checksum"]:
                    raise ValueError("the weights do not match their checksum")
                return encoder
        except JetsymError as error:
            raise JetsymError(f"The encoder {path} cannot be read: {str(error).rstrip('.')}.") from None
        except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise JetsymError(
                f"{path} is damaged, or is not an encoder ({error}). Copy or pretrain it again."
            ) from None
        raise JetsymError(
            f"{path} has format {header['format']}, and this release reads up to {FORMAT}. Upgrade coffea_jetsym."
        )
