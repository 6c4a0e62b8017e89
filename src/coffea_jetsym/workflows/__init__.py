"""From files to a tagger, an encoder, a feature selection, an evaluation or a plot."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
