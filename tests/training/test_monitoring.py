"""The log, the curves, TensorBoard, and Lightning's callbacks and loggers."""

import csv
from pathlib import Path

import lightning
import pytest
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_jets import FEATURES, write_toy_file

import coffea_jetsym as jetsym

pytestmark = pytest.mark.usefixtures("working_directory")
OPTIONS = {"label": "label", "radius": 0.8, "features": FEATURES, "widths": 8, "device": "cpu", "progress": False}


def read_column(path, name):
    with Path(path).open() as stream:
        return [float(row[name]) for row in csv.DictReader(stream)]


class Observer(lightning.Callback):
    def __init__(self):
        self.aucs, self.logged_row_counts = [], []

    def on_train_epoch_end(self, trainer, module):
        self.aucs.append(float(trainer.callback_metrics["auc"]))
        self.logged_row_counts.append(len(read_column("model/log/history.csv", "auc")))


def test_log_callbacks_and_loggers_receive_each_epoch_as_it_ends():
    observer, logger = Observer(), CSVLogger("lightning", version=0)
    path = write_toy_file("toys.root")
    tagger = jetsym.train(path, output="model", epochs=3, callbacks=[observer], logger=logger, **OPTIONS)
    expected = pytest.approx([epoch["auc"] for epoch in tagger.history])

    assert (observer.aucs, observer.logged_row_counts) == (expected, [1, 2, 3])
    assert read_column("model/log/history.csv", "auc") == expected
    assert read_column(Path(logger.log_dir, "metrics.csv"), "auc") == expected
    assert [event.value for event in EventAccumulator("model/log/tensorboard").Reload().Scalars("auc")] == expected
    assert Path("model/log/curves.png").read_bytes().startswith(b"\x89PNG")
    assert jetsym.train(path, epochs=3, **OPTIONS).fingerprint == tagger.fingerprint


def test_early_stopping_callback_stops_the_training():
    stopping = EarlyStopping("auc", mode="max", stopping_threshold=0.0)
    assert len(jetsym.train(write_toy_file("toys.root"), epochs=5, callbacks=[stopping], **OPTIONS).history) == 1


@pytest.mark.parametrize("options", [{"callbacks": [print]}, {"logger": "tensorboard"}])
def test_invalid_callback_or_logger_raises(options):
    with pytest.raises(jetsym.JetsymError, match=next(iter(options))):
        jetsym.train("toys.root", **options, **OPTIONS)
