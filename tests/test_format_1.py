"""Files that release 0.1.0 stored must open with the same values. Never regenerate anything in format_1/."""

import json
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import torch
import uproot

import coffea_jetsym as jetsym
from coffea_jetsym.studies.results import read_results
from coffea_jetsym.training import Encoder, Sample
from coffea_jetsym.training.batches import iterate_batches
from coffea_jetsym.training.fitting import create_calibrated_network

FIXTURES = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
PARTICLES = ak.Array(EXPECTED["particles"])
FRIEND_FEATURES = "jrm2_k1_b1,tau2_b1,n_particles,images"


def load_tagger(name):
    return jetsym.Tagger.load(FIXTURES / "taggers" / name, device="cpu")


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_tagger_keeps_its_scores_and_fingerprint(name):
    tagger = load_tagger(name)
    np.testing.assert_allclose(tagger(PARTICLES).quark, EXPECTED["scores"][name], atol=2e-4)
    assert tagger.fingerprint == EXPECTED["fingerprints"][name]
    assert len(tagger.history) == 2


@pytest.mark.parametrize("name", ["dense", "pfn", "transformer"])
def test_toy_tagger_keeps_its_scores(name):
    expected = json.loads((FIXTURES / "toy_taggers" / "reference.json").read_text())
    scores = jetsym.Tagger.load(FIXTURES / "toy_taggers" / name, device="cpu")(ak.Array(expected["particles"]))
    np.testing.assert_allclose(scores.wide, expected[name], atol=2e-4)


@pytest.mark.parametrize("name", ["dense", "pfn"])
def test_tagger_keeps_its_scores_after_saving_again(name, tmp_path):
    load_tagger(name).save(tmp_path)
    scores = jetsym.Tagger.load(tmp_path, device="cpu")(PARTICLES)
    np.testing.assert_allclose(scores.quark, EXPECTED["scores"][name], atol=2e-4)


def test_tagger_keeps_its_threshold_map():
    tagger, jets = load_tagger("dense"), jetsym.Features("sum_mass,sum_pt")(PARTICLES)
    passes = tagger.passes(tagger(PARTICLES), mass=jets.sum_mass, pt=jets.sum_pt, efficiency=0.5)
    assert passes.tolist() == EXPECTED["passes"]


def test_encoder_keeps_its_output():
    encoder = Encoder.load(FIXTURES / "encoder")
    sample = Sample.of(PARTICLES, encoder.inputs, np.arange(len(PARTICLES)) % 2, ["a", "b"])
    network = create_calibrated_network(encoder.architecture, sample, 0, encoder).eval()
    with torch.no_grad():
        encoded = network.encode(next(iterate_batches(sample.tables, len(sample), torch.device("cpu"))))
    np.testing.assert_allclose(encoded, EXPECTED["encoded"], atol=2e-4)
    assert encoder.fingerprint == EXPECTED["encoder_fingerprint"]


def test_training_starts_from_encoder(tmp_path):
    jets = Path(__file__).parent.parent / "examples" / "data" / "quark_gluon_test.root"
    options = {"label": "label", "radius": 0.4, "epochs": 1, "cache": tmp_path, "progress": False}
    tagger = jetsym.train(jets, start=FIXTURES / "encoder", **options)
    assert tagger.card.training.start == EXPECTED["encoder_fingerprint"]


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_friend_file_keeps_its_images_and_record(format, run_command):
    path = FIXTURES / "friends" / format / f"nano.features.{format}"
    assert jetsym.read_images(path).tolist() == EXPECTED["images"]
    assert EXPECTED["fingerprints"]["dense"] in run_command(f"inspect {path}")


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_run_into_stored_output_directory_gives_the_stored_values_and_totals(format, tmp_path):
    output_directory = shutil.copytree(FIXTURES / "friends" / format, tmp_path / "out")
    stored_report = json.loads((output_directory / "features.report.json").read_text())
    options = {"tagger": load_tagger("dense"), "name": "features", "jets": "Jet", "format": format, "progress": False}
    report = jetsym.run(
        {"ttbar": [FIXTURES / "friends/nano.root"]}, FRIEND_FEATURES, output=output_directory, **options
    )

    stored_totals = stored_report["datasets"]["ttbar"]
    assert {key: report["datasets"]["ttbar"][key] for key in stored_totals} == stored_totals
    path = output_directory / report["files"][0]["output"]
    columns = uproot.open(path)["Events"].arrays() if format == "root" else ak.from_parquet(path)
    for name, values in EXPECTED["friend"].items():
        np.testing.assert_allclose(ak.ravel(columns[name]), ak.ravel(values), rtol=2e-4, atol=1e-5, err_msg=name)


def test_study_rows_keep_every_field():
    stored = [json.loads(line) for line in (FIXTURES / "rows.jsonl").read_text().splitlines()]
    for row, fields in zip(read_results(FIXTURES / "rows.jsonl"), stored, strict=True):
        assert row.model_dump(mode="json", include=set(fields)) == fields
