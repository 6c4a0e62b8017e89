"""Tests of every architecture in `toy_jets.SMALL_SETTINGS`, and of their layers."""

import awkward as ak
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from toy_jets import (
    SMALL_SETTINGS,
    create_quick_recipe,
    create_small_architecture,
    get_toy_tagger,
    make_toy_jets,
    make_toy_sample,
)

from coffea_jetsym import JetsymError, Tagger
from coffea_jetsym.training import Hardware, architecture, fit
from coffea_jetsym.training.batches import iterate_batches
from coffea_jetsym.training.models.layers import Dropout
from coffea_jetsym.training.models.pairs import NeighbourFeatures, PairBias, compute_squared_distances
from coffea_jetsym.training.models.particles import rotate_randomly
from coffea_jetsym.training.models.scaling import AsinhScaling, Whitening

parametrize_all_models = pytest.mark.parametrize("name", SMALL_SETTINGS)
parametrize_particle_models = pytest.mark.parametrize("name", ["pfn", "transformer"])


def create_full_batch(sample):
    return next(iterate_batches(sample.tables, len(sample), torch.device("cpu")))


@parametrize_all_models
def test_model_separates_toy_classes(name):
    parts, label = make_toy_jets(400, seed=1)
    scores = get_toy_tagger(name)(parts)
    assert roc_auc_score(label, scores.wide) > 0.8
    np.testing.assert_allclose(scores.narrow + scores.wide, 1, atol=1e-6)


@parametrize_all_models
def test_scores_are_equal_after_save_and_load(name, tmp_path):
    parts, _ = make_toy_jets(30, seed=1)
    get_toy_tagger(name).save(tmp_path)
    assert Tagger.load(tmp_path, device="cpu")(parts).tolist() == get_toy_tagger(name)(parts).tolist()


@parametrize_all_models
def test_score_is_independent_of_batch_padding_and_particle_order(name):
    tagger, (parts, _) = get_toy_tagger(name), make_toy_jets(300, seed=1)
    batch_scores = tagger(parts).wide
    np.testing.assert_allclose(
        [tagger(parts[index : index + 1]).wide[0] for index in range(8)], batch_scores[:8], atol=1e-5
    )
    np.testing.assert_allclose(tagger(ak.pad_none(parts[:, ::-1], 50)).wide, batch_scores, atol=1e-5)


@parametrize_particle_models
def test_bucketed_pooling_equals_padded_pooling(name):
    network = get_toy_tagger(name).network
    particles = create_full_batch(make_toy_sample(create_small_architecture(name)))["particles"]
    particles = torch.nn.functional.pad(particles, (0, len(network.particle_features.columns) - 5, 0, 9))
    mask = particles[..., 0] > 0
    particles[..., 1:][~mask] = 0.7  # padding may have any values
    with torch.no_grad():
        torch.testing.assert_close(
            network.pool_in_buckets({"particles": particles}), network.pool(particles, mask), atol=1e-4, rtol=1e-4
        )


@parametrize_particle_models
def test_settings_select_particle_fields(name):
    assert get_toy_tagger(name).inputs.particles == ("z", "x", "y", "charge", "pdg_id")
    for settings, expected in (({}, ("charge",)), ({"charge": False}, ())):
        model = create_small_architecture(name, particle_type=False, **settings)
        assert make_toy_sample(model, jet_count=9).inputs.particle_fields == expected


