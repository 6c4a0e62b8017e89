from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import entropy, norm
from sklearn import metrics as sklearn

from coffea_jetsym import JetsymError
from coffea_jetsym.evaluation.curves import Roc
from coffea_jetsym.evaluation.metrics import (
    compute_background_rocs,
    compute_confusion_matrix,
    find_working_points,
    measure_sculpting,
)
from coffea_jetsym.evaluation.thresholds import compute_log_ratio, fit_thresholds, get_min_background_count
from coffea_jetsym.evaluation.uncertainties import estimate_standard_errors, evaluate_test_sets
from coffea_jetsym.training import Sample, performance


def make_gaussian_scores(jet_count, seed=0, mass_slope=0.0):
    """Return probabilities and a sample with unit normal scores 1.5 apart, for which the metrics are analytic.

    A non-zero `mass_slope` correlates the scores with mass and pT.
    """
    generator = np.random.default_rng(seed)
    label, mass, pt = (
        generator.integers(2, size=jet_count),
        20 + generator.gamma(3, 25, jet_count),
        generator.uniform(400, 900, jet_count),
    )
    score = generator.normal(1.5 * label, 1) + mass_slope * (np.exp(-(((mass - 90) / 40) ** 2)) + pt / 1000)
    sample = Sample(None, ("b", "s"), {}, label, np.ones(jet_count), np.arange(jet_count), pt, mass)
    return np.stack([expit(-score), expit(score)], axis=1), sample


def test_metrics_match_scikit_learn_with_weights_and_ties():
    generator = np.random.default_rng(0)
    label, weight = generator.integers(3, size=2000), generator.uniform(0.1, 3, 2000)
    probabilities = softmax(np.eye(3)[label] + generator.normal(size=(2000, 3)).round(), axis=1)
    sample = Sample(None, ("a", "b", "c"), {}, label, weight, np.arange(2000), weight, weight)
    result, predicted, options = (
        performance(probabilities, sample, "a"),
        probabilities.argmax(1),
        {"sample_weight": weight},
    )
    assert result["auc"] == pytest.approx(sklearn.roc_auc_score(label, probabilities, multi_class="ovr", **options))
    assert result["accuracy"] == pytest.approx(sklearn.accuracy_score(label, predicted, **options))
    assert result["balanced_accuracy"] == pytest.approx(sklearn.balanced_accuracy_score(label, predicted, **options))
    assert result["loss"] == pytest.approx(sklearn.log_loss(label, probabilities, **options))
    expected = sklearn.confusion_matrix(label, predicted, normalize="true", **options)
    np.testing.assert_allclose(compute_confusion_matrix(probabilities, sample), expected)
    assert [metrics["accuracy"] for metrics in result["per_class"].values()] == pytest.approx(np.diag(expected))


def test_opposite_weights_at_equal_score_cancel():
    score, signal = np.array([0.9, 0.2, 0.6, 0.1, 0.95, 0.95]), np.array([1, 1, 0, 0, 0, 0], bool)
    assert Roc.from_scores(score, signal, np.array([1, 1, 1, 1, 5, -5])).auc == pytest.approx(0.75)


def test_rejection_and_working_points_match_the_formula():
    probabilities, sample = make_gaussian_scores(100_000)
    for label in (0, 1):  # evenly spaced quantiles, so that there is no sampling noise
        mask = sample.label == label
        score = 1.5 * label + norm.ppf((np.arange(mask.sum()) + 0.5) / mask.sum())
        probabilities[mask] = np.stack([expit(-score), expit(score)], axis=1)
    result = performance(probabilities, sample, "b")["per_class"]["s"]
    for percent in (30, 50):
        assert result[f"rejection_{percent}"] == pytest.approx(1 / norm.sf(1.5 + norm.isf(percent / 100)), rel=0.002)
    points = find_working_points(dict(compute_background_rocs(probabilities, sample, "b"))["s"])
    assert len(points) == 7
    for point in points:
        passes = probabilities[:, 1] >= point["threshold"]
        assert passes[sample.label == 1].mean() == pytest.approx(point["signal_efficiency"], abs=3e-5)
        assert passes[sample.label == 0].mean() == pytest.approx(point["background_efficiency"], abs=3e-5)


@pytest.mark.parametrize("jet_count", [3000, 120_000])
def test_accuracy_error_is_binomial(jet_count):
    probabilities, sample = make_gaussian_scores(jet_count)
    expected = np.sqrt(norm.cdf(0.75) * norm.sf(0.75) / jet_count)
    assert estimate_standard_errors(probabilities, sample, "b")["accuracy"] == pytest.approx(expected, rel=0.3)


def test_copies_of_a_jet_in_one_event_do_not_shrink_the_error():
    probabilities, sample = make_gaussian_scores(1000)
    copies = np.repeat(np.arange(1000), 4)
    error = estimate_standard_errors(probabilities, sample, "b")["auc"]
    assert estimate_standard_errors(probabilities[copies], sample[copies], "b")["auc"] == pytest.approx(error)


