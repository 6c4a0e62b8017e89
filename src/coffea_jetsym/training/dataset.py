"""A sample as a `torch.utils.data.Dataset`, for the user's own training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from ..datasets.sample import Sample
from .batches import Batch

_MASK_NAMES = {"particles": "mask", "particle_inputs": "mask", "pixels": "pixel_mask"}


class JetDataset(Dataset[Batch]):
    """The jets of a sample as dictionaries of tensors. The tables of files stay on disk.

    A jet has the sample's model inputs, of `features`, `jet_inputs`, `particles`, `particle_inputs` and `pixels`, and
    its `label`, `weight`, `pt` and `mass`. Pass `collate` to a `DataLoader` as `collate_fn`.

    Attributes:
        columns: The names along the last axis of each input.

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> sample = jetsym.load_sample("examples/data/quark_gluon_test.root", label="label", radius=0.4)
        >>> dataset = jetsym.JetDataset(sample)
        >>> batch = next(iter(DataLoader(dataset, batch_size=4, collate_fn=dataset.collate)))
        >>> batch["mask"].shape == batch["particles"].shape[:2], dataset.columns["particles"]
        (True, ('z', 'x', 'y', 'charge', 'pdg_id'))
    """

    def __init__(self, sample: Sample) -> None:
        self.columns = sample.inputs.columns
        self._tables = {name: sample.tables[name] for name in self.columns}
        self._per_jet = {name: getattr(sample, name).astype(np.float32) for name in ("weight", "pt", "mass")}
        self._per_jet["label"] = sample.label.astype(np.int64)

    def __len__(self) -> int:
        return len(self._per_jet["label"])

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Read the jets of a batch together. A `DataLoader` calls this."""
        rows = np.array([range(len(self))[index] for index in indices], np.int64)
        tensors = {name: torch.from_numpy(values[rows]).unbind() for name, values in self._per_jet.items()}
        for name, table in self._tables.items():
            values, offsets = table[rows].load()
            tensor = torch.from_numpy(values)
            tensors[name] = tensor.unbind() if offsets is None else tensor.split(np.diff(offsets).tolist())
        return [dict(zip(tensors, jet, strict=True)) for jet in zip(*tensors.values(), strict=True)]

    @staticmethod
    def collate(jets: Sequence[Batch]) -> Batch:
        """Stack `jets`, padding particles and pixels with zeros. `mask` and `pixel_mask` are false for the padding."""
        batch = {}
        for name in jets[0]:
            tensors = [jet[name] for jet in jets]
            if name in _MASK_NAMES:
                batch[name] = pad_sequence(tensors, batch_first=True)
                counts = torch.tensor([tensor.shape[0] for tensor in tensors])
                batch[_MASK_NAMES[name]] = torch.arange(batch[name].shape[1]) < counts[:, None]
            else:
                batch[name] = torch.stack(tensors)
        return batch
