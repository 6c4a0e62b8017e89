import awkward as ak
import numpy as np
import pytest
import uproot
from reference import compute_fastjet_taus, generate_random_jets, stack_fields

import coffea_jetsym as jetsym

JETS = generate_random_jets([1, 2, 3, 10, 15, 16, 17, 33, 46, 60, 300], seed=3)


def test_default_fields_match_paper():
    fields = jetsym.nsubjettiness(JETS, radius=0.8).fields
    assert fields == [f"tau{n}_b{beta}" for beta in ("0p5", "1", "2") for n in range(1, 46)]


@pytest.mark.parametrize("beta", [0.5, 1, 1.5, 2])
@pytest.mark.parametrize("coordinate", ["eta", "rapidity"])
@pytest.mark.parametrize(
    ("axes", "fastjet_axes"), [("kt", "KT_Axes"), ("wta", "WTA_KT_Axes"), ("onepass", "OnePass_KT_Axes")]
)
def test_taus_match_fastjet(axes, fastjet_axes, coordinate, beta):
    counts = [1, 2, 3, 4, 9, 16] + ([] if axes == "onepass" else [45, 100])  # FastJet minimises at most 20 axes
    actual = jetsym.nsubjettiness(JETS, radius=0.8, n=counts, beta=beta, axes=axes, coordinate=coordinate)
    expected = compute_fastjet_taus(JETS, 0.8, counts, beta, fastjet_axes, massive=coordinate == "rapidity")
    np.testing.assert_allclose(stack_fields(actual), expected, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(("count", "width"), [(2000, 0.2), (200, 1.5)], ids=["large", "full azimuth"])
def test_large_and_wide_jets_match_fastjet(count, width):
    jets = generate_random_jets([count], width=width)
    actual = jetsym.nsubjettiness(jets, radius=3, n=[7, 1, 45], beta=1)
    np.testing.assert_allclose(stack_fields(actual), compute_fastjet_taus(jets, 3, [7, 1, 45], 1), rtol=1e-4)


@pytest.mark.parametrize("name", ["pfnano.root", "nano_tt_v15.root"])
def test_onepass_matches_stored_cms_values(name, public_file):
    events = uproot.open(public_file(name))["Events"].arrays(filter_name=["*FatJet*", "*PFCand*"])
    parts = jetsym.constituents(events, "FatJet")
    actual = jetsym.nsubjettiness(parts, n=range(1, 5), beta=1, axes="onepass", coordinate="rapidity")
    for n in range(1, 5):
        errors = ak.to_numpy(ak.flatten(abs(actual[f"tau{n}_b1_onepass_y"] / events[f"FatJet_tau{n}"] - 1)))
        assert np.nanmedian(errors) < 0.003
