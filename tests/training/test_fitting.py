import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_jets import CPU, create_quick_recipe, create_small_architecture, get_toy_tagger, make_toy_sample

from coffea_jetsym import JetsymError
from coffea_jetsym.evaluation.curves import compute_summary_metrics
from coffea_jetsym.training import Hardware, cross_validate, fit
from coffea_jetsym.training.background import find_background
from coffea_jetsym.training.checkpoints import claim_checkpoint
from coffea_jetsym.training.models import Network

DENSE = create_small_architecture("dense")


def test_seed_determines_weights_and_global_rng_is_unchanged():
    sample, state = make_toy_sample(), torch.get_rng_state()
    first, repeated, other = (
        fit(sample, DENSE, create_quick_recipe(DENSE, epochs=1, seed=seed), CPU) for seed in (1, 1, 2)
    )
    assert first.fingerprint == repeated.fingerprint != other.fingerprint
    assert torch.equal(state, torch.get_rng_state())


def test_scaling_is_fitted_on_training_split_only():
    recipe, sample, modified = create_quick_recipe(DENSE, epochs=1), make_toy_sample(), make_toy_sample()
    modified.tables["features"].values[modified.split(recipe.validation, seed=recipe.seed)[1].event] *= 50
    assert fit(sample, DENSE, recipe, CPU).fingerprint == fit(modified, DENSE, recipe, CPU).fingerprint


def test_early_stopping_keeps_best_epoch():
    validation = make_toy_sample(seed=1)
    validation = replace(validation, label=1 - validation.label)  # so that training increases the validation loss
    recipe = create_quick_recipe(DENSE, epochs=40, patience=2, best_by="loss")
    tagger = fit(make_toy_sample(), DENSE, recipe, CPU, validation=validation)
    losses = [row["loss"] for row in tagger.history]
    assert len(losses) == np.argmin(losses) + 3 == tagger.card.training.best_epoch + 2 < 40
    metrics = compute_summary_metrics(tagger.predict(validation), validation.label, validation.weight)
    assert metrics["loss"] == pytest.approx(min(losses))
    assert np.all(np.diff([row["seconds"] for row in tagger.history]) > 0)


@pytest.mark.parametrize("name", ["dense", "pfn"])
def test_resumed_training_equals_uninterrupted_training(name, tmp_path, monkeypatch):
    model = create_small_architecture(name)
    sample, recipe, progress_values = make_toy_sample(model), create_quick_recipe(model, epochs=4), []
    uninterrupted = fit(sample, model, recipe, CPU)

    def abort(self, progress, learning_rate):
        if progress > 0.6:
            raise MemoryError

    monkeypatch.setattr(Network, "on_step_end", abort)
    with pytest.raises(MemoryError):
        fit(sample, model, recipe, CPU, checkpoints=tmp_path)
    monkeypatch.setattr(Network, "on_step_end", lambda self, progress, learning_rate: progress_values.append(progress))
    fit(sample[1:], model, recipe, CPU, checkpoints=tmp_path)
    assert progress_values[0] < 0.1  # a different sample does not resume from the checkpoint
    progress_values.clear()
    assert fit(sample, model, recipe, CPU, checkpoints=tmp_path).fingerprint == uninterrupted.fingerprint
    assert 0.5 < progress_values[0] < 0.55
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("signal_number", "expected"), [(signal.SIGINT, KeyboardInterrupt()), (signal.SIGTERM, SystemExit(143))]
)
def test_signal_aborts_training_and_restores_handler(signal_number, expected, monkeypatch):
    progress_values, handler = [], signal.getsignal(signal_number)

    def send_signal(self, progress, learning_rate):
        progress_values.append(progress)
        signal.raise_signal(signal_number)

    monkeypatch.setattr(Network, "on_step_end", send_signal)
    with pytest.raises((KeyboardInterrupt, SystemExit)) as caught:
        fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU)
    assert repr(caught.value) == repr(expected)
    assert len(progress_values) == 1
    assert signal.getsignal(signal_number) == handler


def write_checkpoint(directory, monkeypatch):
    """Abort a training on `make_toy_sample()` in its second epoch, and return the checkpoint's path."""

    def abort(self, progress, learning_rate):
        if progress > 0.5:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):  # noqa: PT012
        patch.setattr(Network, "on_step_end", abort)
        fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU, checkpoints=directory)
    (path,) = directory.iterdir()
    return path


@pytest.mark.parametrize("tail_size", [0, 1], ids=["truncated", "overwritten"])
def test_damaged_checkpoint_restarts_training(tail_size, tmp_path, monkeypatch):
    path = write_checkpoint(tmp_path, monkeypatch)
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + tail_size * (b"\xff" * 2000 + content[middle + 2000 :]))
    tagger = fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU, checkpoints=tmp_path)
    assert tagger.fingerprint == get_toy_tagger().fingerprint


