"""Tests specific to the image models. test_models.py and test_export.py cover all models."""

import json
import shutil

import awkward as ak
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.metrics import roc_auc_score
from toy_jets import (
    CPU,
    RADIUS,
    create_quick_recipe,
    create_small_architecture,
    get_toy_tagger,
    make_toy_jets,
    make_toy_sample,
)

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError, Tagger
from coffea_jetsym.training import Hardware, architecture, fit
from coffea_jetsym.training.batches import iterate_batches
from coffea_jetsym.training.fitting import create_calibrated_network
from coffea_jetsym.training.models.blocks import iterate_layers, trace_sequential_layers

TINY_SWIN = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2), "window_size": 2, "drop_path_rate": 0.0}
PARTLY_FROZEN_MODELS = {
    "vit": create_small_architecture("vit-tiny"),
    "head only": create_small_architecture("vit-tiny", unfrozen=0),
    "swin": architecture("swin-tiny", pixels=8, size=16, pretrained=False, unfrozen=3, arguments=TINY_SWIN),
    "resnet": architecture("timm", backbone="test_resnet", pixels=16, size=32, pretrained=False, unfrozen=2),
}


def create_full_batch(sample, device="cpu"):
    return next(iterate_batches(sample.tables, len(sample), torch.device(device)))


def create_network_and_sample(model, jet_count=20):
    sample = make_toy_sample(model, jet_count)
    return create_calibrated_network(model, sample, 0), sample


@pytest.mark.parametrize("channels", ["color", "pt"])
def test_rasterizer_output_equals_standardised_dense_images(channels):
    model = create_small_architecture("cnn", channels=channels)
    network, _ = create_network_and_sample(model, 500)
    training_images, test_images = (
        ak.to_numpy(jetsym.images(make_toy_jets(jet_count, seed)[0], radius=RADIUS, pixels=16, channels=channels))
        for jet_count, seed in ((500, 0), (30, 1))
    )
    expected = (test_images - training_images.mean(axis=0)) / (training_images.std(axis=0) + 1e-4)
    expected[:, 2:] = test_images[:, 2:]  # the count channel is not standardised
    images = network.canvas(create_full_batch(make_toy_sample(model, 30, seed=1))["pixels"])
    np.testing.assert_allclose(images, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["cnn", "sparse-image"])
def test_jet_with_empty_image_has_finite_score(name):
    outside_image = {"pt": [50.0, 50.0], "eta": [-0.9, 0.9], "phi": [0.0, 0.0], "charge": [1, 0]}
    parts = ak.concatenate(
        [ak.zip({key: [values] for key, values in outside_image.items()}), make_toy_jets(5)[0][list(outside_image)]]
    )
    assert np.isfinite(get_toy_tagger(name)(parts).wide.to_numpy()).all()


def test_sparse_image_score_depends_only_on_image():
    jet = {"pt": [60.0, 30.0, 10.0], "eta": [0.0, 0.11, -0.31], "phi": [0.0, 0.0, 0.0], "charge": [1, 0, -1]}
    same_image = {**jet, "eta": [0.0, 0.113, -0.313], "charge": [-1, 0, 1]}
    other_image = {**jet, "charge": [1, 1, -1]}
    scores = get_toy_tagger("sparse-image")(
        ak.zip({key: [particles[key] for particles in (jet, same_image, other_image)] for key in jet})
    ).wide
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)
    assert scores[0] != pytest.approx(scores[2], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "learning_rate"),
    [
        ("cnn", {}, 1e-3),
        ("swin-custom", {}, 1e-5),
        ("swin-tiny", {"unfrozen": 0}, 1e-5),
        ("vit-tiny", {"unfrozen": 0}, 1e-4),
        ("vit-tiny", {"unfrozen": 4}, 1e-5),
    ],
)
def test_paper_preset_selects_paper_recipe(name, settings, learning_rate):
    recipe = architecture(name, preset="paper", **settings).get_default_recipe()
    assert (recipe.learning_rate, recipe.epochs, recipe.batch_size, recipe.seed) == (learning_rate, 80, 128, 42)
    assert (recipe.schedule, recipe.weight_decay, recipe.average, recipe.patience) == ("constant", 0, 0, 0)


