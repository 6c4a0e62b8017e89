from dataclasses import replace

import numpy as np
import pytest
from toy_jets import CPU, create_small_architecture, make_toy_jets, make_toy_sample

from coffea_jetsym import Features, JetsymError
from coffea_jetsym.datasets.tables import Table
from coffea_jetsym.training import Lasso, fit, select_with_lasso

CANDIDATE_FEATURES = Features([f"tau{n}_b1" for n in range(1, 13)])
INFORMATIVE_FEATURES = {"tau2_b1", "tau5_b1", "tau11_b1"}


@pytest.fixture(scope="module")
def sample():
    """Three informative columns (one of tiny magnitude, one only through its square) among noise of any magnitude."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=(3000, 12))
    label = (values[:, 1] + values[:, 4] + values[:, 10] ** 2 - 1 + generator.normal(0, 0.3, 3000) > 0).astype(int)
    values *= np.array([1e3, 1e-4, 1, 50, 1, 1e-3, 1, 1e6, 1, 1, 5, 1])
    toy_sample = make_toy_sample(jet_count=3000, features=CANDIDATE_FEATURES)
    return replace(toy_sample, label=label, tables={"features": Table(values.astype(np.float32))})


def test_lasso_selects_exactly_the_informative_features(sample):
    selection = select_with_lasso(sample, Lasso(widths=(64, 32)), hardware=CPU)
    assert set(selection.features.fields) == INFORMATIVE_FEATURES
    assert min(selection.gates[name] for name in INFORMATIVE_FEATURES) > 0.1


def test_count_selects_features_that_train_and_score(sample):
    selection = select_with_lasso(sample, Lasso(widths=(64, 32), count=2), Lasso.recipe.but(epochs=10), CPU)
    assert len(selection.features.fields) == 2
    assert set(selection.features.fields) < INFORMATIVE_FEATURES
    model = create_small_architecture("dense")
    tagger = fit(sample, model, model.recipe.but(epochs=2), CPU, features=selection.features)
    assert tagger.inputs.features.fields == selection.features.fields
    assert np.isfinite(tagger(make_toy_jets(5)[0]).wide).tolist() == [True] * 5


def test_excessive_count_or_strength_raises(sample):
    with pytest.raises(JetsymError, match="13 features cannot be selected from 12"):
        select_with_lasso(sample, Lasso(count=13), hardware=CPU)
    with pytest.raises(JetsymError, match="Every gate"):
        select_with_lasso(sample, Lasso(widths=(8,), strength=100), Lasso.recipe.but(epochs=10), CPU)
