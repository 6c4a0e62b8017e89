"""Padded tensor batches from tables. Windows of jets are copied to the device unpadded, and batched there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil

import numpy as np
import torch
from torch import Tensor

from ..datasets.sample import Sample
from ..datasets.tables import Table

Batch = dict[str, Tensor]

_BLOCK_JET_COUNT = 256  # the number of consecutive jets that a streamed sample reads together
_MIN_STEP_COUNT = 20


@dataclass(frozen=True)
class DeviceLookupTable(Table):
    """A table whose `rows` are already on the device. `values` holds each jet's index into `rows`."""

    rows: Tensor = field(kw_only=True)


class DeviceTables:
    """Tables loaded on a device."""

    def __init__(self, tables: Mapping[str, Table], device: torch.device) -> None:
        self.device = device
        self.values: dict[str, Tensor] = {}
        self.offsets: dict[str, Tensor] = {}
        self.counts: dict[str, np.ndarray] = {}
        self.rows = {name: table.rows for name, table in tables.items() if isinstance(table, DeviceLookupTable)}
        for name, table in tables.items():
            values, offsets = table.load()
            if offsets is not None:
                values = np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])  # the padding row
                self.offsets[name], self.counts[name] = torch.from_numpy(offsets).to(device), np.diff(offsets)
            self.values[name] = torch.from_numpy(values).to(device)

    def iterate_batches(self, order: np.ndarray, batch_count: int) -> Iterator[Batch]:
        """Yield the jets with indices `order` in `batch_count` batches of equal size, padded to their longest jet."""
        device_indices = torch.from_numpy(order).to(self.device).tensor_split(batch_count)
        for host_index, device_index in zip(np.array_split(order, batch_count), device_indices, strict=True):
            yield {name: self._gather_rows(name, host_index, device_index) for name in self.values}

    def _gather_rows(self, name: str, host_index: np.ndarray, device_index: Tensor) -> Tensor:
        values = self.values[name]
        if name in self.rows:
            return self.rows[name].index_select(0, values[device_index])
        if name not in self.offsets:
            return values.index_select(0, device_index)
        offsets = self.offsets[name]
        # Computed on the host, to avoid a synchronisation with the GPU.
        max_length = int(self.counts[name][host_index].max(initial=1))
        rows = offsets[device_index, None] + torch.arange(max_length, device=self.device)
        rows = torch.where(rows < offsets[device_index + 1, None], rows, len(values) - 1)
        return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def iterate_batches(tables: Mapping[str, Table], batch_size: int, device: torch.device) -> Iterator[Batch]:
    """Yield every jet once, in order, in batches of at most `batch_size`."""
    jet_count = len(next(iter(tables.values())))
    for start in range(0, jet_count, 16 * batch_size):
        window = np.arange(start, min(start + 16 * batch_size, jet_count))
        device_tables = DeviceTables({name: table[window] for name, table in tables.items()}, device)
        yield from device_tables.iterate_batches(window - start, ceil(len(window) / batch_size))


class ShuffledLoader:
    """One process's batches for an epoch, including `label` and `weight`. They depend only on `seed` and `epoch`.

    A sample of at most `max_bytes` bytes is loaded once. In every epoch, a larger sample is partitioned into windows
    that fit, each made of small blocks drawn from the whole sample, and each window is shuffled.
    """

    def __init__(
        self,
        sample: Sample,
        batch_size: int,
        device: torch.device,
        *,
        seed: int,
        max_bytes: float,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.tables = {**sample.tables, "label": Table(sample.label.astype(np.int64))}
        self.tables["weight"] = Table(sample.weight.astype(np.float32))
        self.jet_count, self.device, self.seed, self.rank, self.world_size = len(sample), device, seed, rank, world_size
        batch_size = min(batch_size, max(16, self.jet_count // (_MIN_STEP_COUNT * world_size)))
        self.window_count = max(1, min(ceil(sample.nbytes / max_bytes), self.jet_count // (batch_size * world_size)))
        self.step_count = ceil(
            self.jet_count // self.window_count // world_size / batch_size
        )  # the same in every window and process
        self.epoch = 0
        self._cached_tables: DeviceTables | None = None

    def release_tables(self) -> None:
        self.tables, self._cached_tables = {}, None

    def __len__(self) -> int:
        return self.window_count * self.step_count

    def __iter__(self) -> Iterator[Batch]:
        generator = np.random.default_rng([self.seed, self.epoch])
        block_order = generator.permutation(ceil(self.jet_count / _BLOCK_JET_COUNT))
        order = (block_order[:, None] * _BLOCK_JET_COUNT + np.arange(_BLOCK_JET_COUNT)).ravel()
        for window in np.array_split(order[order < self.jet_count], self.window_count):
            device_tables = self._cached_tables or DeviceTables(
                {name: table[np.sort(window)] for name, table in self.tables.items()}, self.device
            )
            if self.window_count == 1:
                self._cached_tables = device_tables
            yield from device_tables.iterate_batches(
                generator.permutation(len(window))[self.rank :: self.world_size].copy(), self.step_count
            )
            del device_tables