def test_second_training_does_not_touch_claimed_checkpoint(tmp_path, monkeypatch):
    path = write_checkpoint(tmp_path, monkeypatch)
    content = path.read_bytes()
    with claim_checkpoint(tmp_path, path.stem, CPU):
        tagger = fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU, checkpoints=tmp_path)
        assert path.read_bytes() == content
    assert tagger.fingerprint == get_toy_tagger().fingerprint


def test_progress_bar_ends_with_last_epochs_auc(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    tagger = fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE, epochs=2), CPU, progress=True)
    assert f"epoch 2, AUC {tagger.history[1]['auc']:.4f}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"precision": "16"}, "needs a GPU"), ({"devices": 256}, "CPU processes"), ({"nodes": 2}, "launcher")],
)
def test_unusable_hardware_raises(settings, message, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    with pytest.raises(JetsymError, match=message):
        fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU.but(**settings))


def test_several_processes_in_notebook_raise(monkeypatch):
    monkeypatch.setattr("lightning.pytorch.trainer.connectors.accelerator_connector._IS_INTERACTIVE", True)
    with pytest.raises(JetsymError, match="notebook"):
        fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE), CPU.but(devices=2))


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("Higgs", "QCD_HT500"), "QCD_HT500"),
        (("b_quarks", "gluons"), "gluons"),
        (("a", "bkg_2018"), "bkg_2018"),
        (("H_to_gluons", "nano_qcd"), "nano_qcd"),
        (("non_qcd", "qcd"), "qcd"),
        (("notQCD", "nonQCD", "isNotQCD", "NONQCD", "light"), "light"),
        (("top", "W"), "top"),
    ],
)
def test_default_background_is_chosen_by_class_name(classes, expected):
    assert find_background(classes) == expected


def test_loss_uses_jet_weights():
    sample = make_toy_sample(jet_count=1200)
    is_mislabelled = np.arange(1200) % 3 > 0
    sample = replace(
        sample, label=np.where(is_mislabelled, 1 - sample.label, sample.label), weight=np.where(is_mislabelled, 0.01, 1)
    )
    test = make_toy_sample(seed=1)
    scores = fit(sample, DENSE, create_quick_recipe(DENSE), CPU).predict(test)
    assert compute_summary_metrics(scores, test.label, test.weight)["auc"] > 0.8


def test_two_processes_train_one_tagger():
    sample, recipe = make_toy_sample(), create_quick_recipe(DENSE)
    tagger = fit(sample, DENSE, recipe, CPU.but(devices=2))
    validation = recipe.apply_weights(sample.split(recipe.validation, seed=recipe.seed)[1])
    best = tagger.history[tagger.card.training.best_epoch - 1]
    metrics = compute_summary_metrics(tagger.predict(validation), validation.label, validation.weight)
    assert metrics["auc"] > 0.8
    assert metrics["loss"] == pytest.approx(best["loss"], rel=1e-4)  # each process scored one shard


def test_training_converges_with_mixed_precision_and_streaming():
    model = create_small_architecture("transformer")
    tagger = fit(
        make_toy_sample(model), model, create_quick_recipe(model), Hardware(device="cpu", precision="bf16", memory=5e-5)
    )
    assert tagger.history[-1]["auc"] > 0.8


def test_cross_validation_holds_out_each_event_once():
    sample, training_events = make_toy_sample(event=np.arange(600) // 2), []

    def fit_tagger(subset):
        training_events.append(set(subset.event))
        return fit(subset, DENSE, create_quick_recipe(DENSE, epochs=2), CPU)

    metrics = cross_validate(sample, fit_tagger, 3)
    assert sorted(event for events in training_events for event in set(sample.event) - events) == list(range(300))
    aucs = [fold_metrics["auc"] for fold_metrics in metrics["each"]]
    assert min(aucs) > 0.8
    assert (metrics["mean"]["auc"], metrics["std"]["auc"]) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda sample: sample[:0], "has no jets"),
        (lambda sample: sample[::2], "no jets of the class wide"),
        (lambda sample: replace(sample[::2], classes=("narrow",)), "only the class narrow"),
        (lambda sample: replace(sample, event=0 * sample.event), "split by event"),
        (lambda sample: replace(sample, weight=1.0 - 2 * sample.label), "total weight of -30 in the class wide"),
    ],
)
def test_unusable_sample_raises(modify, message):
    with pytest.raises(JetsymError, match=message):
        fit(modify(make_toy_sample(jet_count=60)), DENSE, hardware=CPU)


@pytest.mark.parametrize("learning_rate", [1e30, 1e300])
def test_divergence_raises(learning_rate):
    with pytest.raises(JetsymError, match="lower --learning-rate"):
        fit(make_toy_sample(), DENSE, create_quick_recipe(DENSE, learning_rate=learning_rate), CPU)