def test_test_sets_are_disjoint_if_the_sample_is_large_enough():
    probabilities, sample = make_gaussian_scores(5000)
    disjoint, bootstrap = (
        evaluate_test_sets(probabilities, sample, "b", jet_count=jet_count) for jet_count in (500, 2000)
    )
    assert (disjoint["method"], bootstrap["method"]) == ("disjoint", "bootstrap")
    assert disjoint["mean"]["accuracy"] == pytest.approx(performance(probabilities, sample, "b")["accuracy"])
    assert 0 < bootstrap["std"]["auc"] < disjoint["std"]["auc"]


def test_threshold_map_has_constant_efficiency_on_held_out_jets():
    maps = fit_thresholds(*make_gaussian_scores(60_000, mass_slope=2), "b", (0.1, 1e-4))
    assert [threshold_map.efficiency for threshold_map in maps] == [0.1]  # too few jets for efficiency 1e-4
    probabilities, sample = make_gaussian_scores(200_000, seed=1, mass_slope=2)
    passes = compute_log_ratio(*probabilities.T[::-1]) > maps[0](sample.mass, sample.pt)
    for values in (sample.mass, sample.pt):
        for quantile_bin in np.array_split(np.argsort(values), 8):
            assert passes[quantile_bin][sample.label[quantile_bin] == 0].mean() == pytest.approx(0.1, abs=0.015)

    result = measure_sculpting(probabilities, sample, "b", "s", maps)
    plain, mapped = (result["cuts"][0][kind] for kind in ("plain", "mapped"))
    failing = np.subtract(result["spectrum"], plain["spectrum"])
    spectra = np.array([spectrum / np.sum(spectrum) for spectrum in (plain["spectrum"], failing)])
    expected = entropy(spectra.mean(axis=0), base=2) - entropy(spectra, base=2, axis=1).mean()
    assert plain["divergence"] == pytest.approx(expected)
    assert mapped["divergence"] < 0.005 < 0.1 < plain["divergence"]


def test_threshold_map_uses_weights():
    probabilities, sample = make_gaussian_scores(40_000)
    sample = replace(sample, weight=np.where(probabilities[:, 1] > 0.5, 4.0, 1.0))
    maps = fit_thresholds(probabilities, sample, "b", (0.1,))
    cut = measure_sculpting(probabilities, sample, "b", "s", maps)["cuts"][0]
    assert cut["mapped"]["background_efficiency"] == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(("mass_slope", "max_ratio"), [(0, 1.25), (0.3, 1.1), (2, 0.5)])
@pytest.mark.parametrize("weight_spread", [0, 0.7])
def test_map_from_few_jets_does_not_sculpt_more_than_a_plain_cut(mass_slope, max_ratio, weight_spread):
    held_out, divergences = make_gaussian_scores(10_000, seed=100, mass_slope=mass_slope), []
    for seed in range(12):
        probabilities, sample = make_gaussian_scores(600, seed, mass_slope)
        sample = replace(sample, weight=np.random.default_rng(seed).lognormal(0, weight_spread, 600))
        cut = measure_sculpting(*held_out, "b", "s", fit_thresholds(probabilities, sample, "b", (0.3,)))["cuts"][0]
        divergences.append([cut[kind]["divergence"] for kind in ("plain", "mapped")])
    plain, mapped = np.mean(divergences, axis=0)
    assert mapped < max_ratio * plain


@pytest.mark.parametrize(("efficiency", "expected"), [(0.3, 134), (0.9, 400), (1e-4, 400_000)])
def test_min_background_count_is_the_exact_limit(efficiency, expected):
    assert get_min_background_count(efficiency) == expected
    probabilities, sample = make_gaussian_scores(expected)
    sample = replace(sample, label=0 * sample.label)
    assert len(fit_thresholds(probabilities, sample, "b", (efficiency,))) == 1
    assert not fit_thresholds(probabilities[1:], sample[1:], "b", (efficiency,))


def test_single_event_has_nan_uncertainty():
    probabilities, sample = make_gaussian_scores(100)
    assert np.isnan(estimate_standard_errors(probabilities, replace(sample, event=0 * sample.event), "b")["auc"])


@pytest.mark.parametrize(
    "arguments", [{"set_count": 10**9}, {"set_count": 0}, {"set_count": 2.5}, {"jet_count": 10**30}]
)
def test_out_of_range_test_set_arguments_raise(arguments):
    with pytest.raises(JetsymError, match="integer from 1 to"):
        evaluate_test_sets(*make_gaussian_scores(100), "b", **arguments)


def test_performance_raises_for_unknown_background_or_wrong_shape():
    probabilities, sample = make_gaussian_scores(100)
    with pytest.raises(JetsymError, match="no class 'qcd' in the sample"):
        performance(probabilities, sample, "qcd")
    for invalid in (probabilities[:50], probabilities[:, 1], probabilities[:, [0, 1, 1]]):
        with pytest.raises(JetsymError, match=r"not \(100, 2\)"):
            performance(invalid, sample, "b")
