"""Attention maps of a ViT or Swin tagger: the attention that each image region receives in each layer."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.tables import Table
from ..errors import JetsymError
from .batches import iterate_batches
from .models.backbone import BackboneNetwork
from .tagger import Tagger
from .torch_state import full_float32, isolate_torch

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class AttentionMaps:
    """The result of `attention_maps`."""

    images: np.ndarray
    """The jet images before standardisation, with shape (jets, channels, η, φ)."""
    maps: np.ndarray
    """Shape (jets, layers, η, φ), averaged over the heads. A map sums to 1, or is NaN for an unusable jet."""
    width: float
    """The extent of an image in η and in φ."""

    def figure(self, labels: Sequence[str] | None = None) -> Figure:
        """Plot one row per jet: its image, followed by the map of each layer.

        Args:
            labels: One title per jet.

        Returns:
            A matplotlib figure.

        Raises:
            JetsymError: If the number of jets is not between 1 and 20.

        Examples:
            >>> from coffea_jetsym.training.attention import AttentionMaps
            >>> result = AttentionMaps(np.ones((1, 3, 4, 4)), np.full((1, 2, 4, 4), 1 / 16), width=0.8)
            >>> result.figure(["quark"]).savefig("attention.png")
        """
        from ..plots.attention import plot_attention

        return plot_attention(self.images, self.maps, self.width, labels)


def attention_maps(tagger: Tagger, parts: ak.Array) -> AttentionMaps:
    """Compute the attention maps of a ViT or Swin tagger.

    For a ViT, a map is the attention from the class token to each patch. A Swin has no class token, so its map is the
    mean attention that each patch receives from the patches in its window.

    Args:
        tagger: A tagger whose network contains a ViT or a Swin.
        parts: The particles of each jet. Outer axes are flattened.

    Returns:
        The images and the maps, with one entry per jet.

    Raises:
        JetsymError: If the network has no attention over the image, or `parts` lacks a required field.

    Examples:
        >>> from coffea_jetsym.training import Inputs, Sample, architecture, fit
        >>> jets = uproot.open("examples/data/quark_gluon_test.root")["jets"].arrays(entry_stop=200)
        >>> parts = jetsym.constituents(jets)
        >>> model = architecture("vit-custom", pixels=12, width=16, depth=1)
        >>> sample = Sample.of(parts, Inputs.of(model.needs, parts.fields, radius=0.4), jets.label, ["gluon", "quark"])
        >>> jetsym.attention_maps(fit(sample, model, model.recipe.but(epochs=1)), parts[:3]).maps.shape
        (3, 1, 12, 12)
    """
    tables, is_usable = tagger.inputs.compute_tables(tagger.inputs.centre_particles(parts))
    result = compute_attention(tagger, tables)
    result.images[~is_usable] = result.maps[~is_usable] = np.nan
    return result


def has_attention(tagger: Tagger) -> bool:
    return not tagger.fold_count and _find_transformer(tagger) is not None


@isolate_torch()
@torch.no_grad()
def compute_attention(tagger: Tagger, tables: dict[str, Table]) -> AttentionMaps:
    """Compute the attention maps of the images in `tables["pixels"]`."""
    network, image = copy.deepcopy(_find_transformer(tagger)), tagger.inputs.image
    if network is None or image is None:
        raise JetsymError(
            f"This {tagger.card.architecture} tagger has no attention over the image. "
            "Use a ViT or a Swin: vit-tiny, swin-tiny, vit-custom or swin-custom."
        )
    layer_maps: list[Tensor] = []
    blocks = [module for module in network.backbone.modules() if _is_attention_block(module)]
    for block in blocks:
        block.attn.fused_attn = False  # the fused kernel does not materialise the attention weights
        block.attn.attn_drop.register_forward_pre_hook(partial(_record_attention, layer_maps, block, network.backbone))
    network.eval()
    raw_rasterizer = copy.deepcopy(network.canvas)
    raw_rasterizer.scale.fill_(1)
    raw_rasterizer.blank.zero_()

    jet_count, image_shape = len(tables["pixels"]), (image.pixels, image.pixels)
    images, maps = (
        np.empty((jet_count, depth, *image_shape), np.float32) for depth in (raw_rasterizer.channels, len(blocks))
    )
    start = 0
    for batch in iterate_batches({"pixels": tables["pixels"]}, 16, raw_rasterizer.blank.device):
        with full_float32:
            network.backbone(network.create_images(batch["pixels"]))
        batch_maps = torch.cat(
            [nn.functional.interpolate(layer_map[:, None], image_shape, mode="area") for layer_map in layer_maps], dim=1
        )
        layer_maps.clear()
        jet_slice, start = slice(start, start + len(batch_maps)), start + len(batch_maps)
        images[jet_slice], maps[jet_slice] = (
            raw_rasterizer(batch["pixels"]).cpu(),
            (batch_maps / batch_maps.sum(dim=(2, 3), keepdim=True)).cpu(),
        )
    return AttentionMaps(images, maps, image.width or 2 * tagger.radius)


def _find_transformer(tagger: Tagger) -> BackboneNetwork | None:
    networks = (module for module in tagger.single_network.modules() if isinstance(module, BackboneNetwork))
    return next((network for network in networks if any(map(_is_attention_block, network.backbone.modules()))), None)


def _is_attention_block(module: nn.Module) -> bool:
    from timm.models.swin_transformer import SwinTransformerBlock
    from timm.models.vision_transformer import Block

    return isinstance(module, SwinTransformerBlock | Block)


def _record_attention(layer_maps: list[Tensor], block: Any, backbone: Any, _: nn.Module, args: tuple[Tensor]) -> None:
    """Append a map (jets, rows, columns) of patches, from attention weights (jets or windows, heads, queries, keys)."""
    weights = args[0].mean(dim=1)
    if hasattr(block, "window_size"):
        from timm.models.swin_transformer import window_reverse

        patch_count, window_size = block.input_resolution[0], block.window_size[0]
        padded_count = patch_count + -patch_count % window_size
        received = window_reverse(weights.mean(dim=1)[..., None], block.window_size, padded_count, padded_count)
        layer_maps.append(received[:, :patch_count, :patch_count, 0].roll(block.shift_size, (1, 2)))
    else:
        uses_class_token = getattr(backbone, "global_pool", None) == "token"
        received = (weights[:, 0] if uses_class_token else weights.mean(dim=1))[
            :, getattr(backbone, "num_prefix_tokens", 0) :
        ]
        layer_maps.append(received.unflatten(1, (isqrt(received.shape[1]), -1)))
