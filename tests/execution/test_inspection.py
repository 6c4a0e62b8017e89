"""The settings that inspection determines for a whole file."""

import awkward as ak
import numpy as np
import pytest
from ntuple_files import make_pfnano_columns, write_tree

from coffea_jetsym.execution.inputs import find_inputs
from coffea_jetsym.execution.inspection import inspect_file
from coffea_jetsym.ntuples import ReadOptions


@pytest.mark.parametrize(("first_entry_with_jets", "expected_puppi"), [(250, False), (300, None)])
def test_puppi_setting_comes_from_entries_with_jets(first_entry_with_jets, expected_puppi, tmp_path):
    columns = make_pfnano_columns(300)
    has_jets = np.arange(300) >= first_entry_with_jets
    for name in ("Jet", "JetPFCands"):
        columns[name] = columns[name][ak.broadcast_arrays(has_jets, ak.local_index(columns[name]))[0]]
    (input_spec,) = find_inputs(write_tree(tmp_path / "nano.root", columns))
    assert inspect_file([ReadOptions(jets="Jet")], None, input_spec).collection.puppi is expected_puppi
