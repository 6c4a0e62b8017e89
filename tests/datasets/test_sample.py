"""Samples, splits, batches and weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_jets import create_small_architecture, make_toy_jets, make_toy_sample

from coffea_jetsym import Features, JetsymError
from coffea_jetsym.datasets.storage import ArrayWriter, flatten_tables, open_tables
from coffea_jetsym.datasets.tables import Table
from coffea_jetsym.training import Recipe, Sample
from coffea_jetsym.training.batches import DeviceTables, ShuffledLoader, iterate_batches

CPU = torch.device("cpu")


def make_indexed_sample(jet_count, **per_jet):
    """Return a sample in which jet j has the feature value j, and j % 5 particles of value j + 1."""
    jet_index = np.arange(jet_count)
    tables = {
        "features": Table(jet_index[:, None].astype(np.float32)),
        "particles": Table(np.repeat(jet_index + 1.0, jet_index % 5)[:, None], np.append(0, np.cumsum(jet_index % 5))),
    }
    ones = np.ones(jet_count)
    values = {"label": jet_index % 2, "weight": ones, "event": jet_index, "pt": ones, "mass": ones, **per_jet}
    return Sample(make_toy_sample(jet_count=4).inputs, ("a", "b"), tables, **values)


def extract_jet_indices(batch):
    """Return the jet indices in `batch`, after asserting that each jet has its particles followed by zero padding."""
    jet_index = batch["features"].long()
    particle_index = torch.arange(batch["particles"].shape[1])
    assert torch.equal(batch["particles"][..., 0].long(), (jet_index + 1) * (particle_index < jet_index % 5))
    return jet_index[:, 0].tolist()


def test_selections_compose():
    sample = make_indexed_sample(100)[10:][np.arange(90) % 3 == 0][np.array([4, 1, 1])]
    assert [
        jet_index for batch in iterate_batches(sample.tables, 2, CPU) for jet_index in extract_jet_indices(batch)
    ] == [22, 13, 13]
    assert sample.event.tolist() == [22, 13, 13]


def test_restrict_to_selects_features_by_name():
    sample, needs = make_toy_sample(jet_count=20), create_small_architecture("dense").needs
    restricted = sample.restrict_to(sample.inputs.restrict_to(needs, Features("mean_radius, jrm3_k1_b1")))
    np.testing.assert_array_equal(
        restricted.tables["features"].load()[0], sample.tables["features"].load()[0][:, [4, 1]]
    )
    with pytest.raises(JetsymError, match="no feature 'tau1_b1' in the sample"):
        sample.inputs.restrict_to(needs, Features("tau1_b1"))


def test_split_is_disjoint_by_event_and_depends_only_on_key_and_seed():
    sample = make_indexed_sample(9000, event=np.arange(9000) // 3)
    training, validation = sample.split(0.2, seed=1)
    assert not set(training.event) & set(validation.event)
    assert len(training) + len(validation) == 9000
    assert len(validation) == pytest.approx(1800, rel=0.1)
    assert set(sample[::-1][:3000].split(0.2, seed=1)[1].event) == {key for key in validation.event if key >= 2000}
    assert set(sample.split(0.2, seed=2)[1].event) != set(validation.event)


def test_folds_are_by_event_and_independent_of_the_split():
    sample = make_indexed_sample(9000, event=np.arange(9000) // 3)
    fold = sample.assign_folds(5)
    assert (np.ptp(fold.reshape(-1, 3), axis=1) == 0).all()
    np.testing.assert_allclose(np.bincount(fold), 1800, rtol=0.1)
    assert len(sample[fold != 0].split(0.1)[1]) == pytest.approx(720, rel=0.2)


@pytest.mark.parametrize("memory", [1e9, 30_000])
def test_epoch_yields_every_jet_once_with_equal_batch_counts_per_rank(memory):
    sample = make_indexed_sample(5003)
    loaders = [ShuffledLoader(sample, 64, CPU, seed=0, max_bytes=memory, rank=rank, world_size=2) for rank in (0, 1)]
    epochs = [[extract_jet_indices(batch) for batch in loader] for loader in loaders]
    assert len(epochs[0]) == len(epochs[1]) == len(loaders[0])
    assert sorted(jet_index for epoch in epochs for batch in epoch for jet_index in batch) == list(range(5003))
    assert [extract_jet_indices(batch) for batch in loaders[0]] == epochs[0]
    loaders[0].epoch = 1
    assert extract_jet_indices(next(iter(loaders[0]))) != epochs[0][0]


def test_large_sample_streams_from_disk_in_shuffled_windows(tmp_path, monkeypatch):
    sample, writer = make_indexed_sample(40_000, label=np.arange(40_000) // 20_000), ArrayWriter(tmp_path)
    for part in (sample[:999], sample[999:]):
        writer.append(flatten_tables(part.tables))
    assert open_tables(tmp_path) is None  # unfinished
    writer.finish()
    loaded_byte_counts, load = [], DeviceTables.__init__

    def record_load(self, tables, device):
        loaded_byte_counts.append(tables["features"].nbytes + tables["particles"].nbytes)
        load(self, tables, device)

    monkeypatch.setattr(DeviceTables, "__init__", record_load)
    monkeypatch.setattr("coffea_jetsym.datasets.tables._MAPPED_BLOCK_BYTES", 10_000)
    on_disk = replace(sample, tables=open_tables(tmp_path)[0])
    indices = [39_999, 7, 7, 5003]
    assert extract_jet_indices(next(iterate_batches(on_disk[np.array(indices)].tables, 4, CPU))) == indices
    loaded_byte_counts.clear()
    batches = list(ShuffledLoader(on_disk, 500, CPU, seed=0, max_bytes=200_000))
    assert sorted(jet_index for batch in batches for jet_index in extract_jet_indices(batch)) == list(range(40_000))
    assert max(loaded_byte_counts) < 210_000 < sample.nbytes / 3
    assert all(0.25 < batch["label"].float().mean() < 0.75 for batch in batches)


def test_class_weights_are_balanced_by_default():
    sample = make_indexed_sample(100, label=(np.arange(100) < 10).astype(int), weight=np.linspace(1, 3, 100))
    np.testing.assert_allclose(np.bincount(sample.label, Recipe().apply_weights(sample).weight), [50, 50])
    np.testing.assert_allclose(Recipe(balance=False).apply_weights(sample).weight, sample.weight / 2)


def test_negative_weights_cancel_locally_and_keep_the_spectrum():
    generator = np.random.default_rng(0)
    pt = generator.uniform(0, 1, 100_000)
    signed = np.where(generator.uniform(size=len(pt)) < 0.4 * pt, -1.0, 1.0)
    sample = make_indexed_sample(len(pt), pt=pt, mass=generator.uniform(size=len(pt)), weight=signed)
    weight = Recipe(balance=False).apply_weights(sample).weight
    assert weight.min() >= 0
    spectra = [np.histogram(pt, 5, weights=weights / weights.sum())[0] for weights in (weight, signed)]
    np.testing.assert_allclose(*spectra, rtol=0.03)
    assert Recipe(negative_weights="signed").apply_weights(sample).weight.min() < 0


def test_reweighting_equalises_class_spectra():
    generator, label = np.random.default_rng(0), np.arange(100_000) % 2
    sample = make_indexed_sample(
        len(label), pt=generator.normal(500 + 40 * label, 50), mass=generator.normal(100 - 15 * label, 20)
    )
    weight = Recipe(reweight=("pt", "mass")).apply_weights(sample).weight
    for values, tolerance in ((sample.pt, 2), (sample.mass, 1)):
        first, second = (
            np.average(values[label == class_index], weights=weight[label == class_index]) for class_index in (0, 1)
        )
        assert abs(first - second) < tolerance
    with pytest.raises(JetsymError, match="do not overlap"):
        Recipe(reweight=("pt",)).apply_weights(replace(sample, pt=label + generator.uniform(0, 0.5, len(label))))


def test_identical_jets_in_arrays_are_never_split():
    particles, label = make_toy_jets(200)
    index = np.random.default_rng(0).permutation(np.arange(500) % 200)
    sample = Sample.of(particles[index], make_toy_sample(jet_count=4).inputs, label[index], ["a", "b"])
    training, validation = sample.split(0.3)
    assert not set(training.pt) & set(validation.pt)
    assert len(set(zip(index, sample.assign_folds(5), strict=True))) == len(set(sample.event)) == 200
    assert sample.duplicate_count == 300


@pytest.mark.parametrize(
    ("event", "event_count"),
    [(np.zeros(600), 600), (np.arange(600) // 300, 600), (np.arange(600) % 7, 600), (np.arange(600) // 2 % 8, 300)],
)
def test_constant_and_wrapping_event_numbers_are_replaced(event, event_count):
    assert len(set(make_toy_sample(event=event).event)) == event_count


@pytest.mark.parametrize("event", [np.arange(600) // 20, np.random.default_rng(0).permutation(600) // 5])
def test_usable_event_numbers_are_kept(event):
    assert make_toy_sample(event=event).event.tolist() == event.tolist()


def test_fingerprint_covers_every_value_but_not_the_block_size(monkeypatch):
    fingerprints = [make_indexed_sample(5000).fingerprint]
    monkeypatch.setattr("coffea_jetsym.datasets.tables._CHECKSUM_BLOCK_BYTES", 1000)
    assert make_indexed_sample(6000)[:5000].fingerprint == fingerprints[0]
    for name, row in [("features", 1), ("features", 4999), ("particles", 7777)]:
        sample = make_indexed_sample(5000)
        sample.tables[name].values[row] += 1
        fingerprints.append(sample.fingerprint)
    sample = make_indexed_sample(5000)
    sample.tables["particles"].offsets[4] -= 1  # a particle moves to the next jet
    assert len({*fingerprints, sample.fingerprint}) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": [0, 1, 2, 0]}, "indices into the 2 classes"),
        ({"label": [0, -1, 0.5, 0]}, "indices into the 2 classes"),
        ({"label": list("abab")}, "label must be a flat array"),
        ({"weight": 1.0}, "weight must be a flat array"),
        ({"pt": [[1], [2, 3], [], []]}, "pt must be a flat array"),
        ({"event": [0, 1, 2, np.nan]}, "event must hold integers"),
        ({"weights": np.ones(4)}, "no per-jet array 'weights'"),
        ({"classes": ["a", "a"]}, "distinct"),
        ({"inputs": None}, "Inputs.of"),
    ],
)
def test_sample_of_rejects_bad_arguments(arguments, message):
    particles, label = make_toy_jets(4)
    with pytest.raises(JetsymError, match=message):
        Sample.of(
            particles,
            **{"inputs": make_toy_sample(jet_count=4).inputs, "label": label, "classes": ["a", "b"]} | arguments,
        )


@pytest.mark.parametrize(
    ("method", "argument", "seed"),
    [
        ("split", 10, 0),
        ("split", np.nan, 0),
        ("split", "a", 0),
        ("split", 0.5, None),
        ("assign_folds", 0, 0),
        ("assign_folds", 2.5, 0),
    ],
)
def test_split_and_fold_reject_bad_arguments(method, argument, seed):
    with pytest.raises(JetsymError, match="must be"):
        getattr(make_indexed_sample(10), method)(argument, seed=seed)


@pytest.mark.parametrize("seed", range(5))
def test_validation_split_of_few_events_has_every_class(seed):
    sample = make_indexed_sample(60, event=np.arange(60) % 6)
    training, validation = sample.split_for_validation(0.01, seed=seed)
    assert (training.class_counts, validation.class_counts) == ({"a": 20, "b": 20}, {"a": 10, "b": 10})
    assert not set(training.event) & set(validation.event)
