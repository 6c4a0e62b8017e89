"""Scoring and training neither depend on the user's torch settings nor change them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from toy_jets import CPU, create_quick_recipe, create_small_architecture, get_toy_tagger, make_toy_jets, make_toy_sample

from coffea_jetsym import Tagger
from coffea_jetsym.training import export, fit, torch_state

PARTS, _ = make_toy_jets(50)


def get_state():
    return (
        torch.backends._get_fp32_precision_state(),
        torch.backends.cudnn.benchmark,
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        dict(os.environ),
    )


@pytest.fixture
def tagger(tmp_path):
    """A copy of the toy tagger, on which a test may register hooks. torch's settings are restored after the test."""
    get_toy_tagger().save(tmp_path)
    precision, thread_count = torch.backends._get_fp32_precision_state(), torch.get_num_threads()
    yield Tagger.load(tmp_path, device="cpu")
    torch.backends._set_fp32_precision_state(precision)
    torch.set_default_dtype(torch.float32)
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize(
    "configure",
    [
        lambda: setattr(torch.backends, "fp32_precision", "ieee"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
        lambda: setattr(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
        lambda: setattr(torch.backends.cudnn, "allow_tf32", False),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: torch.set_default_dtype(torch.float64),
    ],
)
def test_scoring_uses_float32_and_preserves_settings(configure, tagger, tmp_path):
    expected, precisions = tagger(PARTS).tolist(), set()
    configure()
    state, backends = get_state(), torch.backends
    loaded = Tagger.load(tmp_path, device="cpu")
    operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    loaded.network.register_forward_hook(lambda *_: precisions.update(op.fp32_precision for op in operations))
    with torch.autocast("cpu"):
        assert loaded(PARTS).tolist() == expected
    assert precisions == {"ieee"}
    assert get_state() == state


def test_training_and_export_preserve_settings(tagger, tmp_path):
    torch.backends.fp32_precision = "ieee"
    torch.set_default_dtype(torch.float64)
    model, state = create_small_architecture("dense"), get_state()
    with torch.no_grad(), torch.autocast("cpu"):
        assert fit(make_toy_sample(), model, create_quick_recipe(model), CPU).fingerprint == tagger.fingerprint
        assert export(tagger, tmp_path / "tagger.onnx") < 1e-4
    assert get_state()[:-1] == state[:-1]


def test_overlapping_worker_threads_use_one_torch_thread(tagger, monkeypatch):
    monkeypatch.setattr(torch_state, "_has_explicit_thread_count", False)
    torch.set_num_threads(3)
    state, barrier, counts = get_state(), threading.Barrier(2, timeout=60), []

    def record_thread_count(*_):
        barrier.wait()
        counts.append(torch.get_num_threads())

    with tagger.network.register_forward_hook(record_thread_count), ThreadPoolExecutor(2) as pool:
        list(pool.map(tagger, [PARTS, PARTS]))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_state).result() == get_state() == state
    with tagger.network.register_forward_hook(lambda *_: counts.append(torch.get_num_threads())):
        tagger(PARTS)
    assert counts == [1, 1, 3]


@pytest.mark.usefixtures("tagger")
def test_private_precision_state_functions_restore_inherited_setting():
    saved = torch.backends._get_fp32_precision_state("mkldnn.matmul")
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    torch.backends._set_fp32_precision_state(saved)
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