@pytest.mark.parametrize(
    ("name", "settings", "total_millions", "trainable_millions"),
    [
        ("swin-custom", {}, 8.6, 8.6),
        ("swin-custom", {"width": 64}, 3.8, 3.8),
        ("swin-tiny", {}, 27.5, 14.2),
        ("vit-tiny", {"unfrozen": 4}, 5.5, 1.8),
        ("vit-tiny", {"unfrozen": 0}, 5.5, 0.0),
    ],
)
def test_parameter_counts_match_paper(name, settings, total_millions, trainable_millions):
    model = architecture(name, **settings)
    inputs = make_toy_sample(model, 4).inputs
    with torch.device("meta"):
        parameters = list(model.build(inputs, 2).parameters())
    assert sum(parameter.numel() for parameter in parameters) / 1e6 == pytest.approx(total_millions, abs=0.06)
    assert sum(parameter.numel() for parameter in parameters if parameter.requires_grad) / 1e6 == pytest.approx(
        trainable_millions, abs=0.06
    )


@pytest.mark.parametrize("name", PARTLY_FROZEN_MODELS)
def test_cached_frozen_output_gives_same_logits_within_budget(name):
    network, sample = create_network_and_sample(PARTLY_FROZEN_MODELS[name])
    with torch.no_grad():
        expected = network.eval()(create_full_batch(sample))
        required_bytes = network.precompute_frozen_layers(sample, 1e9).tables["frozen"].rows.nbytes
        for budget, cached_count in ((required_bytes, 20), (required_bytes / 2, 10)):
            precomputed = network.precompute_frozen_layers(sample, budget)
            assert len(precomputed.tables["frozen"].rows) == cached_count
            torch.testing.assert_close(
                network(create_full_batch(precomputed[::-1])).flip(0), expected, atol=1e-4, rtol=1e-4
            )
        assert network.precompute_frozen_layers(sample, 0) is sample


@pytest.mark.parametrize("name", ["swin", "resnet"])
def test_caching_does_not_change_training_and_frozen_weights_are_constant(name):
    model = PARTLY_FROZEN_MODELS[name]
    sample, recipe = make_toy_sample(model, 120), create_quick_recipe(model, epochs=2, learning_rate=1e-4)
    cached, uncached = (fit(sample, model, recipe, CPU.but(reuse=reuse)) for reuse in (1, 0))
    np.testing.assert_allclose(cached.predict(sample), uncached.predict(sample), atol=1e-3)

    after = cached.network.backbone
    before = create_calibrated_network(model, sample, recipe.seed).backbone
    changed = [
        any(not torch.equal(*pair) for pair in zip(old.state_dict().values(), new.state_dict().values(), strict=True))
        for (old, is_block), (new, _) in zip(iterate_layers(before), iterate_layers(after), strict=True)
        if is_block
    ]
    assert changed == [False] * (len(changed) - model.unfrozen) + [True] * model.unfrozen


