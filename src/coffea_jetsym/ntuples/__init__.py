"""Read jets and their particles from files and arrays.

`formats` exposes a file as named columns, `layouts` detects the jet collections among them, `linking` assigns particles
to jets, and `closure` compares each jet with the sum of its particles.
"""

from .branches import Branches
from .chunk import Chunk
from .collection import Collection
from .errors import InputFileError
from .events import constituents
from .options import ReadOptions

__all__ = ["Branches", "Chunk", "Collection", "InputFileError", "ReadOptions", "constituents"]
