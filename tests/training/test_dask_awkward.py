"""dask-awkward pins an old dask, so these tests run in a separate environment."""

import awkward as ak
import numpy as np
import pytest
import uproot
from ntuple_files import make_pfnano_columns, write_tree
from toy_jets import SMALL_SETTINGS, get_toy_tagger, make_toy_jets, make_toy_sample, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym.evaluation.thresholds import fit_thresholds

dak = pytest.importorskip("dask_awkward")


@pytest.fixture(scope="module")
def tagger():
    sample = make_toy_sample(jet_count=4000, seed=4)
    return get_toy_tagger().but(thresholds=fit_thresholds(get_toy_tagger().predict(sample), sample, "narrow", (0.3,)))


def apply_cut(tagger, parts, jets):
    return tagger.passes(tagger(parts), mass=jets.sum_mass, pt=jets.sum_pt, efficiency=0.3)


def test_passes_equals_eager_result_on_nested_jets(tagger):
    parts = ak.unflatten(make_toy_jets(60)[0], [0, 1, 2] * 20)
    jets = jetsym.Features("sum_mass, sum_pt")(parts)
    result = apply_cut(tagger, dak.from_awkward(parts, 3), dak.from_awkward(jets, 3))
    assert isinstance(result, dak.Array)
    assert result.compute().tolist() == apply_cut(tagger, parts, jets).tolist()


def test_passes_reads_mass_and_pt_branches(tagger, tmp_path):
    jets = jetsym.Features("sum_mass, sum_pt")(make_toy_jets(60)[0])
    path = write_toy_file(tmp_path / "jets.root", 60, sum_mass=jets.sum_mass, sum_pt=jets.sum_pt)
    lazy, eager = uproot.dask({path: "jets"}, steps_per_file=2), uproot.open(path)["jets"].arrays()
    expected = apply_cut(tagger, jetsym.constituents(eager), eager)
    assert 0 < ak.sum(expected) < 60
    assert apply_cut(tagger, jetsym.constituents(lazy), lazy).compute().tolist() == expected.tolist()


def test_jet_and_particle_inputs_read_their_branches(tmp_path):
    columns = make_pfnano_columns(100) | {"label": np.arange(100) % 2}
    columns["PFCands"] = ak.with_field(columns["PFCands"], columns["PFCands"].eta, "d0")
    columns["FatJetPFCands"] = ak.with_field(columns["FatJetPFCands"], columns["FatJetPFCands"].pFCandsIdx, "tag")
    path = write_tree(tmp_path / "nano.root", columns)
    inputs = {"jet_inputs": ["msoftdrop"], "particle_inputs": ["d0", "tag"]}
    tagger = jetsym.train(path, label="label", epochs=1, cache=tmp_path, **inputs, **SMALL_SETTINGS["pfn"])

    def score(events):
        return tagger(jetsym.constituents(events, "FatJet", fields=["d0", "tag", "puppiWeight"]), jets=events)["1"]

    lazy, eager = uproot.dask({path: "Events"}, steps_per_file=2), uproot.open(path)["Events"].arrays()
    np.testing.assert_allclose(ak.ravel(score(lazy).compute()), ak.ravel(score(eager)), atol=1e-5)
    (branches,) = dak.necessary_columns(score(lazy)).values()
    assert {"FatJet_msoftdrop", "PFCands_d0", "FatJetPFCands_tag"} <= branches
    assert "genWeight" not in branches
