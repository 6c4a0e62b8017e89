"""The model comparisons of the JRM paper and the image paper, reproduced on any labelled jets."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
