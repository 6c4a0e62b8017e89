"""The formats of friend files. Workers encode and compress each chunk, and the results are joined without decoding."""

from . import parquet, root
from .interface import Writer

__all__ = ["WRITERS", "Writer"]

WRITERS: dict[str, Writer] = {"root": root, "parquet": parquet}
