"""Jet and particle inputs, from training to scoring and export."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pytest
import torch
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema
from ntuple_files import make_pfnano_columns, write_tree
from run_helpers import read_output
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from toy_jets import SMALL_SETTINGS, create_small_architecture, make_toy_jets

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.training import Inputs, Sample, export
from coffea_jetsym.training.models.branch_inputs import QuantileScaling

pytestmark = pytest.mark.usefixtures("working_directory")
QUICK = {"label": "label", "epochs": 3, "learning_rate": 1e-2, "validation": 0.25, "progress": False}


@pytest.fixture(scope="module")
def nano_path(tmp_path_factory):
    """The label is random. Only `FatJet_tag` and `PFCands_d0` depend on it, and both have sentinels."""
    columns, generator = make_pfnano_columns(400), np.random.default_rng(0)
    label = generator.integers(2, size=400)
    for collection, name, shift in (("FatJet", "tag", 4), ("PFCands", "d0", 1.5)):
        counts = ak.num(columns[collection])
        values = 1e-3 * generator.normal(shift * np.repeat(label, counts))
        values[::15], values[1::50], values[2::50] = -999, np.nan, np.inf
        columns[collection] = ak.with_field(columns[collection], ak.unflatten(np.float32(values), counts), name)
    columns |= {"label": label, "npv": generator.integers(50, size=400)}
    return write_tree(tmp_path_factory.mktemp("inputs") / "nano.root", columns)


@pytest.fixture(scope="module")
def events(nano_path):
    return uproot.open(nano_path)["Events"].arrays()


@pytest.fixture(scope="module")
def tagger(nano_path):
    inputs = {
        "jet_inputs": ["FatJet_tag", "log(pt)", "npv & 3"],
        "particle_inputs": {"z": "tanh(d0)", "q": "pt * charge"},
    }
    jetsym.train(nano_path, output=nano_path.parent, cache=nano_path.parent, **inputs, **QUICK, **SMALL_SETTINGS["pfn"])
    return jetsym.Tagger.load(nano_path.parent)


def compute_auc(scores, events):
    return roc_auc_score(np.repeat(events.label, ak.num(scores)), ak.flatten(scores["1"]))


@pytest.mark.parametrize(
    ("arch", "inputs"),
    [
        ("dense", {"jet_inputs": "tag", "features": "none"}),
        ("dense", {"jet_inputs": "tag", "features": "basic"}),
        ("cnn", {"jet_inputs": "tag"}),
        ("transformer", {"particle_inputs": ["PFCands_d0"]}),
        ("fusion", {"particle_inputs": ["d0"], "features": "basic"}),
        ("fusion", {"jet_inputs": ["tag"], "features": "basic"}),
    ],
)
def test_architecture_learns_from_inputs_with_sentinels(arch, inputs, nano_path, events):
    tagger = jetsym.train(nano_path, arch=create_small_architecture(arch), **inputs, **QUICK)
    scores = tagger(jetsym.constituents(events, "FatJet", fields=tagger.particle_fields), jets=events)
    assert compute_auc(scores, events) > 0.85
    assert jetsym.evaluate(tagger, nano_path, progress=False)["auc"] == pytest.approx(compute_auc(scores, events))


def test_scores_are_equal_through_every_interface(tagger, nano_path, events, run_command):
    parts = jetsym.constituents(events, "FatJet", fields=["d0"])
    expected = tagger(parts, jets=events)["1"]
    jets = ak.zip({"tag": events.FatJet_tag, "pt": events.FatJet_pt, "npv": events.npv})
    assert tagger(parts, jets=jets)["1"].tolist() == expected.tolist()
    for select in (ak.flatten, ak.firsts, lambda array: array[jets.pt > 500], lambda array: ak.flatten(array)[:1]):
        selected = tagger(select(parts), jets=select(jets))["1"]
        np.testing.assert_allclose(
            ak.drop_none(ak.ravel(selected)), ak.drop_none(ak.ravel(select(expected))), atol=1e-5
        )
    one_score = tagger(ak.flatten(parts)[3], jets=ak.flatten(jets)[3])["1"]
    assert one_score == pytest.approx(ak.flatten(expected)[3], abs=1e-5)

    write_tree("empty.root", {"run": np.empty(0, np.uint32)})
    run_command(f"score {nano_path.parent} {nano_path} empty.root -o out --chunk-size 150 --cut 'pt > 500'")
    scores = read_output("out/nano.scores.root", "FatJet_score_1")
    np.testing.assert_allclose(ak.ravel(scores), ak.ravel(ak.where(jets.pt > 500, expected, np.nan)), atol=1e-5)
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=BaseSchema)
    runner({"tt": [str(nano_path)]}, jetsym.JetProcessor(tagger, output="coffea"), treename="Events")
    scores = read_output(next(Path("coffea").rglob("*.root")), "FatJet_score_1")
    np.testing.assert_allclose(ak.ravel(scores), ak.ravel(expected), atol=1e-5)


def test_export_takes_unscaled_inputs(tagger):
    export(tagger, "model.onnx")
    tensors = json.loads(Path("model.onnx.json").read_text())["tensors"]
    assert tensors["particle_inputs"] == {"shape": ["jets", "particles", 2], "columns": ["z", "q"]}
    parts = make_toy_jets(1)[0]
    parts = parts[ak.argsort(-parts.pt)]
    parts["d0"] = ak.where(parts.charge == 0, np.nan, parts.eta / 1000)
    batch = {
        "particles": Sample.of(parts, tagger.inputs.but(jet_inputs=()), [0], ["0"]).tables["particles"].load()[0][None],
        "particle_inputs": np.stack([np.tanh(parts.d0.to_numpy()), (parts.pt * parts.charge).to_numpy()], axis=-1),
        "jet_inputs": np.array([[np.inf, np.log(500), 1]]),
    }
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(None, {name: np.float32(batch[name]) for name in batch})
    expected = tagger(parts, jets={"tag": [np.inf], "pt": [500], "npv": [5]})["1"]
    assert scores[0, 1] == pytest.approx(expected[0], abs=1e-4)


def test_missing_branches_are_all_listed(tagger, events):
    with pytest.raises(JetsymError, match=r"per-jet branches FatJet_tag, pt, npv .*per-particle branches d0 "):
        tagger(jetsym.constituents(events, "FatJet"))
    write_tree("bare.root", make_pfnano_columns())
    with pytest.raises(JetsymError, match=r"bare.root.*per-jet branches FatJet_tag, npv .*per-particle branches d0 "):
        jetsym.run("bare.root", tagger, output="out")


def test_jets_of_another_selection_raise(tagger, events):
    parts = jetsym.constituents(events, "FatJet", fields=["d0"])
    for other_parts, other_jets in ((parts[events.FatJet_pt > 500], events), (parts, events[:1])):
        with pytest.raises(JetsymError, match="same selection"):
            tagger(other_parts, jets=other_jets)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "dense", "particle_inputs": ["d0"]}, "dense model takes no particle inputs"),
        ({"arch": "fusion", "encoder": "cnn", "particle_inputs": ["d0"]}, "takes no particle inputs"),
        ({"features": []}, "needs a --jet-input"),
        ({"jet_inputs": ["a=pt", "a=eta"]}, "a has two expressions"),
        ({"jet_inputs": ["tahn(pt)"]}, "no function 'tahn'"),
        ({"jet_inputs": [3]}, "An input is an expression"),
    ],
)
def test_invalid_inputs_raise_before_any_file_is_read(options, message):
    with pytest.raises(JetsymError, match=message):
        jetsym.train("absent.root", label="label", **options)


def test_flags_and_config_tables_name_inputs(nano_path, run_command):
    Path("config.toml").write_text('[jet_inputs]\ntag = "abs(tag)"\nmass = "msoftdrop"\n')
    flags = "--jet-input 'npv==3' --jet-input 'pt >= 500' --jet-input 'mass = mass != 0' --features none --epochs 1"
    run_command(f"train {nano_path} -o model --label label --config config.toml --set widths=8 {flags}")
    expected = {"tag": "abs(tag)", "mass": "mass != 0", "npv==3": "npv==3", "pt >= 500": "pt >= 500"}
    assert dict(jetsym.Tagger.load("model").inputs.jet_inputs) == expected


def test_select_keeps_jet_inputs_out_of_the_candidates(nano_path):
    kept = jetsym.select(nano_path, features="basic", jet_inputs="tag", count=2, widths=8, output="kept.toml", **QUICK)
    assert len(kept.fields) == 2
    assert 'jet-input = ["tag"]' in Path("kept.toml").read_text()


def test_scaling_ignores_sentinels_and_tails():
    parts, label = make_toy_jets(4000)
    normal = np.random.default_rng(0).normal(size=4000)
    tail = np.tan(np.pi * (norm.cdf(normal) - 0.5)) * 1e-6
    columns = {"tail": tail, "sentinel": np.where(label, -999, normal), "constant": 0 * label, "nan": np.nan * label}
    inputs = Inputs(radius=0.8, jet_inputs=list(columns))
    sample, scaling = Sample.of(parts, inputs, label, ["a", "b"], jets=columns), QuantileScaling("jet_inputs", 4)
    scaling.calibrate(sample)
    scaled = scaling(torch.from_numpy(sample.tables["jet_inputs"].load()[0])).numpy()
    is_bulk = (abs(normal) < 2) & (label == 0)
    np.testing.assert_allclose(scaled[is_bulk, :2], np.repeat(normal[is_bulk, None], 2, axis=1), atol=0.25)
    assert (scaled[label == 1, 1] < -3).all()
    assert (scaled[:, 2:] == [0, 0, 0, 0, 0, 1]).all()
    assert scaling(torch.tensor([[torch.inf, -torch.inf, 3e38, 1.0]])).abs().max() <= 3.501
