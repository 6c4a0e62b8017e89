"""Feature selection by LASSO gates (the JRM paper's Eq. 8)."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..datasets.inputs import Inputs
from ..datasets.sample import Sample
from ..errors import JetsymError
from ..observables import Features
from .batches import Batch
from .fitting import create_calibrated_network, split_train_validation
from .lightning_module import train_network
from .models.dense import Dense, DenseNetwork
from .models.layers import Rate, Widths
from .recipe import Hardware, Recipe
from .torch_state import isolate_torch

_NOISE_STD = 0.1
_GATE_RATE_FACTOR = 10  # gates must traverse their whole range in a short training, so they learn faster than weights


class Lasso(Dense):
    """A dense network whose loss has λ Σ |g| added, with a gate g on each feature. Jet inputs have no gates.

    In the paper's formulation, all gates can shrink at no cost while the weights grow. Here the inputs are
    standardised and the first layer's columns have unit norm. Later layers could still compensate for small gates, so
    noise of a fixed size is added after the gates: a feature's signal-to-noise ratio then depends only on its gate.
    """

    recipe = Recipe(epochs=30, batch_size=256, learning_rate=3e-3, weight_decay=0.0)

    widths: Widths = (256, 256, 64)
    dropout: Rate = 0.1
    strength: NonNegativeFloat = 0.01
    """λ, the weight of the penalty relative to the mean cross-entropy per jet."""
    threshold: PositiveFloat = 0.01
    """Features whose gates end below this are dropped."""
    count: PositiveInt | None = None
    """Keep exactly this many features instead. The smallest gates are set to zero progressively during training."""

    def build(self, inputs: Inputs, class_count: int) -> GatedNetwork:
        feature_count = len(inputs.columns.get("features", ()))
        if not feature_count:
            raise JetsymError("There are no features to select from. Name the candidates with --features.")
        if self.count and self.count > feature_count:
            raise JetsymError(f"{self.count} features cannot be selected from {feature_count}. Lower --count.")
        return GatedNetwork(self, inputs, class_count)


class GatedNetwork(DenseNetwork):
    importance: Tensor
    mask: Tensor

    def __init__(self, settings: Lasso, inputs: Inputs, class_count: int) -> None:
        super().__init__(settings.but(whiten=0.0), inputs, class_count)  # whitening would mix the features
        self.settings, feature_count = settings, len(inputs.columns["features"])
        self.scaled_gates = nn.Parameter(torch.full((feature_count,), 1 / _GATE_RATE_FACTOR))
        self.register_buffer("importance", torch.ones(feature_count))  # the moving average of the gates
        self.register_buffer("mask", torch.ones(feature_count))  # 0 for a pruned feature

    @property
    def gates(self) -> Tensor:
        return _GATE_RATE_FACTOR * self.scaled_gates * self.mask

    def scale_features(self, batch: Batch) -> Tensor:
        gated = super().scale_features(batch) * self.gates
        return gated + _NOISE_STD * self.mask * torch.randn_like(gated) if self.training else gated

    def compute_loss(self, batch: Batch) -> Tensor:
        penalty = self.settings.strength * self.gates.sum()
        if self.settings.count:
            penalty = penalty * ((self.importance >= self.settings.threshold).sum() > self.settings.count)
        return super().compute_loss(batch) + penalty

    def on_step_end(self, progress: float, learning_rate: float) -> None:
        self.scaled_gates.clamp_(min=0)
        first_weight = self.layers[0].get_parameter("weight")
        first_weight.div_(first_weight.norm(dim=0, keepdim=True))
        self.importance.lerp_(self.gates, 0.05)
        if self.settings.count:
            pruning_progress = min(max((progress - 0.2) / 0.6, 0), 1)
            open_count = round(len(self.mask) ** (1 - pruning_progress) * self.settings.count**pruning_progress)
            selected = (self.importance + self.mask).topk(open_count).indices
            self.mask.zero_().index_fill_(0, selected, 1)


@dataclass(frozen=True)
class Selection:
    features: Features
    """The selected features, sorted by descending gate."""
    gates: dict[str, float]
    """The gate of every candidate, in descending order."""


@isolate_torch()
def select_with_lasso(
    sample: Sample,
    lasso: Lasso | None = None,
    recipe: Recipe | None = None,
    hardware: Hardware | None = None,
    *,
    features: Features | None = None,
    progress: bool = False,
) -> Selection:
    """Select among the features of `sample`, or among `features`. The validation split is not used."""
    lasso = lasso or Lasso()
    # The gates are read at the end of the schedule, not at a best epoch.
    recipe = (recipe or lasso.recipe).but(average=0.0)
    inputs = sample.inputs.restrict_to(lasso.needs, features)
    training, _ = split_train_validation(recipe, sample.restrict_to(inputs))
    network = create_calibrated_network(lasso, training, recipe.seed)
    assert isinstance(network, GatedNetwork)
    train_network(network, recipe.apply_weights(training), None, recipe, hardware or Hardware(), progress=progress)

    names, values = inputs.columns["features"], (network.importance * network.mask).tolist()
    gates = dict(sorted(zip(names, values, strict=True), key=lambda pair: -pair[1]))
    selected = list(gates)[: lasso.count] if lasso.count else [name for name in gates if gates[name] >= lasso.threshold]
    if not selected:
        raise JetsymError(f"Every gate ended below threshold={lasso.threshold:g}. Lower --strength, or set --count.")
    return Selection(Features(selected, min_pt=inputs.min_pt, charged_only=inputs.charged_only), gates)
