"""Estimates of training time, from a few timed steps of the network on the target hardware."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..datasets.sample import Sample
from ..observables import Features
from .batches import DeviceLookupTable, ShuffledLoader
from .devices import find_device, find_precision, get_reuse_budget
from .fitting import create_calibrated_network
from .models import Architecture
from .recipe import Hardware, Recipe
from .torch_state import isolate_torch

_MIN_BATCH_SIZE = 8
_TARGET_STEP_SECONDS = 0.2  # the batch size stops growing when a step takes this long
_FORWARD_COST_FRACTION = 1 / 3  # the forward pass's share of a training step
_AUTOCAST_DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@dataclass(frozen=True)
class TrainingWorkload:
    """The parameters that determine the duration of one training."""

    model: Architecture
    recipe: Recipe
    training_jet_count: float
    """The number of jets per epoch."""
    validation_jet_count: float = 0
    test_jet_count: float = 0


@isolate_torch()
def estimate_seconds(stage: TrainingWorkload, sample: Sample, features: Features | None, hardware: Hardware) -> float:
    """Estimate the duration of `stage` without early stopping. Raise if its network cannot be built."""
    device = find_device(hardware.device)
    dtype = _AUTOCAST_DTYPES.get(find_precision(hardware, device))
    sample = sample.restrict_to(sample.inputs.restrict_to(stage.model.needs, features)).at_most(1024)
    network = create_calibrated_network(stage.model, sample, 0).to(device)
    optimiser = torch.optim.AdamW(
        [parameter for parameter in network.parameters() if parameter.requires_grad], lr=0, fused=True
    )
    autocast = torch.autocast(device.type, dtype, enabled=dtype is not None)

    def run_frozen_layers(subset: Sample) -> Sample:
        with torch.no_grad(), autocast:
            return network.eval().precompute_frozen_layers(subset, 1e12)

    def run_step(batch: dict[str, torch.Tensor]) -> None:
        with autocast:
            loss = network.train().compute_loss(batch)
        network.zero_grad()
        loss.backward()

    max_batch_size = min(stage.recipe.batch_size, len(sample))
    batch_size = min(_MIN_BATCH_SIZE, max_batch_size) if device.type == "cpu" else max_batch_size
    while True:
        precomputed, frozen_seconds = _time_call(run_frozen_layers, sample[:batch_size], device)
        loader = ShuffledLoader(precomputed, batch_size, device, seed=0, max_bytes=1e12)
        loader.step_count = 1
        _, step_seconds = _time_call(run_step, next(iter(loader)), device)
        if batch_size == max_batch_size or frozen_seconds + step_seconds > _TARGET_STEP_SECONDS:
            break
        batch_size = min(4 * batch_size, max_batch_size)

    _, update_seconds = _time_call(optimiser.step, None, device)
    frozen_seconds, step_seconds, jet_count = (
        frozen_seconds / batch_size,
        step_seconds / batch_size,
        stage.training_jet_count + stage.validation_jet_count,
    )
    bytes_per_jet = (
        sum(table.rows.nbytes for table in precomputed.tables.values() if isinstance(table, DeviceLookupTable))
        / batch_size
    )
    uncached_jet_count = (
        max(0.0, jet_count - get_reuse_budget(hardware, device) / bytes_per_jet) if bytes_per_jet else 0.0
    )
    epoch_seconds = (
        step_seconds * (stage.training_jet_count + _FORWARD_COST_FRACTION * stage.validation_jet_count)
        + frozen_seconds * uncached_jet_count
    )
    epoch_seconds += update_seconds * stage.training_jet_count / stage.recipe.batch_size
    return (
        frozen_seconds * jet_count
        + stage.recipe.epochs * epoch_seconds
        + (frozen_seconds + _FORWARD_COST_FRACTION * step_seconds) * (stage.validation_jet_count + stage.test_jet_count)
    )


def _time_call(function: Callable[[Any], Any], argument: Any, device: torch.device) -> tuple[Any, float]:
    """Return the result and the minimum duration of several calls: the first is a warm-up, and any may be preempted."""
    durations: list[float] = []
    while len(durations) < 2 or (len(durations) < 5 and min(durations) < _TARGET_STEP_SECONDS):
        start = time.perf_counter()
        result = function(argument)
        torch.get_device_module(device).synchronize(*[device] * (device.type == "cuda"))
        durations.append(time.perf_counter() - start)
    return result, min(durations)
