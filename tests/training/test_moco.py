import json
from dataclasses import replace
from functools import cache

import awkward as ak
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from toy_jets import CPU, RADIUS, create_quick_recipe, create_small_architecture, make_toy_jets

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.observables import Image
from coffea_jetsym.training import Encoder, Hardware, Inputs, MoCo, Sample, fit, pretrain_with_moco, run_linear_probe
from coffea_jetsym.training.augmentation import AugmentationOptions, compute_pixel_tensor
from coffea_jetsym.training.batches import iterate_batches
from coffea_jetsym.training.fitting import create_calibrated_network
from coffea_jetsym.training.moco import MoCoNetwork, normalise_in_random_groups

NO_AUGMENTATION = AugmentationOptions(shift=0, pt_smearing=0, position_smearing=0, drop=0, split=0)


def make_pretraining_sample(model, jet_count=600, radius=RADIUS):
    parts, label = make_toy_jets(jet_count)
    return Sample.of(parts, Inputs.of(MoCo.needs(model), parts.fields, radius=radius), label, ["narrow", "wide"])


def make_particle_tensor(jet_count=200):
    """Return a padded tensor with the columns z, x, y and charge."""
    sample = make_pretraining_sample(create_small_architecture("cnn"), jet_count)
    return next(iterate_batches(sample.tables, jet_count, torch.device("cpu")))["particles"]


@cache
def get_encoder():
    model = create_small_architecture("sparse-image")
    return pretrain_with_moco(
        make_pretraining_sample(model), model, MoCo(), MoCo.recipe.but(epochs=4, learning_rate=1e-2), CPU
    )


@pytest.mark.parametrize("image", [Image(16), Image(9, 0.3), Image(72, channels="pt")], ids=lambda image: image.name)
def test_pixel_tensor_equals_kernel_images(image):
    unchanged = NO_AUGMENTATION.create_view(make_particle_tensor(), RADIUS)
    pixels = compute_pixel_tensor(
        unchanged, unchanged[..., 3] if image.channels == "color" else None, image, RADIUS
    ).numpy()
    options = {"pixels": image.pixels, "width": image.width, "channels": image.channels}
    expected = ak.to_numpy(jetsym.images(make_toy_jets(200)[0], radius=RADIUS, **options))
    jet, row = np.nonzero(pixels.any(axis=-1))
    images = np.zeros_like(expected)
    images[jet, :, pixels[jet, row, 0].astype(int), pixels[jet, row, 1].astype(int)] = pixels[jet, row, 2:]
    np.testing.assert_allclose(images, expected, atol=1e-6)


def test_shift_split_and_drop_have_configured_size():
    torch.manual_seed(0)
    before = make_particle_tensor()
    particle_count, width = (before[..., 0] > 0).sum(), before.shape[1]

    shifted = (NO_AUGMENTATION.but(shift=0.1).create_view(before, RADIUS)[:, :width] - before)[:, :3, 1:3]
    torch.testing.assert_close(shifted, shifted[:, :1].expand_as(shifted))
    assert 0.07 < shifted.abs().max() <= 0.08

    split = NO_AUGMENTATION.but(split=0.5).create_view(before, RADIUS)
    assert (split[..., 0] > 0).sum() / particle_count == pytest.approx(1.5, abs=0.05)
    torch.testing.assert_close(*((tensor[..., :1] * tensor[..., 1:] ** 2).sum(dim=1) for tensor in (split, before)))

    soft_count = ((before[..., 0] > 0) & (before[..., 0] < 0.05)).sum()
    dropped = NO_AUGMENTATION.but(soft=0.05, drop=0.5).create_view(before, RADIUS)
    assert (particle_count - (dropped[..., 0] > 0).sum()) / soft_count == pytest.approx(0.5, abs=0.05)
    torch.testing.assert_close(dropped[..., 0].sum(dim=1), torch.ones(200))


def test_views_are_neither_rotated_nor_reflected():
    jet = torch.tensor([[[0.8, -0.05, -0.025], [0.2, 0.2, 0.1]]]).repeat(500, 1, 1)
    views = AugmentationOptions(split=0).create_view(jet, RADIUS)
    assert ((views[:, 1, 1:] - views[:, 0, 1:]) - torch.tensor([0.25, 0.125])).abs().mean() < 0.005
    model = create_small_architecture("pfn")
    sample = make_pretraining_sample(model, 9)
    network = MoCoNetwork(create_calibrated_network(model, sample, 0), MoCo(), sample.inputs)
    assert not network.query.encoder.augment


def test_key_encoder_ignores_batch_statistics_and_follows_momentum_update():
    model = create_small_architecture("pfn")  # it has batch normalisation
    sample = make_pretraining_sample(model, 40)
    network = MoCoNetwork(
        create_calibrated_network(model, sample, 0), MoCo(queue=50, momentum=0.9), sample.inputs
    ).train()
    batch = next(iterate_batches(sample.tables, 40, torch.device("cpu")))
    sub_batch = {"particles": batch["particles"][:5]}
    torch.testing.assert_close(network.key.encoder.encode(batch)[:5], network.key.encoder.encode(sub_batch))
    assert not torch.allclose(
        network.query.encoder.encode(batch)[:5], network.query.encoder.encode(sub_batch), atol=1e-3
    )

    queue, key = network.queue.clone(), network.key.head.bias.clone()
    network.compute_loss(batch).backward()
    assert torch.equal(network.queue[40:], queue[:10])
    assert all(tensor.grad is None for tensor in network.key.parameters())
    with torch.no_grad():
        network.query.head.bias += 1
        network.on_step_end(0.5, 1e-3)
    torch.testing.assert_close(network.key.head.bias, key + 0.1)


