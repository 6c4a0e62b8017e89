"""DisCo (Kasieczka and Shih, arXiv:2001.05310): a penalty on the distance correlation of score and mass."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..datasets.sample import Sample
from ..datasets.tables import Table
from .batches import Batch
from .models import Network

_MAX_BLOCK_JET_COUNT = 2048  # time and memory grow with the square of the jet count
_MAX_VALIDATION_BLOCK_COUNT = 8
_MASS_TABLE = "disco_mass"


def compute_distance_correlation(first: Tensor, second: Tensor, weight: Tensor) -> Tensor:
    """Return the squared distance correlation of two tensors (jets, dimensions), or 0 if either is constant."""
    fraction = weight / weight.sum().clamp(min=1e-30)

    def compute_centred_distances(values: Tensor) -> Tensor:
        distances = torch.cdist(values, values, compute_mode="donot_use_mm_for_euclid_dist")
        means = distances @ fraction
        return distances - means - (means - means @ fraction)[:, None]

    def compute_covariance(left: Tensor, right: Tensor) -> Tensor:
        return fraction @ (left * right) @ fraction

    left, right = compute_centred_distances(first), compute_centred_distances(second)
    variance_product = compute_covariance(left, left) * compute_covariance(right, right)
    return compute_covariance(left, right) * (variance_product + 1e-12).rsqrt()


@dataclass(frozen=True)
class DiscoPenalty:
    """`strength` times the background's squared distance correlation of the mass and the discriminants.

    There is one discriminant, p_signal / (p_signal + p_background), per signal class. Weights count by magnitude.
    """

    strength: float
    background_index: int

    def add_mass_table(self, sample: Sample) -> Sample:
        """Return `sample` with the table that `compute_loss` needs in its batches."""
        mass = sample.mass / (sample.mass.std() or 1)
        return replace(sample, tables={**sample.tables, _MASS_TABLE: Table(mass.astype(np.float32))})

    def compute_loss(self, network: Network, batch: Batch) -> Tensor:
        """Return the network's own loss plus the penalty."""
        outputs: list[Tensor] = []
        with network.register_forward_hook(lambda _module, _arguments, logits: outputs.append(logits)):
            loss = network.compute_loss(batch)
        logits = outputs[-1] if outputs else network(batch)  # a network's loss need not call `forward`
        weight = batch["weight"] * (batch["label"] == self.background_index)
        block = (values[:_MAX_BLOCK_JET_COUNT] for values in (logits, batch[_MASS_TABLE], weight))
        return loss + self.strength * self._compute_correlation(*block)

    def compute_metrics(self, probabilities: np.ndarray, validation: Sample, loss: float) -> dict[str, float]:
        """Return `disco`, the squared distance correlation on `validation`, and `penalised_loss`."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(validation.label == self.background_index))
        blocks = np.array_split(rows, -(-len(rows) // _MAX_BLOCK_JET_COUNT))[:_MAX_VALIDATION_BLOCK_COUNT]
        arrays = np.log(probabilities.clip(min=1e-30)), validation.mass, validation.weight
        correlations = [
            self._compute_correlation(*(torch.from_numpy(values[block]) for values in arrays)) for block in blocks
        ]
        correlation = float(np.mean([value.item() for value in correlations]))
        return {"disco": correlation, "penalised_loss": loss + self.strength * correlation}

    def _compute_correlation(self, logits: Tensor, mass: Tensor, weight: Tensor) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            # The background's own column is constant, so it adds no distance.
            discriminants = (logits.float() - logits.float()[:, self.background_index, None]).sigmoid()
            return compute_distance_correlation(discriminants, mass.float()[:, None], weight.float().abs())
