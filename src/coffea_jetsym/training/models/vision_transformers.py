"""Vision transformers at the jet image's native resolution, trained from scratch or from `pretrain`."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ...datasets.inputs import Inputs
from ...errors import JetsymError
from ...observables.image import CHANNELS
from ..batches import Batch
from ..recipe import Recipe
from .backbone import BackboneNetwork
from .layers import Depth, Rate, Width
from .pixels import GridArchitecture
from .registry import register_architecture


class NativeResolutionArchitecture(GridArchitecture):
    recipe = Recipe(epochs=15, batch_size=128, learning_rate=3e-4, weight_decay=0.05, average=0)

    patch: PositiveInt
    width: Width
    drop_path: Rate = 0.0

    @property
    def head_count(self) -> int:
        """The largest divisor of `width` that gives each attention head at least 32 channels, or 1."""
        return max(count for count in range(1, max(1, self.width // 32) + 1) if self.width % count == 0)

    def _get_timm_arguments(self, pixel_multiple: int) -> dict[str, Any]:
        if self.pixels % pixel_multiple:
            raise JetsymError(
                f"pixels={self.pixels} does not fit the patch size and the stages. Use a multiple of {pixel_multiple}."
            )
        image = {"img_size": self.pixels, "in_chans": len(CHANNELS[self.channels]), "patch_size": self.patch}
        return {**image, "embed_dim": self.width, "drop_path_rate": self.drop_path, "num_classes": 0}


@register_architecture
class CustomSwin(NativeResolutionArchitecture):
    """The image paper's Swin: three stages, each with twice the width and a quarter of the tokens of the last."""

    name = "swin-custom"

    patch: PositiveInt = 2
    width: Width = 96
    """The width of the first stage."""
    window: Annotated[PositiveInt, Field(le=36)] = 3
    depths: Annotated[tuple[Depth, ...], Field(min_length=1, max_length=11)] = (2, 2, 4)

    def build(self, inputs: Inputs, class_count: int) -> BackboneNetwork:
        from timm.models.swin_transformer import SwinTransformer

        head_counts = tuple(self.head_count << stage for stage in range(len(self.depths)))
        arguments = self._get_timm_arguments(self.patch << len(self.depths) - 1)
        backbone = SwinTransformer(depths=self.depths, num_heads=head_counts, window_size=self.window, **arguments)
        return BlankSubtractedNetwork(self, backbone, class_count)


class BlankSubtractedNetwork(BackboneNetwork):
    """Subtracts the encoding of an empty image from that of each jet, and standardises the difference.

    A Swin averages its tokens, and nearly all of them are empty, so an untrained one gives every jet almost the same
    output and converges slowly. After training, this step is a fixed affine map, like the head.
    """

    def __init__(self, settings: NativeResolutionArchitecture, backbone: Any, class_count: int) -> None:
        super().__init__(settings, backbone, settings.pixels, "all", class_count)
        self.scaling = nn.BatchNorm1d(self.width, affine=False, momentum=0.3)

    def encode(self, batch: Batch) -> Tensor:
        with_blank = nn.functional.pad(batch["pixels"], (0, 0, 0, 0, 0, 1))
        encoded = super().encode({"pixels": with_blank}).float()
        return self.scaling(encoded[:-1] - encoded[-1:])


@register_architecture
class CustomViT(NativeResolutionArchitecture):
    name = "vit-custom"

    patch: PositiveInt = 6
    width: Width = 192
    depth: Depth = 6
    drop_path: Rate = 0.1

    def build(self, inputs: Inputs, class_count: int) -> BackboneNetwork:
        from timm.models.vision_transformer import VisionTransformer

        backbone = VisionTransformer(
            depth=self.depth, num_heads=self.head_count, **self._get_timm_arguments(self.patch)
        )
        return BackboneNetwork(self, backbone, self.pixels, "all", class_count)
