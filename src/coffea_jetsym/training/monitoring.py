"""What a user can watch during a training: a CSV log, learning curves, TensorBoard and Lightning's own hooks."""

import copy
import csv
import math
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lightning
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from pydantic import ConfigDict

from .._utils.files import write_atomically
from .._utils.options import Options

HISTORY_FILE, CURVES_FILE, TENSORBOARD_DIRECTORY = "history.csv", "curves.png", "tensorboard"
_MIN_PLOT_INTERVAL_SECONDS = 10


class Monitoring(Options):
    """How a training is observed. Nothing here changes its result, unless a callback does."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    log_directory: Path | None = None
    """A directory for history.csv, curves.png and, if TensorBoard is installed, its event files."""
    callbacks: Sequence[lightning.Callback] = ()
    """Lightning callbacks. After each epoch they can read `training_loss`, `loss`, `auc` and `accuracy`."""
    logger: Logger | Sequence[Logger] | None = None
    """Lightning loggers, which receive the same metrics."""

    def copy_for_fold(self, log_directory: Path | None) -> Monitoring:
        """Copy the callbacks too, so that state such as that of `EarlyStopping` does not pass to the next fold."""
        return self.but(log_directory=log_directory, callbacks=copy.deepcopy(self.callbacks))

    def create_callbacks(self) -> list[lightning.Callback]:
        return [*([_TrainingLog(self.log_directory)] if self.log_directory else []), *self.callbacks]


class _TrainingLog(lightning.Callback):
    """Writes the module's whole history after each epoch, so that the log of a resumed training is complete."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._last_plot_time = directory, -math.inf
        self._tensorboard: Any = None

    @rank_zero_only
    def on_train_start(self, trainer: lightning.Trainer, module: Any) -> None:
        self._last_plot_time = time.monotonic()  # a short training plots only once, at its end
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            # `purge_step` hides the later epochs of an earlier training in this directory.
            directory = self._directory / TENSORBOARD_DIRECTORY
            self._tensorboard = SummaryWriter(directory, purge_step=len(module.history) + 1)

    @rank_zero_only
    def on_train_epoch_end(self, trainer: lightning.Trainer, module: Any) -> None:
        history = module.history
        with write_atomically(self._directory / HISTORY_FILE) as path, path.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, history[-1])
            writer.writeheader()
            writer.writerows(history)
        if self._tensorboard:
            for name in history[-1].keys() - {"epoch"}:
                self._tensorboard.add_scalar(name, history[-1][name], len(history))
            self._tensorboard.flush()
        if time.monotonic() - self._last_plot_time > _MIN_PLOT_INTERVAL_SECONDS:
            self._write_curves(history)

    @rank_zero_only
    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        self._write_curves(module.history)

    def teardown(self, *_: Any, **__: Any) -> None:
        if self._tensorboard:
            self._tensorboard.close()

    on_exception = teardown

    def _write_curves(self, history: list[dict[str, float]]) -> None:
        from ..plots.history import plot_history

        with write_atomically(self._directory / CURVES_FILE) as path:
            plot_history(history).savefig(path, format="png")
        self._last_plot_time = time.monotonic()
