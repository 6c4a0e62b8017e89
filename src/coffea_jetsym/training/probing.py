"""The linear probe: the class separation of a linear classifier on an encoder's frozen output."""

import torch
from torch import Tensor, nn

from ..datasets.sample import Sample
from ..evaluation.curves import compute_mean_auc
from .batches import iterate_batches
from .devices import find_device
from .encoder import Encoder
from .fitting import create_calibrated_network, split_train_validation
from .models import Network
from .recipe import Hardware, Recipe
from .torch_state import isolate_torch

_MAX_JET_COUNT = 20_000
_L2_PENALTY = 1e-3


@isolate_torch()
def run_linear_probe(
    encoder: Encoder, sample: Sample, hardware: Hardware | None = None, *, seed: int = 42
) -> dict[str, float]:
    """Return the AUC of a logistic regression on the `pretrained` encoder, and on the network with `random` weights.

    At most 20,000 jets of `sample` are used: half to fit the regression, and half to measure the AUC.
    """
    model, recipe = encoder.architecture, Recipe(validation=0.5, seed=seed)
    sample = sample.restrict_to(sample.inputs.restrict_to(model.needs)).at_most(_MAX_JET_COUNT, seed=seed)
    training, test = (recipe.apply_weights(subset) for subset in split_train_validation(recipe, sample))
    device, aucs = find_device((hardware or Hardware()).device), {}
    for name, start in (("pretrained", encoder), ("random", None)):
        network = create_calibrated_network(model, training, seed, start).to(device).eval()
        training_values, test_values = (_encode_sample(network, subset, device) for subset in (training, test))
        std, mean = torch.std_mean(training_values, dim=0)
        scale = torch.where(std > 1e-6, 1 / std, 0)
        classifier = _fit_logistic_regression((training_values - mean) * scale, training)
        aucs[name] = compute_mean_auc(
            classifier((test_values - mean) * scale).softmax(dim=1).numpy(), test.label, test.weight
        )
    return aucs


@torch.no_grad()
def _encode_sample(network: Network, sample: Sample, device: torch.device) -> Tensor:
    return torch.cat(
        [network.encode(batch) for batch in iterate_batches(sample.tables, network.scoring_batch_size, device)]
    ).cpu()


def _fit_logistic_regression(values: Tensor, sample: Sample) -> nn.Module:
    label, weight = torch.from_numpy(sample.label).long(), torch.from_numpy(sample.weight).float()
    classifier = nn.utils.skip_init(nn.Linear, values.shape[1], len(sample.classes))
    for parameter in classifier.parameters():
        nn.init.zeros_(parameter)
    optimiser = torch.optim.LBFGS(classifier.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimiser.zero_grad()
        loss = (nn.functional.cross_entropy(classifier(values), label, reduction="none") * weight).mean()
        loss = loss + _L2_PENALTY * classifier.weight.square().sum()
        loss.backward()
        return loss

    optimiser.step(compute_loss)
    return classifier.requires_grad_(False)
