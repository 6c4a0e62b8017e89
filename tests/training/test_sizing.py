import json
from pathlib import Path

import pytest
import safetensors.torch
from toy_jets import CPU, make_toy_sample

from coffea_jetsym import JetsymError
from coffea_jetsym.training import Encoder, MoCo, Recipe, architecture, fit, sizing
from coffea_jetsym.training.models import get_architectures
from coffea_jetsym.training.sizing import validate_architecture_size

ENCODER_PATH = Path(__file__).parents[1] / "format_1" / "encoder" / "encoder.safetensors"


@pytest.mark.parametrize("name", get_architectures())
def test_default_models_are_within_limits(name):
    settings = {"backbone": "resnet18"} if name == "timm" else {}
    assert validate_architecture_size(architecture(name, **settings)) is None


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("dense", {"widths": 10**9}),
        ("dense", {"widths": [30_000] * 9}),
        ("pfn", {"jet_widths": [8] * 10**5}),
        ("transformer", {"depth": 10**9}),
        ("transformer", {"width": 8192, "depth": 200}),
        ("cnn", {"pixels": 10**5}),
        ("cnn", {"pixels": 1024, "width": 30_000}),
        ("swin-custom", {"width": 30_000}),
        ("fusion", {"encoder_settings": {"particle_widths": [10**9]}}),
        ("vit-tiny", {"size": 10**6}),
        ("vit-tiny", {"arguments": {"depth": 10**9}}),
        ("vit-tiny", {"arguments": {"embed_dim": 30_000}}),
    ],
)
def test_oversized_model_raises(name, settings):
    with pytest.raises(JetsymError, match=r"too large|less than|at most|limit|to 1024"):
        validate_architecture_size(architecture(name, **settings))


def test_image_size_that_backbone_cannot_encode_raises():
    model = architecture("timm", backbone="densenet121", size=4, pretrained=False)
    with pytest.raises(JetsymError, match="size=4"):
        fit(make_toy_sample(model, jet_count=60), model, hardware=CPU)


def test_model_that_exceeds_memory_raises(monkeypatch):
    monkeypatch.setattr(sizing, "_get_memory_limit", lambda: 4e9)
    with pytest.raises(JetsymError, match=r"at least 8\.0 GB"):
        validate_architecture_size(architecture("dense", widths=[20_000] * 2))


@pytest.mark.parametrize(("group", "name"), [(MoCo, "queue"), (MoCo, "embedding"), (Recipe, "batch_size")])
def test_oversized_training_setting_raises(group, name):
    with pytest.raises(JetsymError, match=name):
        group.from_values({name: 10**9})


@pytest.mark.parametrize(
    ("settings", "history", "message"),
    [({"jet_widths": [30_000] * 2}, [], "do not fit"), ({}, ["x" * 2**24], "the limit is")],
)
def test_oversized_encoder_header_raises(settings, history, message, tmp_path):
    with safetensors.safe_open(ENCODER_PATH, "pt") as file:
        header = json.loads(file.metadata()["coffea_jetsym"])
    header |= {"settings": header["settings"] | settings, "history": history}
    weights = safetensors.torch.load_file(ENCODER_PATH)
    safetensors.torch.save_file(weights, tmp_path / ENCODER_PATH.name, {"coffea_jetsym": json.dumps(header)})
    with pytest.raises(JetsymError, match=message):
        Encoder.load(tmp_path)
