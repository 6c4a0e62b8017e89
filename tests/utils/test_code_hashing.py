"""The hash that decides whether a plug-in's stored results are stale."""

import pytest

from coffea_jetsym._utils.code_hashing import compute_code_digest

SOURCE = '''
import functools
import numpy as np
from scipy.interpolate import CubicSpline

pt = [5.0]
EDGES, SPLINE, IDS = np.array([0.1, 0.2]), CubicSpline([0, 1, 2], [3, 4, 6]), {"pion", "kaon"}

class Scale:
    def apply(self, value):
        return value * 7

def create_shift(offset):
    return lambda value: value + offset

@functools.cache
def count_down(depth, step=1):
    return depth and count_down(depth - step)

scale, shift = Scale(), create_shift(8)

def compute(parts):
    """Old text."""
    return [scale.apply(shift(SPLINE(value))) + count_down(2) for value in parts.pt if value in IDS], EDGES
'''


def compute_digest(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return compute_code_digest(namespace["compute"], "__main__")


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.2]", "0.3]"), ("4, 6", "4, 9"), ("kaon", "muon"), ("* 7", "/ 7"), ("(8)", "(9)"), ("step=1", "step=2")],
)
def test_change_of_used_code_or_data_changes_the_digest(old, new):
    assert compute_digest(SOURCE.replace(old, new)) != compute_digest(SOURCE)


@pytest.mark.parametrize(("old", "new"), [("Old text", "New text"), ("\nclass", "\n# Comment\nclass"), ("[5.0]", "[]")])
def test_text_and_unused_globals_keep_the_digest(old, new):
    assert old in SOURCE
    assert compute_digest(SOURCE.replace(old, new)) == compute_digest(SOURCE)
