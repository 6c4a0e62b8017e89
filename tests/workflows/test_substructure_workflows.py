"""Substructure fields in friend files, taggers and ONNX models, and four-vector constituents."""

import awkward as ak
import numpy as np
import onnxruntime
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from ntuple_files import write_pfnano
from reference import SAMPLE, read_sample_jets, stack_fields

import coffea_jetsym as jetsym


def test_tagger_and_onnx_model_score_jets_with_undefined_fields(run_command, tmp_path):
    names = "standard,zg_sd_z0p45,n2_b1_sd_z0p45"
    options = "--label label --radius 0.4 --epochs 1 --set widths=8,8"
    run_command(f"train {SAMPLE} -o {tmp_path}/model --features {names} {options}")
    run_command(f"export {tmp_path}/model -o {tmp_path}/model.onnx")
    tagger, jets = jetsym.Tagger.load(tmp_path / "model"), read_sample_jets(50)
    assert not any(tagger.card.training.dropped.values())
    jets = ak.concatenate([jets, jets[:1, :1], jets[:1, :0]])
    table, scores = stack_fields(jetsym.Features(names)(jets, radius=0.4)), stack_fields(tagger(jets))
    assert np.isnan(table[:50]).any()
    assert np.isnan(scores).any(axis=1).tolist() == [False] * 51 + [True]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {"features": table})[0], scores, atol=1e-4)


def test_friend_file_holds_groomed_fields_and_images(run_command, tmp_path):
    path = write_pfnano(tmp_path / "nano.root")
    run_command(f"features {path} -o {tmp_path}/out --jets FatJet --features standard,basic_trim,images_sd")
    parts, (friend,) = jetsym.constituents(uproot.open(path)["Events"].arrays(), "FatJet"), tmp_path.glob("out/*.root")
    expected, stored = jetsym.Features("standard basic_trim images_sd")(parts), uproot.open(friend)["Events"].arrays()
    assert jetsym.read_images(friend).row.tolist() == expected.image_sd.row.tolist()
    for name in expected.fields[:-1]:
        np.testing.assert_array_equal(ak.ravel(stored[f"FatJet_{name}"]), ak.ravel(expected[name]))


def test_constituents_are_four_vectors_without_reading_more_branches(tmp_path, monkeypatch):
    monkeypatch.setattr(NanoAODSchema, "warn_missing_crossrefs", False)
    access_log, path = [], write_pfnano(tmp_path / "nano.root")
    events = NanoEventsFactory.from_root({path: "Events"}, mode="virtual", access_log=access_log).events()
    parts = jetsym.constituents(events, "FatJet")
    access_count = len(access_log)
    assert ak.sum(parts.px) == pytest.approx(ak.sum(parts["pt"] * np.cos(parts["phi"])), rel=1e-4)
    assert len(access_log) == access_count
    assert ak.max(parts.deltaR(events.FatJet)) < 2
    expected = jetsym.Features("invariant_mass")(parts).invariant_mass
    np.testing.assert_allclose(ak.ravel(ak.sum(parts, axis=-1).mass), ak.ravel(expected), rtol=0.02, atol=2)
    assert type(events.FatJet).__name__ == "FatJetArray"
