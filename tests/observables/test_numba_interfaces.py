"""The private numba interfaces that the kernels depend on. test_cache.py covers those of the disk cache."""

import numba
import numpy as np
import pytest
from numba.core import cgutils

from coffea_jetsym.kernels.jit import jit_inline


@pytest.mark.parametrize("name", ["get_item_pointer", "get_or_insert_function", "unpack_tuple"])
def test_code_generation_helper_exists(name):
    assert callable(getattr(cgutils, name))


def test_inline_functions_compile_without_reference_counting():
    allocate_array = jit_inline(lambda length: np.empty(length))
    with pytest.raises(numba.errors.NumbaError, match="NRT"):
        numba.njit(lambda: allocate_array(3).size)()