def test_frozen_layers_run_once_per_jet():
    model, batch_sizes = create_small_architecture("vit-tiny"), []

    def record_batch_size(module, args):
        if isinstance(module, timm.layers.PatchEmbed):
            batch_sizes.append(len(args[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(record_batch_size):
        fit(make_toy_sample(model, 120), model, create_quick_recipe(model, epochs=4), CPU)
    assert 120 <= sum(batch_sizes) < 250  # at the end, the finished tagger scores each jet once more


def test_trace_returns_none_for_non_sequential_layers():
    class ResidualModel(torch.nn.Sequential):
        def forward_features(self, images):
            return self[1](self[0](images) + images)

    model = ResidualModel(torch.nn.ReLU(), torch.nn.Tanh())
    assert trace_sequential_layers(model, list(model), torch.ones(3)) is None
    assert trace_sequential_layers(model, [model[1]], torch.ones(3)) == [model[1]]


def test_saved_tagger_does_not_need_pretrained_directory(tmp_path):
    directory, arguments = tmp_path / "model", {"depth": 2, "img_size": 32}
    original = timm.create_model("test_vit", **arguments)
    directory.mkdir()
    safetensors.torch.save_file(original.state_dict(), directory / "model.safetensors")
    config = {"architecture": "test_vit", "model_args": arguments, "pretrained_cfg": {"input_size": [3, 32, 32]}}
    (directory / "config.json").write_text(json.dumps(config))

    model = architecture("timm", folder=directory, unfrozen=0, pixels=16)
    tagger = fit(make_toy_sample(model, 120), model, create_quick_recipe(model, epochs=1), CPU)
    assert torch.equal(tagger.network.backbone.blocks[1].mlp.fc1.weight, original.blocks[1].mlp.fc1.weight)
    tagger.save(tmp_path / "tagger")
    with pytest.raises(JetsymError, match=r"cannot be loaded from .*model"):
        create_network_and_sample(create_small_architecture("vit-tiny", pretrained=True, folder=directory))
    shutil.rmtree(directory)
    parts, _ = make_toy_jets(9)
    assert Tagger.load(tmp_path / "tagger", device="cpu")(parts).tolist() == tagger(parts).tolist()


def test_vit_tiny_loads_timm_imagenet_weights():
    """This downloads 23 MB."""
    network, sample = create_network_and_sample(architecture("vit-tiny"), 2)
    original = timm.create_model("vit_tiny_patch16_224.augreg_in21k_ft_in1k", pretrained=True, num_classes=0).eval()
    batch = create_full_batch(sample)
    images = torch.nn.functional.interpolate(network.canvas(batch["pixels"]), 224, mode="bilinear")
    with torch.no_grad():
        torch.testing.assert_close(network.eval().encode(batch), original(images))


@pytest.mark.parametrize(
    "model",
    [
        architecture("vit-custom", pixels=12, image_width=0.6, patch=3, width=16, depth=1),
        architecture(
            "sparse-image", channels="pt", encoder="transformer", encoder_settings='{"width": 16, "depth": 1}'
        ),
        architecture(
            "fusion",
            encoder="vit-tiny",
            encoder_settings=dict(create_small_architecture("vit-tiny")),
            dense_settings={"widths": (16,)},
        ),
    ],
    ids=lambda model: model.name,
)
def test_non_default_models_converge_and_store_settings(model, tmp_path):
    fit(make_toy_sample(model), model, create_quick_recipe(model), CPU).save(tmp_path)
    tagger, (parts, label) = Tagger.load(tmp_path, device="cpu"), make_toy_jets(400, seed=1)
    assert tagger.architecture == model
    assert roc_auc_score(label, tagger(parts).wide) > 0.8


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("timm", {}, "backbone=resnet18"),
        ("timm", {"backbone": "resnet19"}, "no timm model 'resnet19'.*resnet18"),
        ("timm", {"backbone": "resnet18.none"}, "resnet18.a1_in1k"),
        ("timm", {"folder": "nowhere"}, r"config\.json"),
        ("timm", {"backbone": "test_vit", "folder": "nowhere"}, r"no model\.safetensors"),
        ("timm", {"backbone": "test_vit", "arguments": {"colour": 1}}, "colour"),
        ("timm", {"backbone": "test_vit", "unfrozen": 7}, "has 6 blocks"),
        ("cnn", {"pixels": 16}, "pixels=16 to size 0"),
        ("swin-custom", {"pixels": 33}, "multiple of 8"),
        ("fusion", {"encoder": "dense"}, "no encoder 'dense'.*sparse-image"),
        ("sparse-image", {"encoder_settings": "depth=2"}, "encoder_settings"),
    ],
)
def test_invalid_setting_raises(name, settings, message):
    with pytest.raises(JetsymError, match=message):
        create_network_and_sample(architecture(name, **settings))


@pytest.mark.gpu
@pytest.mark.parametrize("name", PARTLY_FROZEN_MODELS)
def test_caching_does_not_change_gpu_training(name):
    model = PARTLY_FROZEN_MODELS[name]
    sample, recipe = make_toy_sample(model, 200), create_quick_recipe(model, epochs=2, learning_rate=1e-4)
    uncached, *cached = (fit(sample, model, recipe, Hardware(reuse=reuse)).predict(sample) for reuse in (0, None, 2e-5))
    for scores in cached:
        np.testing.assert_allclose(scores, uncached, atol=0.02)


def test_swin_converges_in_one_epoch_on_sparse_images():
    model = create_small_architecture("swin-custom", pixels=32, image_width=3.2, depths=(2, 2))
    tagger = fit(make_toy_sample(model, 400), model, create_quick_recipe(model, epochs=1, learning_rate=3e-4), CPU)
    assert tagger.history[-1]["loss"] < 0.65  # a constant prediction gives ln 2 = 0.69
