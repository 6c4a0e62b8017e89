import awkward as ak
import numpy as np
import pytest
import torch
from toy_jets import RADIUS, create_small_architecture, get_toy_tagger, make_toy_jets, make_toy_sample

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError, Tagger
from coffea_jetsym.training import attention_maps


@pytest.mark.parametrize(("name", "width"), [("vit-tiny", 1.6), ("swin-custom", 0.6)])
def test_maps_are_normalised_per_jet_and_layer(name, width):
    tagger, (parts, _) = get_toy_tagger(name), make_toy_jets(20, seed=1)
    result = attention_maps(tagger, ak.concatenate([parts, parts[:1, :0]]))
    assert result.maps.shape == (21, 2, 12, 12)
    assert np.isnan(result.maps[-1]).all()
    np.testing.assert_allclose(result.maps[:-1].sum(axis=(2, 3)), 1, atol=1e-5)
    np.testing.assert_allclose(result.images[:-1], jetsym.images(parts, radius=RADIUS, pixels=12, width=width))
    np.testing.assert_allclose(attention_maps(tagger, parts[17:18]).maps[0], result.maps[17], atol=1e-5)
    with pytest.raises(JetsymError, match="1 to 20 jets"):
        result.figure()


@pytest.mark.parametrize("name", ["vit-tiny", "swin-custom"])
def test_maps_peak_at_the_only_attended_patch(name):
    """All queries are equal and only one patch has a non-zero key, so every layer, shifted or not, must peak there."""
    model = create_small_architecture(
        name, standardise=False, image_width=1.2, **({"size": 12} if name == "vit-tiny" else {})
    )
    if name == "vit-tiny":
        model = model.but(arguments={**model.arguments, "patch_size": 2})
    inputs = make_toy_sample(model, 4).inputs
    network = model.build(inputs, 2).requires_grad_(False)
    for key, values in network.backbone.named_parameters():
        values.fill_("norm" in key and key.endswith("weight"))
        if key == "patch_embed.proj.weight":
            values[0, 2] = 1  # the charged count
        elif key.endswith("qkv.bias"):
            values[: len(values) // 3] = 1
        elif key.endswith("qkv.weight"):
            values[len(values) // 3 : 2 * len(values) // 3, 0] = 1
    tagger = Tagger(get_toy_tagger(name).card.but(inputs=inputs), network, device="cpu")

    jet = {"pt": [[999.0, 1.0]], "eta": [[0.0, 0.3]], "phi": [[0.0, -0.4]], "charge": [[0, 1]]}
    result = attention_maps(tagger, ak.zip(jet))
    assert result.images[0, 2, 9, 2] == 1
    for layer in result.maps[0]:
        assert np.argwhere(layer == layer.max()).tolist() == [[8, 2], [8, 3], [9, 2], [9, 3]]


def test_figure_has_one_panel_per_image_and_layer():
    figure = attention_maps(get_toy_tagger("vit-tiny"), make_toy_jets(2)[0]).figure(["a $b", "c"])
    assert [axes.get_title() for axes in figure.axes[:4]] == ["a $b", "Layer 1", "Layer 2", "c"]


def test_model_without_attention_raises():
    with pytest.raises(JetsymError, match="cnn tagger has no attention"):
        attention_maps(get_toy_tagger("cnn"), make_toy_jets(2)[0])


@pytest.mark.gpu
def test_gpu_maps_equal_cpu_maps(tmp_path):
    get_toy_tagger("swin-custom").save(tmp_path)
    on_gpu, on_cpu = (
        attention_maps(Tagger.load(tmp_path, device=device), make_toy_jets(5)[0]) for device in ("cuda", "cpu")
    )
    torch.testing.assert_close(on_gpu.maps, on_cpu.maps, atol=1e-3, rtol=1e-2)
