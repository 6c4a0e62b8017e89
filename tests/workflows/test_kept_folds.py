"""Taggers that keep their folds' models and score each event with the one that never saw it."""

import json
import pickle
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoEventsFactory, PFNanoAODSchema
from ntuple_files import make_pfnano_columns, write_tree
from sklearn.metrics import roc_auc_score
from toy_jets import write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym.training import export

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.filterwarnings("ignore:Missing cross")]
# This network memorises random labels, so any training jet that it scores raises the AUC.
OPTIONS = {"label": "label", "features": "jrm", "widths": (256,), "dropout": 0, "epochs": 25, "patience": 0}
OPTIONS |= {"average": 0, "weight_decay": 0, "best_by": "accuracy", "progress": False}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("folds")
    columns = make_pfnano_columns(200)
    columns["label"] = np.random.default_rng(0).integers(2, size=200)
    path = write_tree(directory / "nano.root", columns)
    options = {"cut": "eta < 1", "cache": directory / "cache", "output": directory / "model"}
    jetsym.train(path, folds=3, keep_folds=True, **options, **OPTIONS)
    events = NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=PFNanoAODSchema).events()
    return jetsym.Tagger.load(directory / "model"), events, directory


def find_scoring_folds(tagger, parts, events):
    scores = tagger(parts, events=events)["1"]
    matches = [abs(tagger.select_fold(index)(parts)["1"] - scores) < 1e-6 for index in range(tagger.fold_count)]
    return sum(index * mask for index, mask in enumerate(matches))


def test_training_jets_get_no_memorised_scores(trained):
    tagger, events, directory = trained
    parts, is_training_jet = jetsym.constituents(events, "FatJet"), events.FatJet.eta < 1
    label = ak.flatten(ak.broadcast_arrays(events.label, is_training_jet)[0][is_training_jet])

    def compute_auc(scores):
        return roc_auc_score(label, ak.flatten(scores["1"][is_training_jet]))

    assert max(compute_auc(tagger.select_fold(index)(parts)) for index in range(3)) > 0.7
    assert compute_auc(tagger(parts, events=events)) < 0.6
    metrics = jetsym.evaluate(tagger, directory / "nano.root", output="evaluation", progress=False)
    assert metrics["auc"] == pytest.approx(compute_auc(tagger(parts, events=events)), abs=1e-6)
    assert metrics["files_trained_on"] == 0
    assert json.loads((directory / "model/folds.json").read_text())["mean"]["auc"] < 0.6
    assert (directory / "model/log/fold_3/history.csv").exists()


def test_cut_and_rescaled_jets_use_the_model_of_their_event(trained):
    tagger, events, _ = trained
    parts = jetsym.constituents(events, "FatJet")
    folds = find_scoring_folds(tagger, parts, events)
    assert set(ak.flatten(folds).tolist()) == {0, 1, 2}
    assert ak.all(folds == ak.firsts(folds))
    rescaled = ak.with_field(parts, parts.pt * 1.03, "pt")
    assert find_scoring_folds(tagger, rescaled, events).tolist() == folds.tolist()
    assert find_scoring_folds(tagger, ak.firsts(rescaled), events).tolist() == ak.firsts(folds).tolist()


def test_friend_file_and_pickled_tagger_give_the_same_scores(trained, run_command):
    tagger, events, directory = trained
    expected = ak.flatten(tagger(jetsym.constituents(events, "FatJet"), events=events)["1"])
    run_command(f"score {directory / 'model'} {directory / 'nano.root'} -o scores --chunk-size 70")
    scores = uproot.open("scores/nano.scores.root")["Events"]["FatJet_score_1"].array()
    np.testing.assert_allclose(ak.flatten(scores), expected, atol=1e-5)
    copied = pickle.loads(pickle.dumps(tagger))
    assert ak.all(ak.flatten(copied(jetsym.constituents(events, "FatJet"), events=events)["1"]) == expected)


def test_renamed_file_without_event_numbers_keeps_its_folds():
    path = write_toy_file("toy.root", 200)
    options = OPTIONS | {"radius": 0.8, "epochs": 1, "widths": (8,)}
    tagger = jetsym.train(path, folds=2, keep_folds=True, **options)
    sample = jetsym.workflows.Source.of(path, {"label": "label", "radius": 0.8}).sample(tagger.inputs)
    shutil.copy(path, "renamed.root")
    parts = jetsym.constituents(uproot.open("renamed.root")["jets"].arrays())
    assert find_scoring_folds(tagger, parts, {}).tolist() == sample.assign_folds(2).tolist()
    aucs = [jetsym.evaluate(tagger, name, progress=False)["auc"] for name in (path, "renamed.root")]
    assert aucs[0] == aucs[1]


def test_unsupported_uses_raise(trained, run_command):
    tagger, events, directory = trained
    with pytest.raises(jetsym.JetsymError, match="Pass events="):
        tagger(jetsym.constituents(events, "FatJet"))
    with pytest.raises(jetsym.JetsymError, match="select_fold"):
        export(tagger, "model.onnx")
    command = f"train {directory / 'nano.root'} --label label -o model --keep-folds"
    assert "needs the number of folds" in run_command(command, status=1)
