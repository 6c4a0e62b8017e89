"""Friend files: `run`, `JetProcessor`, the writers and the report. Only this package imports coffea."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
