"""Jet classifiers: models, training, pretraining, feature selection, the saved tagger and its export.

This is the only package that imports torch, and it does so on first use of a name that needs it.
"""

from typing import Any

import lazy_loader

from ..errors import require_extra

_getattr, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with require_extra("train"):
        return _getattr(name)
