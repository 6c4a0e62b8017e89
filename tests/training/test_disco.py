import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from toy_jets import CPU, create_quick_recipe, create_small_architecture, make_toy_sample

from coffea_jetsym import JetsymError
from coffea_jetsym.training import Recipe, fit, pretrain_with_moco
from coffea_jetsym.training.disco import compute_distance_correlation


def compute_reference_correlation(first, second):
    """Return Székely's squared distance correlation of two unweighted arrays (jets, dimensions)."""
    distances = (cdist(values, values) for values in (first, second))
    left, right = (matrix - matrix.mean(0) - matrix.mean(1)[:, None] + matrix.mean() for matrix in distances)
    return (left * right).mean() / np.sqrt((left**2).mean() * (right**2).mean())


def test_integer_weights_equal_repeated_jets():
    generator = np.random.default_rng(0)
    first, counts = generator.normal(size=(80, 2)), generator.integers(4, size=80)
    second = first[:, :1] ** 2 + generator.normal(size=(80, 1))
    expected = compute_reference_correlation(first.repeat(counts, 0), second.repeat(counts, 0))
    result = compute_distance_correlation(*map(torch.from_numpy, (first, second, counts.astype(float))))
    assert result.item() == pytest.approx(expected)


@pytest.mark.parametrize("weight", [[0.0, 0, 0], [0.0, 1, 0], [1.0, 0, 1]])
def test_batch_without_two_distinct_background_jets_has_no_penalty(weight):
    score = torch.tensor([[0.2], [0.7], [0.2]], requires_grad=True)
    result = compute_distance_correlation(score, torch.tensor([[1.0], [2], [3]]), torch.tensor(weight))
    result.backward()
    assert result.item() == 0
    assert score.grad.isfinite().all()


@pytest.mark.parametrize(("name", "class_count"), [("dense", 2), ("pfn", 3), ("fusion", 2)])
def test_penalty_reduces_correlation_on_test_jets(name, class_count):
    model = create_small_architecture(name)
    training, test = (make_toy_sample(model, 1500, seed, class_count) for seed in (0, 1))
    test = test[test.label == 0]
    correlations = []
    for strength in (0, 5):
        tagger = fit(training, model, create_quick_recipe(model, disco=strength, epochs=4), CPU)
        probabilities = tagger.predict(test)
        discriminants = probabilities[:, 1:] / (probabilities[:, 1:] + probabilities[:, :1])
        correlations.append(compute_reference_correlation(discriminants, test.mass[:, None]))
    assert correlations[1] < correlations[0] / 3
    losses = [row["loss"] + 5 * row["disco"] for row in tagger.history]
    assert tagger.card.training.best_epoch == np.argmin(losses) + 1


def test_recipe_without_penalty_is_stored_without_the_setting():
    assert "disco" not in Recipe().model_dump()
    assert Recipe(**Recipe(disco=2).model_dump()).disco == 2


def test_pretraining_with_penalty_raises():
    model = create_small_architecture("cnn")
    with pytest.raises(JetsymError, match="disco=1"):
        pretrain_with_moco(make_toy_sample(model, 50), model, recipe=Recipe(disco=1))
