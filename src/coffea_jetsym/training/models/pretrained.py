"""timm's models, pretrained on photographs: the image paper's ViT-Tiny and Swin-Tiny, and any other."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from ..._utils.files import read_text
from ..._utils.logging import silence_loggers
from ...datasets.inputs import InputRequirements, Inputs
from ...datasets.sample import Sample
from ...errors import JetsymError, make_unknown_name_error
from ...observables.image import CHANNELS
from ..recipe import Recipe
from .backbone import BackboneNetwork
from .composite import JsonDict
from .pixels import PAPER_RECIPE, GridArchitecture
from .registry import register_architecture

_WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"  # timm reads the second without running code
_MAX_ARGUMENT = 2**15


@register_architecture
class Timm(GridArchitecture):
    name = "timm"
    recipe = Recipe(epochs=15, batch_size=128, learning_rate=3e-4, weight_decay=0.05, average=0)

    backbone: str = ""
    """A timm model name, such as resnet18.a1_in1k. By default, the name in `folder`/config.json."""
    folder: str | None = None
    """A directory with the pretrained weights, to use instead of the Hugging Face Hub."""
    pretrained: bool = True
    unfrozen: NonNegativeInt | Literal["all"] = "all"
    """The number of final blocks that are trained. With 0, only the classifier is trained."""
    size: Annotated[PositiveInt, Field(le=2048)] | None = None
    """The number of pixels per side that images are resized to. By default, the size used in pretraining."""
    arguments: JsonDict = {}  # noqa: RUF012
    """Keyword arguments for `timm.create_model`."""

    @field_validator("arguments")
    @classmethod
    def _validate_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """Bound the numeric arguments: timm allocates lists and tensors of these sizes before it creates any layer."""
        for name, argument in arguments.items():
            limit = 256 if re.search("depth|layers|blocks|window|mult", name) else _MAX_ARGUMENT
            values = argument if isinstance(argument, list | tuple) else [argument]
            if any(isinstance(value, int | float) and abs(value) > limit for value in values):
                raise JetsymError(f"The timm argument {name}={argument} exceeds the limit of {limit}.")
        return arguments

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        if not (directory := values.get("folder")):
            return super().from_values(values)
        values = values | {"folder": str(directory)}
        if not values.get("backbone", cls.model_fields["backbone"].default):
            config_settings = _read_config_settings(Path(directory) / "config.json")
            values |= {name: value for name, value in config_settings.items() if not values.get(name)}
        return super().from_values(values)

    @property
    def needs(self) -> InputRequirements:
        self._get_pretrained_config()  # raises for an unknown name before any file is read
        return super().needs

    def get_default_recipe(self) -> Recipe:
        if self.preset or self.unfrozen != 0:
            return super().get_default_recipe()
        return self.recipe.but(epochs=40, learning_rate=1e-2)

    def build(self, inputs: Inputs, class_count: int) -> PretrainedNetwork:
        return PretrainedNetwork(self, class_count)

    @property
    def input_size(self) -> int:
        return self.size or self._get_pretrained_config().input_size[-1]

    def _get_pretrained_config(self) -> Any:
        import timm

        if not self.backbone:
            raise JetsymError("Name the timm model, as in --set backbone=resnet18.a1_in1k, or give --set folder=DIR.")
        if not timm.is_model(self.backbone):
            raise make_unknown_name_error("timm model", self.backbone, timm.list_models())
        try:
            return timm.models.get_pretrained_cfg(self.backbone) or timm.models.PretrainedCfg()
        except RuntimeError:
            family = self.backbone.partition(".")[0]
            raise make_unknown_name_error("timm model", self.backbone, timm.list_pretrained(f"{family}.*")) from None

    def create_backbone(self, *, pretrained: bool = False) -> Any:
        import timm

        options: dict[str, Any] = {"num_classes": 0, "in_chans": len(CHANNELS[self.channels]), "checkpoint_path": None}
        if self._get_pretrained_config().fixed_input_size:
            options["img_size"] = self.input_size
        if pretrained and self.folder:
            options["pretrained_cfg_overlay"] = {
                "file": str(_find_weight_file(Path(self.folder))),
                "custom_load": False,
            }
        try:
            with silence_loggers("timm", "huggingface_hub"):
                return timm.create_model(self.backbone, pretrained=pretrained, **self.arguments | options)
        except Exception as error:  # timm, the hub and the weight formats have no common error type
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            if not pretrained:
                raise JetsymError(
                    f"timm cannot create {self.backbone} with arguments={self.arguments}: {cause}"
                ) from None
            remedy = "Check that they are this model's" if self.folder else "Without a network, use --set folder=DIR"
            raise JetsymError(
                f"The weights of {self.backbone} cannot be loaded from {self.folder or 'the Hugging Face Hub'} "
                f"({cause}). {remedy}, or start from random ones with --set pretrained=false."
            ) from None


@register_architecture
class ViTTiny(Timm):
    name = "vit-tiny"

    backbone: str = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    unfrozen: NonNegativeInt | Literal["all"] = 2

    def get_default_recipe(self) -> Recipe:
        return (
            PAPER_RECIPE.but(learning_rate=1e-4) if self.preset and self.unfrozen == 0 else super().get_default_recipe()
        )


@register_architecture
class SwinTiny(Timm):
    name = "swin-tiny"

    backbone: str = "swin_tiny_patch4_window7_224.ms_in1k"
    unfrozen: NonNegativeInt | Literal["all"] = 2


class PretrainedNetwork(BackboneNetwork):
    def __init__(self, settings: Timm, class_count: int) -> None:
        super().__init__(settings, settings.create_backbone(), settings.input_size, settings.unfrozen, class_count)
        self.settings = settings

    def calibrate(self, training: Sample) -> None:
        self._validate_image_size()
        super().calibrate(training)
        if self.settings.pretrained:
            self.backbone.load_state_dict(self.settings.create_backbone(pretrained=True).state_dict())

    @torch.no_grad()
    def _validate_image_size(self) -> None:
        """Many timm models accept any size at construction, and fail in the first forward pass."""
        try:
            self.head(self.eval().encode({"pixels": self._empty_pixels}))
        except (RuntimeError, AssertionError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise JetsymError(
                f"{self.settings.backbone} cannot encode images of size={self.size} ({cause}). "
                "Check `size` and `arguments`."
            ) from None
        finally:
            self.train()


def _read_config_settings(path: Path) -> dict[str, Any]:
    """Return the settings in a timm config.json. They are stored, so a saved tagger does not need the directory."""
    try:
        config = json.loads(read_text(path))
        size = config.get("pretrained_cfg", {}).get("input_size", [None])[-1]
        return {"backbone": config["architecture"], "arguments": config.get("model_args", {}), "size": size}
    except ValueError, LookupError, TypeError, AttributeError:
        raise JetsymError(f"{path} is not the config.json of a timm model. Add --set backbone=NAME.") from None


def _find_weight_file(directory: Path) -> Path:
    for name in _WEIGHT_FILES:
        if (directory / name).is_file():
            return directory / name
    raise JetsymError(
        f"There is no {' or '.join(_WEIGHT_FILES)} in {directory}. Set `folder` to a downloaded timm model."
    )
