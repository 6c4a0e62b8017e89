"""Classes from expressions, and weights from fileset metadata and `sum_weights`."""

from pathlib import Path

import numpy as np
import pytest
from toy_jets import get_toy_tagger, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.workflows import Source
from coffea_jetsym.workflows.tagger_sample import load_tagger_sample

pytestmark = pytest.mark.usefixtures("working_directory")
WEIGHT = "genWeight * xsec / sum_weights"


def load_sample(files, **options):
    return Source.of(files, {"progress": False, **options}).sample(get_toy_tagger().inputs)


def test_class_cuts_define_classes_and_are_inherited(run_command):
    write_toy_file("toys.root", 400, code=np.arange(400) % 10)
    cuts = "--class-cut 'top=2 <= code < 5' --class-cut 'qcd=code==0 or code>=8'"
    run_command(f"train toys.root -o model --radius 0.8 --features basic --set widths=8 --epochs 1 {cuts}")
    result = jetsym.evaluate("model", "toys.root", progress=False)
    assert result["selection"]["class_cuts"] == {"top": "2 <= code < 5", "qcd": "code==0 or code>=8"}
    assert list(result["jets_by_class"].items()) == [("top", 120), ("qcd", 120)]
    assert result["dropped"]["unlabelled"] == 160
    relabelled = jetsym.evaluate("model", "toys.root", label="label", rename={0: "qcd", 1: "top"}, progress=False)
    assert relabelled["jets"] == 400
    assert "takes NAME=EXPRESSION" in run_command("train toys.root -o other --class-cut code==1", status=1)


def test_jet_in_two_classes_raises_unless_it_is_cut():
    write_toy_file("toys.root", 100, code=np.arange(100))
    class_cuts = {"low": "code <= 40", "high": "code >= 40"}
    with pytest.raises(JetsymError, match="entry 40 is in both the classes low and high"):
        load_sample("toys.root", class_cuts=class_cuts)
    assert load_sample("toys.root", class_cuts=class_cuts, cut="code != 40").class_counts == {"low": 40, "high": 59}
    with pytest.raises(JetsymError, match="not both"):
        load_sample("toys.root", class_cuts=class_cuts, label="label")


@pytest.fixture
def event_weights():
    weights = np.random.default_rng(0).normal(2, 2, (3, 60))
    for seed, name in enumerate("abc"):
        write_toy_file(f"{name}.root", 60, seed, genWeight=weights[seed], index=np.arange(60))
    return weights


def make_fileset(xsec=10.0, **metadata):
    return {
        "low": {"files": {"a.root": "jets", "b.root": "jets"}, "metadata": {"xsec": xsec, "kind": "qcd", **metadata}},
        "high": {"files": {"c.root": "jets"}, "metadata": {"xsec": 3, "kind": "top"}},
    }


@pytest.mark.parametrize("weight", [WEIGHT, "where(kind != 'data', abs(xsec / sum_weights), 1) * genWeight"])
def test_weights_are_normalised_per_dataset_before_cuts(weight, event_weights):
    options = {"class_cuts": {name: f"kind == '{name}'" for name in ("qcd", "top")}, "cut": "index < 20"}
    for xsec in (10.0, 20.0):  # the second must not reuse the first's cache entry
        sample = load_sample(make_fileset(xsec), weight=weight, chunk_size=25, **options)
        scales = xsec / event_weights[:2].sum(), 3 / event_weights[2].sum()
        np.testing.assert_allclose(sample.weight[sample.label == 0], scales[0] * event_weights[:2, :20].ravel())
        np.testing.assert_allclose(sample.weight[sample.label == 1], scales[1] * event_weights[2, :20])


def test_sum_weights_excludes_skipped_files_and_yields_to_metadata(event_weights):
    sample = load_sample(make_fileset(sum_weights=1000), label="label", weight=WEIGHT)
    assert sample.weight.sum() == pytest.approx(10 * event_weights[:2].sum() / 1000 + 3)
    Path("b.root").write_bytes(b"damaged")
    assert load_sample(make_fileset(), label="label", weight=WEIGHT, skip_bad_files=True).weight.sum() == pytest.approx(
        13
    )


def test_each_class_of_files_is_a_dataset(event_weights):
    classes = {"qcd": ["a.root", "b.root"], "top": "c.root"}
    sample = load_sample(None, classes=classes, weight="index / sum_weights", event_weight="index")
    np.testing.assert_allclose(np.bincount(sample.label, sample.weight), 1)


def test_event_weight_is_inherited_with_the_weight(event_weights):
    options = {"label": "label", "weight": "1 / sum_weights", "event_weight": "index"}
    tagger = get_toy_tagger().but(labelling=options | {"rename": {"0": "narrow", "1": "wide"}})
    sample = load_tagger_sample(tagger, Source.of("a.root", {"progress": False}))
    np.testing.assert_allclose(sample.weight, 1 / np.arange(60).sum())


def test_invalid_normalisation_raises(event_weights):
    with pytest.raises(JetsymError, match="no branch 'xsec'"):
        load_sample("a.root", label="label", weight=WEIGHT)
    with pytest.raises(JetsymError, match="xsec must be a number"):
        load_sample(make_fileset([1, 2]), label="label", weight=WEIGHT)
    with pytest.raises(JetsymError, match="only for the weight"):
        load_sample("a.root", label="label", cut="sum_weights > 0")
    write_toy_file("zero.root", 60, genWeight=np.resize([1.0, -1.0], 60))
    with pytest.raises(JetsymError, match=r"zero.root has sum_weights = 0"):
        load_sample("zero.root", label="label", weight="genWeight / sum_weights")
