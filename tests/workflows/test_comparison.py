"""`compare` and `decorrelate`, and the files of the reports."""

import json
import re
from pathlib import Path

import awkward as ak
import matplotlib
import numpy as np
import pytest
import uproot
from ntuple_files import write_pfnano
from sklearn.metrics import roc_auc_score
from toy_jets import FEATURES, get_toy_tagger, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym

pytestmark = pytest.mark.usefixtures("working_directory")

OPTIONS = {"label": "label", "rename": {0: "narrow", 1: "wide"}, "progress": False}
FLAGS = "--label label --rename 0=narrow --rename 1=wide"
PARTS, LABEL = make_toy_jets(600, seed=1)
STORED = np.where(np.arange(600) % 7 == 0, np.nan, np.random.default_rng(0).normal(8 * LABEL))
WEIGHT = np.random.default_rng(1).uniform(0.5, 2, 600)


@pytest.fixture(autouse=True)
def input_files(working_directory):
    write_toy_file("test.root", 600, seed=1, stored=STORED, w=WEIGHT)
    get_toy_tagger().save("model")


def train_quickly(path, **options):
    defaults = {"label": "label", "radius": 0.8, "features": FEATURES, "widths": (8,), "epochs": 2, "progress": False}
    return jetsym.train(path, **defaults | options)


def test_all_taggers_are_measured_on_the_jets_that_all_of_them_score():
    hard = train_quickly("test.root", min_pt=80)  # it has no score for a jet without such a particle
    scores = {"hard": hard(PARTS)["1"].to_numpy(), "stored": STORED, "all": get_toy_tagger()(PARTS).wide.to_numpy()}
    mask = np.isfinite(scores["hard"] + STORED)
    result = jetsym.compare_taggers(
        {"hard": hard, "stored": "stored", "all": "model"}, "test.root", weight="w", chunk_size=250, **OPTIONS
    )
    assert result["jets"] == mask.sum() < np.isfinite(STORED).sum()
    for name, score in scores.items():
        expected = roc_auc_score(LABEL[mask], score[mask], sample_weight=WEIGHT[mask])
        assert result["signals"]["wide"]["taggers"][name]["auc"] == pytest.approx(expected, abs=1e-5)
        assert result["taggers"][name]["unscored_jets"] == np.isnan(score).sum()
    assert result["taggers"]["hard"]["files_trained_on"] == 1


def test_expressions_are_compared_on_events_with_several_jets():
    files, pts = {"QCD": "qcd.root", "W": "w.root"}, []
    for seed, path in enumerate(files.values()):
        write_pfnano(path, seed=seed)
        jets = uproot.open(path)["Events"].arrays(["FatJet_pt", "FatJet_eta"])
        pts.append(ak.flatten(jets.FatJet_pt[jets.FatJet_eta >= 0]))
    result = jetsym.compare_taggers({"pt": "pt", "forward": "sqrt(eta)"}, classes=files)
    expected = roc_auc_score(np.repeat([0, 1], list(map(len, pts))), np.concatenate(pts))
    assert result["signals"]["W"]["taggers"]["pt"]["auc"] == pytest.approx(expected)


def test_several_signal_classes_match_evaluate():
    write_toy_file("three.root", 450, seed=1, class_count=3)
    tagger, options = get_toy_tagger("pfn", 3), OPTIONS | {"rename": {0: "narrow", 1: "wide", 2: "wider"}}
    result = jetsym.compare_taggers({"pfn": tagger}, "three.root", **options)
    evaluated = jetsym.evaluate(tagger, "three.root", **options)
    for name in ("wide", "wider"):
        compared = result["signals"][name]["taggers"]["pfn"]
        assert compared["auc"] == pytest.approx(evaluated["against_background"][name]["auc"])
        assert compared["roc"] == evaluated["against_background"][name]["roc"]
    assert list(jetsym.compare_taggers({"a": tagger, "b": "model"}, "three.root", **options)["signals"]) == ["wide"]
    with pytest.raises(jetsym.JetsymError, match="--signal"):
        jetsym.compare_taggers({"a": tagger, "b": "n_particles"}, "three.root", **options)


