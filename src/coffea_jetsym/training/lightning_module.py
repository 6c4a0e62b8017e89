"""The training loop of every model: learning-rate schedule, weight averaging, validation and early stopping."""

import copy
import math
import time
import warnings
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor

from ..datasets.sample import Sample
from ..errors import JetsymError
from ..evaluation.curves import compute_summary_metrics
from .background import find_background
from .batches import Batch, ShuffledLoader
from .devices import get_reuse_budget
from .disco import DiscoPenalty
from .models import Network
from .monitoring import Monitoring
from .recipe import Hardware, Recipe
from .trainer import run_trainer

History = list[dict[str, float]]
"""Per epoch: `epoch`, cumulative `seconds`, `training_loss`, and the validation `auc`, `accuracy` and `loss`."""

_FULL_DECAY_JET_COUNT = 50_000
_AVERAGING_INTERVAL_STEPS = 4


def train_network(
    network: Network,
    training: Sample,
    validation: Sample | None,
    recipe: Recipe,
    hardware: Hardware,
    *,
    checkpoint: Path | None = None,
    progress: bool = False,
    monitoring: Monitoring | None = None,
) -> History:
    """Train `network` in place. It ends on the CPU with the weights of the best epoch (without validation, the last).

    The .ckpt file `checkpoint` is written after each epoch, and resumed from if it exists. The caller removes it.
    """
    module = _TrainingModule(network, training, validation, recipe, hardware)
    run_trainer(module, recipe.epochs, hardware, checkpoint, progress, monitoring or Monitoring())
    network.cpu().eval().load_state_dict(module.best_weights or module.validated_network.state_dict())
    return module.history


def find_best_epoch(history: History, metric: str) -> int:
    """Return the index in `history` of the epoch with the best `metric`."""
    return int(np.argmax([-row[metric] if metric.endswith("loss") else row[metric] for row in history]))


def is_first_process() -> bool:
    """Return False in all but rank 0 of the processes that torchrun or Slurm started for one training."""
    return not (
        torch.distributed.is_available() and torch.distributed.is_initialized() and torch.distributed.get_rank()
    )


