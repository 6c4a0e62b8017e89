"""Training and hardware options. Each architecture has a default recipe."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from .._utils.options import Options
from ..datasets.sample import Sample
from ..datasets.weights import compute_training_weights


class Recipe(Options):
    """The training hyperparameters."""

    epochs: PositiveInt = 20
    """The maximum number of epochs."""
    batch_size: Annotated[int, Field(ge=4, le=2**20)] = 256
    """Jets per step in each process. It is reduced for a small sample, so that an epoch has at least 20 steps."""
    learning_rate: PositiveFloat = 2e-3
    """The peak learning rate."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's weight decay, on matrices only. Above 50,000 training jets it falls in proportion. 0 is plain Adam."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` warms up over the first 5% of the steps and then falls to zero."""
    average: NonNegativeFloat = 1.0
    """Validate and keep a moving average of the weights over about this many epochs. 0 disables averaging."""
    patience: NonNegativeInt = 10
    """Stop after this many epochs without improvement. 0 disables early stopping."""
    best_by: Literal["auc", "accuracy", "loss"] = "auc"
    """The validation metric that selects the epoch to keep. With `disco`, the penalised loss is used instead."""
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The fraction of the events that is held out."""
    balance: bool = True
    """Give every class the same total weight."""
    reweight: tuple[Literal["pt", "mass"], ...] = ()
    """Reweight every class to the same spectrum in these variables."""
    disco: NonNegativeFloat = Field(default=0.0, le=1e6, exclude_if=lambda value: not value)  # keeps stored keys valid
    """The factor λ of a penalty on the squared distance correlation of the background's score and mass (DisCo)."""
    negative_weights: Literal["cancel", "signed"] = "cancel"
    """`cancel` cancels negative weights within cells of pT and mass; `signed` keeps their signs."""
    background: str | None = None
    """The class that rejections and thresholds refer to."""
    seed: Annotated[NonNegativeInt, Field(lt=2**62)] = 42
    """The seed of the validation split, the initial weights and the shuffling."""

    @property
    def selection_metric(self) -> str:
        """The key in the history that selects the best epoch. The AUC alone would favour the most correlated one."""
        return "penalised_loss" if self.disco else self.best_by

    def apply_weights(self, sample: Sample) -> Sample:
        """Return `sample` with the weights that a training with this recipe uses."""
        cancel_negative = self.negative_weights == "cancel"
        weight = compute_training_weights(
            sample, cancel_negative=cancel_negative, reweight=self.reweight, balance=self.balance
        )
        return sample.with_weights(weight)


class Hardware(Options):
    """The devices, precision and memory limits of a training."""

    device: str = "auto"
    """`auto` (a GPU if there is one), `cpu`, `cuda`, `cuda:N` or `mps`."""
    devices: Annotated[PositiveInt, Field(le=256)] = 1
    """GPUs, or CPU processes, on each node."""
    nodes: Annotated[PositiveInt, Field(le=4096)] = 1
    """The number of nodes, under Slurm or torchrun."""
    precision: Literal["auto", "32", "bf16", "16"] = "auto"
    """`auto` is mixed precision on a GPU and on a CPU with bfloat16 instructions, and float32 elsewhere."""
    memory: PositiveFloat = 0.5
    """Gigabytes of jets that are loaded at once. A larger sample streams from disk."""
    reuse: NonNegativeFloat | None = None
    """Gigabytes for the output of frozen blocks. By default, half of a GPU's free memory, or 4 on a CPU."""
