"""`score`, `evaluate` and `decorrelate` default to what the tagger was trained on."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from ntuple_files import make_pfnano_columns, write_nano_v15, write_tree
from run_helpers import read_output
from sklearn.metrics import roc_auc_score
from toy_jets import get_toy_tagger, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym._utils.files import lock_output

pytestmark = pytest.mark.usefixtures("working_directory")
QUICK = {"features": "sum_pt,mean_radius,n_particles", "widths": 8, "epochs": 1, "progress": False}
EVENT_COUNT = 200


def train_on_nano(**options):
    write_tree("nano.root", make_pfnano_columns(EVENT_COUNT) | {"label": np.arange(EVENT_COUNT) % 2})
    jetsym.train("nano.root", label="label", output="model", **QUICK, **options)
    return jetsym.Tagger.load("model")


@pytest.mark.parametrize("options", [{"jets": "Jet"}, {"jets": "FatJet", "puppi": False, "closure": False}])
def test_score_and_evaluate_read_the_training_collection_with_its_weights(options, run_command):
    tagger = train_on_nano(**options)
    expected = tagger(jetsym.constituents(uproot.open("nano.root")["Events"].arrays(), **options))["1"]
    run_command("score model nano.root -o out")
    scores = read_output("out/nano.scores.root", f"{options['jets']}_score_1")
    np.testing.assert_allclose(ak.flatten(scores), ak.flatten(expected), atol=1e-6)
    labels = np.repeat(np.arange(EVENT_COUNT) % 2, ak.num(expected))
    assert jetsym.evaluate(tagger, "nano.root")["auc"] == pytest.approx(roc_auc_score(labels, ak.flatten(expected)))


def test_score_reads_the_branches_that_were_named_for_training(run_command):
    particles = make_toy_jets(300, seed=1)[0]
    write_toy_file("toys.root", 300, track=particles)
    branches = {name: f"track_{name}" for name in ("pt", "eta", "phi")}
    tagger = jetsym.train("toys.root", label="label", radius=0.8, branches=branches, output="model", **QUICK)
    run_command("score model toys.root -o out")
    np.testing.assert_allclose(read_output("out/toys.scores.root", "jet_score_1"), tagger(particles)["1"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message", "remedy"),
    [
        ({"jets": "Jet"}, "trained on the collection Jet.*--jets", None),
        ({"puppi": False, "closure": False}, "trained on particles without PUPPI weights", "--puppi"),
    ],
)
def test_file_without_the_training_particles_raises(options, message, remedy, run_command):
    tagger = train_on_nano(**options)
    write_nano_v15("v15.root")
    with pytest.raises(JetsymError, match=message):
        jetsym.run("v15.root", tagger, output="out")
    if remedy:
        run_command(f"score model v15.root -o out {remedy}")


def test_radius_that_contradicts_the_collection_raises(run_command):
    write_nano_v15("v15.root")
    assert "has radius 0.8, not 0.4" in run_command("features v15.root -o out --jets FatJet --radius 0.4", status=1)
    run_command("features v15.root -o out --jets FatJet --radius 0.8")


def test_evaluate_and_decorrelate_default_to_the_training_weight_and_cut():
    weight, is_selected = np.random.default_rng(0).exponential(size=3000), np.arange(3000) % 3 > 0
    write_toy_file("toys.root", 3000, w=weight, selected=is_selected)
    options = {"weight": "w", "cut": "selected"}
    tagger = jetsym.train("toys.root", label="label", radius=0.8, **options, **QUICK)
    particles, label = make_toy_jets(3000)
    score = tagger(particles)["1"].to_numpy()

    expected = roc_auc_score(label[is_selected], score[is_selected], sample_weight=weight[is_selected])
    assert jetsym.evaluate(tagger, "toys.root")["auc"] == pytest.approx(expected, abs=1e-6)
    unweighted = jetsym.evaluate(tagger, "toys.root", weight="1", cut="1")
    assert unweighted["auc"] == pytest.approx(roc_auc_score(label, score), abs=1e-6)

    default, explicit, plain = (
        jetsym.decorrelate(tagger, "toys.root", efficiencies=[0.3], **overrides).card.thresholds
        for overrides in ({}, options, {"weight": "1"})
    )
    assert default == explicit != plain

    write_toy_file("bare.root", 100)
    with pytest.raises(JetsymError, match=r"no branch 'selected'.*training's cut 'selected'.*--cut 1"):
        jetsym.evaluate(tagger, "bare.root")


def test_another_label_does_not_inherit_the_renaming():
    label = make_toy_jets()[1]
    write_toy_file("toys.root", flipped=1 - label)
    tagger = jetsym.train("toys.root", label="label", rename={0: "narrow", 1: "wide"}, radius=0.8, **QUICK)
    assert jetsym.evaluate(tagger, "toys.root", label="label")["classes"] == ["narrow", "wide"]
    with pytest.raises(JetsymError, match="no class '0' in the tagger"):
        jetsym.evaluate(tagger, "toys.root", label="flipped")


def test_inherited_renaming_may_name_values_that_the_file_lacks():
    write_toy_file("three.root", class_count=3)
    write_toy_file("two.root")
    tagger = jetsym.train("three.root", label="label", rename={0: "a", 1: "b", 2: "c"}, radius=0.8, **QUICK)
    assert jetsym.evaluate(tagger, "two.root")["jets_by_class"] == {"a": 300, "b": 300, "c": 0}


def test_working_point_with_too_few_jets_raises():
    write_toy_file("toys.root", 2000)
    options = {"label": "label", "rename": {0: "narrow", 1: "wide"}}
    with pytest.raises(JetsymError, match=r"efficiency=0\.001 needs [\d,]+ jets of the class narrow.* there are 1,000"):
        jetsym.decorrelate(get_toy_tagger(), "toys.root", efficiencies=(0.5, 0.001), **options)


def test_repeated_cuts_all_apply(run_command):
    write_toy_file("toys.root", 600, number=np.arange(600))
    cuts = "--cut 'number >= 500 or number < 200' --cut 'number >= 100'"
    run_command(f"train toys.root -o model --label label --radius 0.8 --epochs 1 --set widths=8 {cuts}")
    assert json.loads(Path("model/tagger.json").read_text())["training"]["dropped"]["cut"] == 400


@pytest.mark.parametrize(
    ("line", "directory", "name"),
    [
        ("train toys.root -o model", "model", "tagger.json"),
        ("pretrain toys.root --arch pfn -o encoder", "encoder", "encoder.safetensors"),
        ("select toys.root -o kept.toml", ".", "kept.toml"),
        ("evaluate saved toys.root -o results", "results", "metrics.json"),
    ],
)
def test_output_in_use_by_another_command_raises(line, directory, name, run_command):
    write_toy_file("toys.root", 100)
    get_toy_tagger().save("saved")
    with lock_output(directory, name=name):
        assert "Another jetsym command" in run_command(f"{line} --label label --radius 0.8", status=1)


@pytest.mark.parametrize(
    "options",
    [
        {"radius": -1},
        {"puppi": "maybe"},
        {"workers": 1.5},
        {"branches": 1},
        {"client": "tcp://host"},
        {"tree": 3},
    ],
)
@pytest.mark.parametrize("function", [jetsym.train, jetsym.run])
def test_invalid_keyword_raises_jetsym_error(function, options):
    with pytest.raises(JetsymError, match=next(iter(options))):
        function("toys.root", output="out", **options)
