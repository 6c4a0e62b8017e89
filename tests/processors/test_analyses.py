"""The analyses in processors/, against values computed from the jets that were written to the input."""

import runpy
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema
from ntuple_files import apply_weights, make_events, make_pfnano_columns, write_pfnano
from run_helpers import (
    FIELD,
    CountingTagger,
    assert_same,
    compute_expected_field,
    open_nanoevents,
    read_output,
    run_features,
)

PROCESSORS_DIRECTORY = Path(__file__).parents[2] / "processors"
EVENT_COUNT = 150
COLUMNS, PARTS = make_pfnano_columns(EVENT_COUNT), apply_weights(make_events(EVENT_COUNT))
JETS = COLUMNS["FatJet"]
WEIGHTS = ak.broadcast_arrays(COLUMNS["genWeight"], JETS.pt)[0]


@pytest.fixture(scope="module")
def nano_path(tmp_path_factory):
    return write_pfnano(tmp_path_factory.mktemp("analyses") / "nano.root", EVENT_COUNT)


@pytest.fixture
def run_script(monkeypatch):
    monkeypatch.setattr(NanoAODSchema, "warn_missing_crossrefs", False)

    def run_as_main(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(PROCESSORS_DIRECTORY / name), run_name="__main__")

    return run_as_main


def compute_expected_histogram(values, selected, upper=0.5):
    values, weights = (ak.to_numpy(ak.flatten(array[selected])) for array in (values, WEIGHTS))
    return np.histogram(values.astype(np.float64), 50, (0, upper), weights=weights)[0]


def test_fat_jet_analysis_fills_the_expected_histograms(run_script, nano_path, tmp_path):
    run_script("fat_jet_analysis.py", nano_path, "-o", tmp_path / "out.root")
    with uproot.open(tmp_path / "out.root") as file:
        np.testing.assert_allclose(
            file[FIELD].values(), compute_expected_histogram(compute_expected_field(PARTS, 0.8), JETS.pt > 300)
        )
    analysis = runpy.run_path(str(PROCESSORS_DIRECTORY / "fat_jet_analysis.py"))["FatJetAnalysis"](CountingTagger(41.3))
    result = analysis.process(open_nanoevents(nano_path, metadata={"dataset": "tt"}))["tt"]
    scores = compute_expected_histogram(ak.num(PARTS, axis=2) / 41.3, JETS.pt > 300, upper=1)
    np.testing.assert_allclose(result["histograms"]["score_many"].values(), scores)
    assert result["sum_weights"] == COLUMNS["genWeight"].sum()


def test_training_skim_writes_labels_weights_and_particles(run_script, nano_path, tmp_path):
    run_script("training_skim.py", nano_path, "-o", tmp_path / "skim")
    (path,) = (tmp_path / "skim").iterdir()
    skim, selected = read_output(path), JETS.pt > 200
    labels = np.array([1, 3, 0])[ak.flatten(ak.local_index(JETS)[selected])]  # a W, a top, and nothing
    assert skim.label.tolist() == labels.tolist()
    assert skim.weight.tolist() == ak.flatten(WEIGHTS[selected]).tolist()
    run_features(tmp_path / "skim", tmp_path / "out", radius=0.8)
    friend = read_output(tmp_path / "out" / f"{path.stem}.features.root")
    assert_same(friend[f"jet_{FIELD}"], ak.flatten(compute_expected_field(PARTS, 0.8)[selected]))


def test_systematics_fills_a_distinct_histogram_for_each_variation(run_script, nano_path, tmp_path):
    run_script("systematics.py", nano_path, "-o", tmp_path / "out.root")
    nominal = compute_expected_field(PARTS, 0.8)
    scaled = ak.with_field(PARTS, ak.where(PARTS.charge == 0, PARTS.pt * 1.05, PARTS.pt), "pt")
    with uproot.open(tmp_path / "out.root") as file:
        histograms = {name: array.values() for name, array in file[FIELD].items(cycle=False)}
    for name, scale in (("nominal", 1), ("jes_up", 1.03), ("jes_down", 0.97)):
        np.testing.assert_allclose(histograms[name], compute_expected_histogram(nominal, JETS.pt * scale > 300))
    np.testing.assert_allclose(
        histograms["neutral_up"], compute_expected_histogram(compute_expected_field(scaled, 0.8), JETS.pt > 300)
    )
    assert len({values.tobytes() for values in histograms.values()}) == 6


def test_drop_tracks_drops_the_requested_fraction_independently_of_chunking():
    drop_tracks = runpy.run_path(str(PROCESSORS_DIRECTORY / "systematics.py"))["drop_tracks"]
    kept = drop_tracks(PARTS, COLUMNS["event"], 0.2)
    assert ak.sum(kept.charge == 0) == ak.sum(PARTS.charge == 0)
    assert ak.sum(kept.charge != 0) / ak.sum(PARTS.charge != 0) == pytest.approx(0.8, abs=0.025)
    assert drop_tracks(PARTS[60:], COLUMNS["event"][60:], 0.2).tolist() == kept[60:].tolist()