def test_normalisation_groups_differ_between_calls():
    torch.manual_seed(0)
    values = 100 + torch.randn(256, 3)
    torch.testing.assert_close(
        normalise_in_random_groups(values).square().mean(dim=0), torch.ones(3), atol=1e-3, rtol=0
    )
    values.requires_grad_()
    first, second = (
        torch.autograd.grad(normalise_in_random_groups(values)[0, 0], values)[0][:, 0] != 0 for _ in range(2)
    )
    assert first.sum() == second.sum() == 32
    assert (first & second).sum() < 12


def test_pretraining_learns_to_match_views():
    first, *_, last = get_encoder().history
    assert last["matched"] > max(first["matched"], 0.05)  # by chance, 0.003
    assert last["spread"] > 0.5


def test_probe_auc_is_high_for_pretrained_and_half_for_zeroed_encoder():
    sample = make_pretraining_sample(get_encoder().architecture)
    aucs = run_linear_probe(get_encoder(), sample, CPU)
    assert aucs["pretrained"] > 0.8
    zeroed = replace(get_encoder(), weights={name: 0 * tensor for name, tensor in get_encoder().weights.items()})
    assert run_linear_probe(zeroed, sample, CPU) == {"pretrained": 0.5, "random": aucs["random"]}


def test_collapsed_encoder_raises():
    model = create_small_architecture("pfn")
    identical_jets = make_pretraining_sample(model, 9)[np.zeros(64, int)]
    with pytest.raises(JetsymError, match="collapsed"):
        pretrain_with_moco(identical_jets, model, MoCo(**dict(NO_AUGMENTATION)), MoCo.recipe.but(epochs=1), CPU)


def test_training_starts_from_saved_encoder_weights(tmp_path):
    get_encoder().save(tmp_path)
    start, model = Encoder.load(tmp_path), get_encoder().architecture
    assert start.history == get_encoder().history
    tagger = fit(
        make_pretraining_sample(model, 100),
        model,
        create_quick_recipe(model, epochs=1, learning_rate=1e-9),
        CPU,
        start=start,
    )
    for name, value in tagger.network.body.named_parameters(prefix="body"):
        torch.testing.assert_close(value, get_encoder().weights[name])
    assert tagger.card.training.start == get_encoder().fingerprint


@pytest.mark.parametrize(
    ("model", "radius", "message"),
    [
        (create_small_architecture("cnn"), RADIUS, "is a sparse-image, not a cnn"),
        (create_small_architecture("sparse-image"), 0.4, r"radius = 0\.8, not 0\.4"),
        (create_small_architecture("sparse-image", encoder_settings={}), RADIUS, "pretrained with encoder_settings"),
    ],
)
def test_incompatible_encoder_raises(model, radius, message):
    with pytest.raises(JetsymError, match=message):
        fit(make_pretraining_sample(model, 100, radius), model, create_quick_recipe(model), CPU, start=get_encoder())


def test_missing_damaged_or_newer_encoder_raises(tmp_path):
    with pytest.raises(JetsymError, match=r"no encoder\.safetensors"):
        Encoder.load(tmp_path)
    get_encoder().save(tmp_path)
    path = tmp_path / "encoder.safetensors"
    content = path.read_bytes()
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["coffea_jetsym"])
    for damaged in (content[:-9], content[:-20] + b"\x01" * 20, b""):
        path.write_bytes(damaged)
        with pytest.raises(JetsymError, match="damaged"):
            Encoder.load(tmp_path)
    safetensors.torch.save_file(get_encoder().weights, path, {"coffea_jetsym": json.dumps(header | {"format": 3})})
    with pytest.raises(JetsymError, match="Upgrade"):
        Encoder.load(tmp_path)


def test_feature_model_or_small_sample_raises():
    with pytest.raises(JetsymError, match="takes observables"):
        MoCo.needs(create_small_architecture("fusion"))
    with pytest.raises(JetsymError, match="at least 64 jets"):
        pretrain_with_moco(
            make_pretraining_sample(create_small_architecture("cnn"), 20), create_small_architecture("cnn")
        )


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["swin-custom", "sparse-image"])
def test_pretraining_converges_on_gpu(name):
    model = create_small_architecture(name)
    sample = make_pretraining_sample(model)
    encoder = pretrain_with_moco(sample, model, MoCo(), MoCo.recipe.but(epochs=8, learning_rate=3e-3), Hardware())
    assert encoder.history[-1]["matched"] > 0.02
    assert run_linear_probe(encoder, sample)["pretrained"] > 0.75
    assert fit(sample, model, create_quick_recipe(model), start=encoder).history[-1]["auc"] > 0.75
