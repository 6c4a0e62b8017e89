"""Kernels run whatever the state of numba's disk cache."""

import errno
import os
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from coffea_jetsym.kernels.jit import jit


@pytest.fixture
def create_kernel(tmp_path, monkeypatch):
    """Return a factory of uncompiled kernels that share one cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: jit(lambda value: 2 * value)


def raise_quota_error(*_):
    raise OSError(errno.EDQUOT, "Disk quota exceeded")


def zero_machine_code(content):
    start = len(content) // 8
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("corrupt", [lambda _: b"", lambda content: content[:-20], zero_machine_code])
def test_corrupt_entry_is_recompiled_and_replaced(create_kernel, tmp_path, pattern, corrupt):
    create_kernel()(1.5)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    for expected_hit_count in (0, 1):
        kernel = create_kernel()
        assert kernel(1.5) == 3
        assert kernel.stats.cache_hits.total() == expected_hit_count


def test_failed_write_neither_raises_nor_loads_another_signature(create_kernel, tmp_path, monkeypatch):
    create_kernel()(1)
    next(tmp_path.rglob("*.nbi")).unlink()
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", raise_quota_error)
    assert create_kernel()(1.25) == 2.5  # the new index now points to the integer version
    assert create_kernel()(1.25) == 2.5


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    program = (
        "import awkward as ak, coffea_jetsym as jetsym, sys;"
        "print(jetsym.Features('n_particles')(ak.zip({'pt': [[1., 2.]], 'eta': 0., 'phi': 0.})).n_particles[0]);"
        "assert not {'torch', 'coffea'} & set(sys.modules)"
    )
    (tmp_path / "file").touch()
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("2.0\n", 0), result.stderr