def test_augmentation_rotates_and_reflects_about_the_axis():
    torch.manual_seed(0)
    before = torch.tensor([[[0.6, 0.1, 0.0, 1.0], [0.4, 0.0, 0.2, -1.0], [0, 0, 0, 0]]]).repeat(2000, 1, 1)
    after = rotate_randomly(before)
    assert torch.equal(after[..., [0, 3]], before[..., [0, 3]])
    torch.testing.assert_close(after[..., 1:3] @ after[..., 1:3].mT, before[..., 1:3] @ before[..., 1:3].mT)
    assert (torch.linalg.det(after[:, :2, 1:3]) > 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert after[:, 0, 1:3].mean(dim=0).abs().max() < 0.01


def test_pair_inputs_are_distance_kt_and_mass():
    particles = torch.tensor([[[0.7, 0.1, 0.0], [0.3, -0.2, 0.4]]])
    features = PairBias.compute_pair_features(particles, compute_squared_distances(particles, radius=1.0))[:, 0, 0, 1]
    np.testing.assert_allclose(features - torch.tensor([1, 6, 6]), np.log([0.5, 0.15, 0.21**0.5 * 0.5]), atol=1e-4)


def test_default_dense_layers_match_paper():
    network = architecture("dense").build(make_toy_sample(jet_count=9).inputs, 7)
    assert [layer.out_features for layer in network.layers[::4]] == [800] * 5 + [64]
    assert [type(layer).__name__ for layer in network.layers[:4]] == ["Linear", "ReLU", "Dropout", "BatchNorm1d"]
    assert network.layers[2].p == 0.3


def test_dropout_zeroes_fraction_p_and_preserves_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(40_001, 4))
    np.testing.assert_allclose((dropped == 0).float().mean(dim=0), 0.3, atol=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_scaling_standardises_columns_of_any_magnitude():
    sample = make_toy_sample(jet_count=2000)
    values = sample.tables["features"].values
    values[:, 0], values[:, 1], values[:, 2] = 1e-12 * values[:, 0] ** 8, 3.0, -1e9 * values[:, 2]
    table, scaling, whitening = torch.from_numpy(values), AsinhScaling(6), Whitening(6, floor=1e-4, direction_count=0)
    scaling.calibrate(table)
    whitening.calibrate(table)
    np.testing.assert_allclose(scaling(table).std(dim=0), [1, 0, 1, 1, 1, 1], atol=0.02)
    assert scaling(table).abs().max() < 7
    np.testing.assert_allclose(whitening(table).detach().T.cov(), np.diag([0, 1, 1, 1, 1, 1]), atol=0.03)
    assert Whitening(6, floor=1e-4, direction_count=2)(table).shape == (2000, 2)


def test_neighbour_features_equal_analytic_values():
    particles = torch.tensor([[[0.6, 0.5, 0.0, 1], [0.3, 0.0, 0.0, -1], [0.1, 0.0, 0.02, 1], [0, 0, 0, 0]]])
    features = NeighbourFeatures(("z", "x", "y", "charge"))(
        particles, compute_squared_distances(particles, radius=1.0)
    )[0, 2]
    kernel_weights = 0.03**2 / (0.03**2 + np.array([0.5, 0.02, 0]) ** 2)
    expected = [
        np.log(kernel_weights.sum() + 0.1),
        np.log(50 * kernel_weights @ [0.6, 0.3, 0.1] + 0.1),
        2.5 + np.log(0.02),
        np.log(3) / 2,
        -1,
    ]
    np.testing.assert_allclose(features[[0, 1, 4, 5, 6]], expected, atol=0.02)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("pnf", {}, "dense.*pfn"),
        ("dense", {"depth": 3}, "no setting 'depth'.*widths"),
        ("dense", {"dropout": 2}, "dropout"),
    ],
)
def test_invalid_name_or_setting_raises(name, settings, message):
    with pytest.raises(JetsymError, match=message):
        architecture(name, **settings)


@pytest.mark.gpu
@parametrize_all_models
@pytest.mark.parametrize("precision", ["auto", "16"])
def test_gpu_training_converges_and_cpu_scores_match(name, precision, tmp_path):
    model, (parts, label) = create_small_architecture(name), make_toy_jets(400, seed=1)
    tagger = fit(make_toy_sample(model), model, create_quick_recipe(model), Hardware(precision=precision))
    assert tagger.network.head.weight.is_cuda
    assert roc_auc_score(label, tagger(parts).wide) > 0.8
    tagger.save(tmp_path)
    np.testing.assert_allclose(Tagger.load(tmp_path, device="cpu")(parts).wide, tagger(parts).wide, atol=1e-4)
