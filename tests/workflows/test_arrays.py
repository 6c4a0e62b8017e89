"""Workflows on awkward arrays, compared with the same jets in files, and samples for pandas and torch."""

from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import torch
import uproot
from ntuple_files import write_pfnano
from torch.utils.data import DataLoader, Dataset
from toy_jets import RADIUS, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.datasets import array_source

pytestmark = pytest.mark.usefixtures("working_directory")

JET_COUNT = 600
PARTS, LABEL = make_toy_jets(JET_COUNT)
WEIGHT, MASS = np.random.default_rng(1).uniform((0.5, 20), (2, 120), (JET_COUNT, 2)).T.copy()
EVENTS = {"event": np.arange(JET_COUNT) * 7}
READING = {"radius": RADIUS, "progress": False}
TRAINING = {"features": "n_particles,mean_radius,pt_dispersion", "widths": (8,), "epochs": 2, "device": "cpu"} | READING
ARRAYS = {"label": LABEL, "weight": WEIGHT, "mass": MASS, "events": EVENTS}
BRANCHES = {"label": "label", "weight": "w", "mass": "m"}
RENAME = {0: "narrow", 1: "wide"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_toy_file(tmp_path_factory.mktemp("arrays") / "jets.root", JET_COUNT, w=WEIGHT, m=MASS, **EVENTS)


@pytest.fixture(scope="module")
def taggers(path):
    """Return the tagger of the file and that of the arrays."""
    options = {"rename": RENAME, "cache": path.with_name("cache"), **TRAINING}
    return jetsym.train(path, **BRANCHES, **options), jetsym.train(PARTS, **ARRAYS, **options)


def load_sample(parts=PARTS, **options):
    return jetsym.load_sample(parts, **{"features": "n_particles", **READING, **options})


def test_train_gives_the_tagger_of_the_file(taggers):
    assert taggers[1].fingerprint == taggers[0].fingerprint
    assert taggers[1].card.thresholds == taggers[0].card.thresholds


def test_evaluate_gives_the_metrics_and_report_of_the_file(taggers, path):
    expected = jetsym.evaluate(taggers[0], path, progress=False)
    result = jetsym.evaluate(taggers[1], PARTS, output="report", progress=False, **ARRAYS)
    np.testing.assert_equal(result | {"selection": None}, expected | {"selection": None})
    assert "weight_array" in Path("report/report.html").read_text("utf-8")


def test_tagger_of_one_kind_of_source_takes_the_other(taggers, path):
    expected = jetsym.decorrelate(taggers[0], path, efficiencies=[0.5], progress=False).card.thresholds
    for tagger, source, options in ((taggers[0], PARTS, ARRAYS), (taggers[1], path, BRANCHES)):
        assert jetsym.decorrelate(tagger, source, efficiencies=[0.5], **options).card.thresholds == expected


def test_training_arrays_are_not_inherited(taggers):
    unweighted = jetsym.evaluate(taggers[0], PARTS, label=LABEL, mass=MASS, weight=1)
    assert jetsym.evaluate(taggers[1], PARTS, label=LABEL, mass=MASS)["auc"] == unweighted["auc"]
    with pytest.raises(JetsymError, match="Give these jets' mass"):
        jetsym.evaluate(taggers[1], PARTS, label=LABEL)
    with pytest.raises(JetsymError, match="no labels"):
        jetsym.evaluate(taggers[1], PARTS, mass=MASS)


def test_select_keeps_the_features_of_the_file(path):
    options = {"count": 2, **TRAINING, "features": "basic"}
    assert jetsym.select(PARTS, **ARRAYS, **options) == jetsym.select(path, **BRANCHES, **options)


def test_nested_arrays_with_expressions_give_the_sample_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(array_source, "_CHUNK_PARTICLE_COUNT", 300)
    write_pfnano(tmp_path / "nano.root")
    events = uproot.open(tmp_path / "nano.root")["Events"].arrays()
    options = {"class_cuts": {"a": "eta < 0", "b": "FatJet_eta >= 0"}, "cut": "n_particles > 3", "weight": "genWeight"}
    options |= {"jet_inputs": ["log(pt)"], "particle_inputs": ["charge * 2"]}
    expected = load_sample(tmp_path / "nano.root", **options)
    parts = jetsym.constituents(events, "FatJet")
    jets = ak.zip({name: events[f"FatJet_{name}"] for name in ("pt", "eta", "mass")})
    assert len(expected) > len(np.unique(expected.event)) > 5
    assert load_sample(parts, jets=jets, events=events, **options).fingerprint == expected.fingerprint
    assert load_sample(parts, jets=events, **options).fingerprint == expected.fingerprint


def test_jets_of_an_event_share_its_key_and_weight():
    counts = np.resize([3, 0, 1, 2], 400)
    is_present = np.arange(JET_COUNT) % 50 != 7
    parts = ak.unflatten(ak.mask(PARTS, is_present), counts)
    sample = load_sample(parts, label=ak.unflatten(LABEL, counts), weight=np.arange(400.0))
    event_index = np.repeat(np.arange(400), counts)[is_present]
    np.testing.assert_equal(sample.weight, event_index)
    np.testing.assert_equal(sample.label, LABEL[is_present])
    np.testing.assert_equal(sample.event[:, None] == sample.event, event_index[:, None] == event_index)
    training, test = sample.split(0.5)
    assert len(test)
    assert not set(training.weight) & set(test.weight)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        ak.Array,
        torch.tensor,
        lambda label: label > 0,
        lambda label: label.astype(">f4")[:, None],
        lambda label: np.eye(2)[label],
        lambda label: np.eye(2, dtype=bool)[label].tolist(),
        lambda label: np.array(["a", "b"])[label],
        lambda label: np.array(["a", "b"])[label].tolist(),
        lambda label: pd.Series(np.array(["a", "b"])[label], dtype="category"),
    ],
)
def test_label_types_give_the_same_classes(convert):
    np.testing.assert_equal(load_sample(PARTS[:20], label=convert(LABEL[:20])).label, LABEL[:20])


