from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, chi2, norm, rankdata
from sklearn.metrics import roc_auc_score, roc_curve

from coffea_jetsym.evaluation.dependence import measure_efficiency_by_pt, measure_mass_dependence
from coffea_jetsym.evaluation.discriminants import compare_discriminants
from coffea_jetsym.training import Sample


def make_jets(jet_count, seed=0, separation=1.0):
    """Return a unit normal score that is `separation` higher for signal, the signal mask and the sample."""
    generator, label = np.random.default_rng(seed), np.arange(jet_count) % 2
    pt, mass = generator.uniform(400, 900, jet_count), generator.gamma(3, 25, jet_count)
    sample = Sample(None, ("b", "s"), {}, label, np.ones(jet_count), np.arange(jet_count), pt, mass)
    return generator.normal(separation * label), label == 1, sample


def test_weighted_metrics_match_scikit_learn():
    score, is_signal, jets = make_jets(2000)
    jets = jets.with_weights(np.random.default_rng(1).uniform(0.1, 3, 2000))
    result = compare_discriminants({"a": score}, is_signal, jets)["taggers"]["a"]
    background, signal, _ = roc_curve(is_signal, score, sample_weight=jets.weight, drop_intermediate=False)
    assert result["auc"] == pytest.approx(roc_auc_score(is_signal, score, sample_weight=jets.weight))
    assert result["rejection_50"] == pytest.approx(1 / background[(signal >= 0.5).argmax()])
    assert result["limits"] == {}
    assert result["roc"]["lower"][50] < 1 / result["rejection_50"] < result["roc"]["upper"][50]


def test_paired_auc_error_matches_delong_and_counts_events_not_jets():
    first, is_signal, jets = make_jets(1500)
    scores = {"a": first, "b": first + 0.3 * make_jets(1500, seed=1)[0]}
    variance = 0
    for mask in (is_signal, ~is_signal):
        placements = [(rankdata(score)[mask] - rankdata(score[mask])) / (~mask).sum() for score in scores.values()]
        variance += np.var(placements[1] - placements[0]) / mask.sum()
    for rows in (np.arange(1500), np.arange(1500).repeat(4)):
        result = compare_discriminants({name: scores[name][rows] for name in scores}, is_signal[rows], jets[rows])
        (pair,) = result["differences"]
        assert pair["auc"] == pytest.approx(roc_auc_score(is_signal, scores["b"]) - roc_auc_score(is_signal, first))
        assert pair["errors"]["auc"] == pytest.approx(np.sqrt(variance), rel=0.12)
        assert pair["errors"]["auc"] < result["taggers"]["a"]["errors"]["auc"] / 2


def test_rejection_error_matches_the_asymptotic_formula():
    score, is_signal, jets = make_jets(10_000)
    result = compare_discriminants({"a": score}, is_signal, jets)["taggers"]["a"]
    efficiency, roc_slope = norm.sf(1), norm.pdf(1) / norm.pdf(0)
    efficiency_error = np.sqrt((efficiency * (1 - efficiency) + roc_slope**2 / 4) / 5000)
    assert result["errors"]["rejection_50"] == pytest.approx(efficiency_error / efficiency**2, rel=0.25)


@pytest.mark.parametrize("passing_count", [0, 3])
def test_rejection_of_few_jets_is_a_poisson_limit(passing_count):
    score, is_signal, jets = make_jets(1000, separation=20)
    score[: 2 * passing_count : 2] = np.inf
    result = compare_discriminants({"a": score, "b": make_jets(1000)[0]}, is_signal, jets)
    expected = 500 / (chi2.ppf(0.95, 2 * passing_count + 2) / 2)
    assert result["taggers"]["a"]["limits"]["rejection_50"] == pytest.approx(expected)
    assert result["differences"][0]["rejection_50"] is None


def test_rejection_that_one_heavy_jet_dominates_is_a_limit():
    score, is_signal, jets = make_jets(2000)
    score[0], jets.weight[0] = 10, 200
    result = compare_discriminants({"a": score}, is_signal, jets)["taggers"]["a"]
    assert 1 <= result["limits"]["rejection_50"] < result["rejection_50"]


def test_one_event_has_no_errors():
    score, is_signal, jets = make_jets(100)
    result = compare_discriminants({"a": score}, is_signal, replace(jets, event=0 * jets.event))
    assert np.isnan(result["taggers"]["a"]["errors"]["auc"])


def test_efficiency_by_pt_has_wilson_intervals():
    score, is_signal, jets = make_jets(2000)
    passes = score > jets.pt / 500
    result = measure_efficiency_by_pt(passes, is_signal, jets)
    mask = is_signal & (jets.pt < result["edges"][1])
    interval = binomtest(passes[mask].sum(), mask.sum()).proportion_ci(1 - 2 * norm.sf(1), "wilson")
    values = [result["signal"][name][0] for name in ("efficiency", "lower", "upper")]
    assert values == pytest.approx([passes[mask].mean(), *interval])


def test_divergence_floor_is_the_mean_for_random_cuts():
    jets, generator = make_jets(1000)[2], np.random.default_rng(1)
    results = [measure_mass_dependence(generator.random(1000) < 0.2, jets) for _ in range(100)]
    divergence, floor = (np.mean([result[name] for result in results]) for name in ("divergence", "floor"))
    assert divergence == pytest.approx(floor, rel=0.15)
    assert measure_mass_dependence(jets.mass > np.median(jets.mass), jets)["divergence"] == pytest.approx(1)