def test_conflicting_training_cuts_raise_unless_a_cut_is_given():
    tagger = get_toy_tagger()
    taggers = {name: tagger.but(labelling={"cut": cut}) for name, cut in (("a", "w > 1"), ("b", "w < 1"))}
    with pytest.raises(jetsym.JetsymError, match=r"differ in their cut.*--cut"):
        jetsym.compare_taggers(taggers, "test.root", **OPTIONS)
    assert jetsym.compare_taggers(taggers, "test.root", cut="1", **OPTIONS)["jets"] == 600
    assert jetsym.compare_taggers(taggers | {"b": tagger}, "test.root", **OPTIONS)["jets"] == (WEIGHT > 1).sum()


def test_command_writes_report_and_replaces_only_its_own_plots(run_command):
    line = f"compare test.root -o out {FLAGS} --weight w --cut 'w > 0.6' --mass sum_mass"
    settings = matplotlib.rcParams.copy()
    output = run_command(f"{line} --tagger '<b>$x_$=model' --discriminant 'model=stored'")
    assert dict.items(matplotlib.rcParams) == dict.items(settings)
    metrics = json.loads(Path("out/metrics.json").read_text(), parse_constant=pytest.fail)
    limit = metrics["signals"]["wide"]["taggers"]["model"]["limits"]["rejection_50"]
    page = Path("out/report.html").read_text("utf-8")
    assert f"> {int(limit)}" in output
    assert all(text in page for text in (f"&gt; {int(limit)}", "&lt;b&gt;$x_$", "w &gt; 0.6", "sum_mass", "jrm2_k1_b1"))
    pdfs = list(Path("out").glob("*.pdf"))
    assert len(pdfs) == page.count("<img") == 7
    assert all(path.read_bytes().startswith(b"%PDF") for path in pdfs)

    Path("out/slides.pdf").touch()
    assert "--overwrite" in run_command(f"{line} --radius 0.8 --discriminant flipped=-stored", status=1)
    assert "lower for signal" in run_command(f"{line} --radius 0.8 --discriminant flipped=-stored --overwrite")
    assert [path.name for path in Path("out").glob("discriminant*")] == ["discriminant_flipped.pdf"]
    assert Path("out/slides.pdf").exists()


def test_tagger_stores_the_discriminant_of_its_training_jets():
    tagger = train_quickly("test.root", validation=0.02, weight="w")
    stored = jetsym.evaluate(tagger, "test.root")["against_background"]["1"]["training_distribution"]
    score = tagger(PARTS)["1"].to_numpy()
    for index, kind in enumerate(("background", "signal")):
        sums = np.histogram(score[index == LABEL], stored["edges"], weights=WEIGHT[index == LABEL])[0]
        assert stored[kind]["fractions"] == pytest.approx(sums / sums.sum(), abs=0.02)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "nothing to compare"),
        ("--tagger a=absent", "no tagger in absent"),
        ("--tagger a=model --discriminant a=stored", "names both"),
        ("--tagger a=model --discriminant b=absent", "no branch 'absent'"),
        ("--tagger a=model --discriminant 'b=1 +'", "valid expression"),
        ("--tagger a=model --discriminant 'b=sqrt(-w)'", "No jet has a score"),
        ("--tagger a=model --signal top", "no class 'top'"),
        ("--tagger a=model --signal wide --background wide", "both wide"),
        ("--tagger a=model --cut 'label == 1'", "two"),
        ("--tagger a=model --cut 0", "no jets"),
    ],
)
def test_invalid_comparison_prints_one_error_and_writes_nothing(run_command, flags, message):
    assert re.search(f"Error: .*{message}", run_command(f"compare test.root -o out {FLAGS} {flags}", status=1))
    assert not Path("out").exists()


def test_decorrelate_command_saves_in_place_or_to_output(run_command):
    line, original = f"decorrelate model test.root {FLAGS} --mass w", Path("model/tagger.json").read_bytes()
    assert "needs 40,000 jets" in run_command(f"{line} --efficiency 0.001", status=1)
    run_command(f"{line} --efficiency 0.4 -o copy")
    assert "--overwrite" in run_command(f"{line} -o copy", status=1)
    assert Path("model/tagger.json").read_bytes() == original
    run_command(f"{line} --efficiency 0.4 --efficiency 0.2")
    tagger = jetsym.Tagger.load("model")
    assert (tagger.fingerprint, tagger.mass) == (get_toy_tagger().fingerprint, "w")
    assert tagger.card.thresholds[:1] == jetsym.Tagger.load("copy").card.thresholds
    passes = tagger.passes(tagger(PARTS), mass=WEIGHT, pt=ak.sum(PARTS.pt, axis=1), efficiency=0.2)
    assert ak.mean(passes[LABEL == 0]) == pytest.approx(0.2, abs=0.02)