@pytest.mark.parametrize(
    "label", [[1, None, 0], ["b", None, "a"], pd.Series(["b", None, "a"]), [[0, 1], [0, 0], [1, 0]]]
)
def test_jet_without_a_label_is_dropped(label):
    sample = load_sample(PARTS[:3], label=label)
    assert (sample.label.tolist(), sample.dropped["unlabelled"]) == ([1, 0], 1)


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        (PARTS, {"label": LABEL[1:]}, "label has length 599"),
        (PARTS, {"label": None}, "no labels"),
        (PARTS, {"label": "truth"}, "no field 'truth' in jets="),
        (PARTS, {"label": [0, "a"] * 300}, "either numbers or strings"),
        (PARTS, {"weight": np.ones((JET_COUNT, 2))}, "weight must have one value for each jet"),
        (PARTS, {"weight": ["a"] * JET_COUNT}, "weight"),
        (PARTS, {"weight": "1 / sum_weights"}, "normalised weights"),
        (PARTS, {"cut": "pt > 400"}, "jets=.*no branch 'pt'"),
        (PARTS, {"jet_inputs": ["msoftdrop"]}, "pass jets="),
        (PARTS, {"jets": "FatJet"}, "array of records"),
        (PARTS, {"events": {"event": WEIGHT}}, "must hold integers"),
        (PARTS, {"radius": None}, "radius=0.8"),
        (PARTS, {"puppi": True}, "applies to files"),
        (PARTS[:0], {"label": []}, "no jets"),
        (PARTS[0], {}, "jets × particles"),
        (np.ones((JET_COUNT, 5, 3)), {}, "one awkward array"),
        ({"pt": PARTS.pt}, {}, "one awkward array"),
        (PARTS.pt, {}, "need the fields pt"),
        (ak.unflatten(PARTS, 2), {}, "ak.unflatten"),
        (ak.unflatten(PARTS, 2), {"label": ak.unflatten(LABEL, [1, 3] * 150)}, "each event or each jet"),
        ("jets.root", {"label": "label", "events": EVENTS}, "With files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arrays_raise(parts, options, message):
    with pytest.raises(JetsymError, match=message):
        jetsym.train(parts, **TRAINING | {"label": LABEL} | options)


def test_pandas_table_holds_the_inputs_and_the_per_jet_values(path):
    table = load_sample(path, **BRANCHES, rename=RENAME, jet_inputs={"mass": "2 * m"}, cut="w > 1").to_pandas()
    expected = {"n_particles": ak.num(PARTS).to_numpy(), "mass_input": 2 * MASS, "label": LABEL, "weight": WEIGHT}
    for name, values in (expected | {"mass": MASS}).items():
        np.testing.assert_allclose(table[name], values[WEIGHT > 1], rtol=1e-6)
    assert table.class_name.tolist() == [RENAME[value] for value in LABEL[WEIGHT > 1]]
    assert table.event.is_unique


@pytest.mark.parametrize("worker_count", [0, 1])
def test_data_loader_gives_padded_particles_and_their_mask(path, worker_count):
    dataset = load_sample(path, **BRANCHES)[100:].to_dataset()
    assert isinstance(dataset, Dataset)
    order = np.random.default_rng(0).permutation(500)
    loader = DataLoader(dataset, 250, sampler=order.tolist(), collate_fn=dataset.collate, num_workers=worker_count)
    for batch, indices in zip(loader, np.split(100 + order, 2), strict=True):
        z = ak.sort(PARTS.pt / ak.sum(PARTS.pt, axis=1), ascending=False)[indices]
        padded_z = ak.to_numpy(ak.fill_none(ak.pad_none(z, ak.max(ak.num(z))), 0))
        np.testing.assert_allclose(batch["particles"][..., 0], padded_z, rtol=1e-5)
        np.testing.assert_equal(batch["mask"].numpy(), padded_z > 0)
        np.testing.assert_equal(batch["features"][:, 0].numpy(), ak.num(z).to_numpy())
        np.testing.assert_equal(batch["label"].numpy(), LABEL[indices])
        np.testing.assert_allclose(batch["weight"], WEIGHT[indices], rtol=1e-6)
    assert dataset[-1]["particles"].shape == (len(PARTS[-1]), 5)
