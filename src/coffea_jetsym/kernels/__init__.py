"""Numba kernels on flat buffers.

Most kernels take `offsets, z, x, y`. Jet j has the particles `offsets[j]:offsets[j + 1]`, in descending pT order.
`z` is each particle's pT fraction, and `x` and `y` are its Δη and Δφ from the jet's centre.
"""

from .threads import map_blocks, use_threads

__all__ = ["map_blocks", "use_threads"]
