"""The models. Importing a module registers its architectures; timm is imported only to build a network."""

from . import cnn, dense, fusion, pfn, pretrained, sparse_image, transformer, vision_transformers  # noqa: F401
from .base import Architecture, Network
from .registry import architecture, get_architectures, list_architecture_plugins, register_architecture

__all__ = [
    "Architecture",
    "Network",
    "architecture",
    "get_architectures",
    "list_architecture_plugins",
    "register_architecture",
]