class _TrainingModule(lightning.LightningModule):
    def __init__(
        self, network: Network, training: Sample, validation: Sample | None, recipe: Recipe, hardware: Hardware
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.hardware = network, recipe, hardware
        # Lightning's WeightAveraging does not fit: it deep-copies this whole module, samples included, and it swaps the
        # average in only during Lightning's validation loop, which the sharded validation below does not use.
        self.averaged = copy.deepcopy(network).requires_grad_(False) if recipe.average else None
        self.training_sample, self.validation_sample = training, validation
        self.disco = None
        if recipe.disco:
            background = find_background(training.classes, recipe.background)
            self.disco = DiscoPenalty(recipe.disco, training.classes.index(background))
        self.history: History = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def validated_network(self) -> Network:
        return self.network if self.averaged is None else self.averaged

    # Extra state is saved in checkpoints, and is also returned from spawned processes to their parent.
    def get_extra_state(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best_weights}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.history, self.best_weights = state["history"], state["best"]

    def setup(self, stage: str) -> None:
        warnings.filterwarnings("ignore", module="lightning")  # in this hook, so that it applies in spawned processes

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        # Keep the decay per epoch constant, so that a large sample is not regularised as strongly as a small one.
        decay = self.recipe.weight_decay * min(1, _FULL_DECAY_JET_COUNT / len(self.training_sample))
        groups = [
            {"params": [parameter for parameter in trainable if parameter.ndim > 1], "weight_decay": decay},
            {"params": [parameter for parameter in trainable if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, lr=self.recipe.learning_rate, fused=True)

    def train_dataloader(self) -> ShuffledLoader:
        self.start_time = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)
        rank, world_size = self.global_rank, self.trainer.world_size
        self.network.eval()
        validation = None if self.validation_sample is None else self.validation_sample[rank::world_size]
        bytes_per_jet = get_reuse_budget(self.hardware, self.device) / (
            len(self.training_sample) + len(validation or ())
        )
        with torch.no_grad(), self.trainer.precision_plugin.forward_context():
            training = self.network.precompute_frozen_layers(
                self.training_sample, bytes_per_jet * len(self.training_sample)
            )
            if validation is not None:
                self.validation_shard = self.network.precompute_frozen_layers(
                    validation, bytes_per_jet * len(validation)
                )
        self.network.train()
        batch_size, seed = self.recipe.batch_size, self.recipe.seed
        self.loader = ShuffledLoader(
            self.disco.add_mass_table(training) if self.disco else training,
            batch_size,
            self.device,
            seed=seed,
            max_bytes=self.hardware.memory * 1e9,
            rank=rank,
            world_size=world_size,
        )
        self.loader.epoch = len(self.history)
        return self.loader

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch  # the loader creates it on the device

    def on_train_start(self) -> None:
        self.trainer.should_stop = self._should_stop_early()

    def on_train_epoch_start(self) -> None:
        # Seed by epoch, so that a resumed training is identical to an uninterrupted one.
        entropy = np.random.SeedSequence([self.recipe.seed, self.current_epoch, self.global_rank])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":  # torch.manual_seed would also seed the devices that are not used
            torch.get_device_module(self.device).manual_seed(seed)
        self.network.train()
        self.summed_loss = torch.zeros((), device=self.device)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.step_count = self.current_epoch * len(self.loader) + batch_idx + 1
        self.progress = self.step_count / (self.recipe.epochs * len(self.loader))
        self.learning_rate = self.recipe.learning_rate
        if self.recipe.schedule == "cosine":
            self.learning_rate *= min(1, self.progress / 0.05) * (1 + math.cos(math.pi * self.progress)) / 2
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.learning_rate

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.disco.compute_loss(self.network, batch) if self.disco else self.network.compute_loss(batch)
        self.summed_loss += loss.detach()
        return loss

    @torch.no_grad()
    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        self.network.on_step_end(self.progress, self.learning_rate)
        if self.averaged is not None and (
            self.step_count % _AVERAGING_INTERVAL_STEPS == 0 or batch_idx + 1 == len(self.loader)
        ):
            # The window is short at first, so that the random initial weights decay out of the average.
            window_step_count = min(self.recipe.average * len(self.loader), self.step_count / 10)
            pairs = zip(self.averaged.get_float_tensors(), self.network.get_float_tensors(), strict=True)
            means, values = zip(*pairs, strict=True)
            torch.foreach.lerp_(means, values, min(1.0, _AVERAGING_INTERVAL_STEPS / window_step_count))

    def finish_epoch(self) -> None:
        """Validate, record the metrics, keep the best weights and decide whether to stop."""
        loss = float(self.trainer.strategy.reduce(self.summed_loss)) / len(self.loader)
        metrics = self._compute_validation_metrics()
        if not all(map(math.isfinite, [loss, *metrics.values()])):
            raise JetsymError(f"Training diverged in epoch {self.current_epoch + 1}. Try a lower --learning-rate.")
        seconds = time.perf_counter() - self.start_time
        self.history.append({"epoch": self.current_epoch + 1, "seconds": seconds, "training_loss": loss, **metrics})
        self.history[-1] |= self.network.on_epoch_end()
        self.log_dict({name: value for name, value in self.history[-1].items() if name != "epoch"})
        if metrics and find_best_epoch(self.history, self.recipe.selection_metric) == len(self.history) - 1:
            self.best_weights = {
                name: value.to("cpu", copy=True) for name, value in self.validated_network.state_dict().items()
            }
        self.loader.epoch = len(self.history)
        self.trainer.should_stop = self._should_stop_early()

    def on_train_end(self) -> None:
        # The trainer's reference cycles would keep these tensors on the device until the next garbage collection.
        self.loader.release_tables()
        vars(self).pop("validation_shard", None)

    def _compute_validation_metrics(self) -> dict[str, float]:
        if self.validation_sample is None:
            return {}
        if self.trainer.world_size > 1:  # batch-norm statistics differ between processes; use those of rank 0
            for buffer in self.validated_network.buffers():
                torch.distributed.broadcast(buffer, 0)
        with self.trainer.precision_plugin.forward_context():
            shards = [
                self.validated_network.predict_probabilities(self.validation_shard.tables)
            ] * self.trainer.world_size
        if len(shards) > 1:
            torch.distributed.all_gather_object(shards, shards[0])
        probabilities = np.empty((len(self.validation_sample), shards[0].shape[1]), np.float32)
        for rank, shard in enumerate(shards):
            probabilities[rank :: len(shards)] = shard
        metrics = compute_summary_metrics(probabilities, self.validation_sample.label, self.validation_sample.weight)
        if self.disco:
            metrics |= self.disco.compute_metrics(probabilities, self.validation_sample, metrics["loss"])
        return metrics

    def _should_stop_early(self) -> bool:
        if not (self.recipe.patience and self.history and self.validation_sample is not None):
            return False
        return (
            len(self.history) - 1 - find_best_epoch(self.history, self.recipe.selection_metric) >= self.recipe.patience
        )
