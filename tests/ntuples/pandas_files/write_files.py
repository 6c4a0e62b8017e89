"""Write the files in this directory. It needs pandas and PyTables, which the tests themselves do not."""

from pathlib import Path

import numpy as np
import pandas as pd

momenta = np.arange(1, 37, dtype=np.float32).reshape(4, 3, 3)  # jets, slots, (px, py, pz)
momenta[1, 2] = 0
table = np.concatenate([np.linalg.norm(momenta, axis=2, keepdims=True), momenta], axis=2).reshape(4, -1)
frame = pd.DataFrame(table, columns=[f"{name}_{slot}" for slot in range(3) for name in ("E", "PX", "PY", "PZ")])
frame = frame.assign(truthE=np.float32(5), ttv=0, is_signal_new=[0, 1, 1, 0])
for name, options in {
    "fixed": {"format": "fixed"},
    "table": {"format": "table", "complevel": 9, "data_columns": ["is_signal_new"]},
    "blosc": {"format": "table", "index": False, "complib": "blosc", "complevel": 9},
}.items():
    frame.to_hdf(Path(__file__).with_name(f"{name}.h5"), key="table", mode="w", **options)
