"""Jet Rotational Metrics, N-subjettiness, energy flow polynomials, jet images and jet taggers for coffea.

Names load on first use, so that the command line starts at once and torch is imported only for a tagger.
The stub beside this file lists them.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
