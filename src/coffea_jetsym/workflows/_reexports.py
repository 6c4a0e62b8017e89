"""The name from a lower package that the manual imports from `coffea_jetsym.workflows`."""

from ..datasets.source import Source

__all__ = ["Source"]
