"""PDG id conventions, charge units and the radius of the jets that a tagger scores."""

from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pytest
import uproot
from toy_jets import CPU, create_quick_recipe, create_small_architecture, get_toy_tagger, make_toy_jets, make_toy_sample

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.training import Inputs, Sample, export, fit

PATH = Path(__file__).parents[2] / "examples" / "data" / "quark_gluon_test.root"
COLUMNS = uproot.open(PATH)["jets"].arrays(entry_stop=600)
PARTS = ak.zip({name: COLUMNS[f"part_{name}"] for name in ("pt", "eta", "phi", "charge", "pdgId")})
IS_HADRON, IS_NEUTRAL = abs(PARTS.pdgId) > 100, PARTS.charge == 0
PARTICLE_FLOW_IDS = ak.where(
    IS_HADRON, ak.where(IS_NEUTRAL, 130, 211 * ak.values_astype(PARTS.charge, int)), PARTS.pdgId
)
CONVENTIONS = {
    "particle flow": PARTICLE_FLOW_IDS,
    "unsigned": abs(PARTICLE_FLOW_IDS),
    "Delphes": ak.where(IS_HADRON & IS_NEUTRAL, 0, PARTS.pdgId),
    "CMS forward": ak.where(IS_NEUTRAL, ak.where(IS_HADRON, 1, 2), PARTICLE_FLOW_IDS),
}
TYPE_CODES = ak.where(IS_HADRON, 1 * IS_NEUTRAL, ak.where(IS_NEUTRAL, 2, 3))


def replace_fields(parts=PARTS, **fields):
    return ak.zip({name: parts[name] for name in parts.fields} | fields)


def scale_jets(factor, parameters=None):
    """Return jets with the geometry of those of radius `0.4 * factor`."""
    delta_phi = (PARTS.phi - PARTS.phi[:, 0] + np.pi) % (2 * np.pi) - np.pi
    fields = {"eta": (PARTS.eta - PARTS.eta[:, 0]) * factor, "phi": delta_phi * factor}
    return ak.zip({name: PARTS[name] for name in PARTS.fields} | fields, parameters=parameters)


def create_sample(model, parts=PARTS):
    inputs = Inputs.of(model.needs, parts.fields, radius=0.4, features=jetsym.Features("basic"))
    return Sample.of(parts, inputs, ak.to_numpy(COLUMNS.label), ["gluon", "quark"])


@cache
def train_tagger(name="pfn", **settings):
    model = create_small_architecture(name, **settings)
    return fit(create_sample(model), model, create_quick_recipe(model, epochs=1), CPU)


@pytest.mark.parametrize(("name", "settings"), [("pfn", {}), ("pfn", {"charge": False}), ("fusion", {})])
def test_default_scores_are_independent_of_id_convention(name, settings):
    tagger = train_tagger(name, **settings)
    for convention, ids in CONVENTIONS.items():
        np.testing.assert_array_equal(tagger(replace_fields(pdgId=ids)).quark, tagger(PARTS).quark, convention)
    swapped = ak.where(IS_NEUTRAL, ak.where(IS_HADRON, 22, 130), PARTS.pdgId)
    assert ak.max(abs(tagger(replace_fields(pdgId=swapped)).quark - tagger(PARTS).quark)) > 0.01


def test_exported_model_reduces_ids(tmp_path):
    tagger, parts = train_tagger(charge=False), replace_fields(pdgId=CONVENTIONS["Delphes"])
    export(tagger, tmp_path / "tagger.onnx")
    particles = tagger.inputs.compute_tables(tagger.inputs.centre_particles(parts[:1]))[0]["particles"].load()[0]
    assert 0 in particles[:, -1]
    (scores,) = onnxruntime.InferenceSession(tmp_path / "tagger.onnx").run(None, {"particles": particles[None]})
    assert scores[0, 1] == pytest.approx(tagger(PARTS[0]).quark, abs=1e-5)


@pytest.mark.parametrize("convention", ["particle flow", "Delphes"])
def test_generator_id_tagger_raises_for_detector_ids(convention, tmp_path):
    train_tagger(pdg_ids="generator").save(tmp_path)
    tagger, parts = jetsym.Tagger.load(tmp_path), replace_fields(pdgId=CONVENTIONS[convention])
    with pytest.raises(JetsymError, match="pdg_ids=generator"):
        tagger(parts)
    with pytest.raises(JetsymError, match="pdg_ids=generator"):
        tagger.predict(create_sample(tagger.architecture, parts))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pdgId": TYPE_CODES}, "type codes"),
        ({"pdgId": TYPE_CODES + 1}, "type codes"),
        ({"pdgId": TYPE_CODES, "charge": 0 * PARTS.charge}, "type codes"),
        ({"charge": 3 * PARTS.charge}, "thirds"),
        ({"charge": PARTS.charge / 3}, "units of e"),
    ],
)
def test_invalid_particle_values_raise_in_training_and_scoring(fields, message):
    parts = replace_fields(**fields)
    with pytest.raises(JetsymError, match=message):
        create_sample(create_small_architecture("pfn"), parts)
    with pytest.raises(JetsymError, match=message):
        train_tagger()(parts[0])


@pytest.mark.parametrize(
    ("ids", "charges"),
    [([0, 0, 0], [0, 0, 0]), ([1, 2, 1], [0, 0, 0]), ([11, -13, 12], [-1, 1, 0]), ([1000020040, 22, 22], [2, 0, 0])],
)
def test_unusual_valid_jet_is_scored(ids, charges):
    assert 0 < train_tagger()(replace_fields(PARTS[0, :3], pdgId=ids, charge=charges)).quark < 1


def test_valid_jets_are_accepted_in_any_chunk_size():
    inputs = train_tagger(pdg_ids="generator").inputs
    jets = inputs.centre_particles(jetsym.constituents(uproot.open(PATH)["jets"].arrays()))
    for size in (1, 7, 60):
        for start in range(0, len(jets), size):
            inputs.validate_jets(jets[start : start + size], has_radius_parameter=False)
    assert jets.is_valid.sum() == 2000


@pytest.mark.parametrize(("factor", "message"), [(3, "wider"), (2, "wider"), (0.5, "narrower")])
def test_jets_of_another_radius_without_radius_parameter_raise(factor, message):
    tagger = train_tagger("dense")
    with pytest.raises(JetsymError, match=message):
        tagger(scale_jets(factor))
    with pytest.raises(JetsymError, match=message):
        tagger.inputs.centre_particles(scale_jets(factor))


def test_radius_parameter_permits_narrow_jets_but_not_wide_ones():
    tagger = train_tagger("dense")
    assert ak.all(tagger(scale_jets(0.5, {"radius": 0.4})).quark > 0)
    with pytest.raises(JetsymError, match="wider"):
        tagger(scale_jets(2, {"radius": 0.4}))
    with pytest.raises(JetsymError, match="wider"):
        tagger.predict(create_sample(tagger.architecture, scale_jets(2)))


def test_tagger_scores_its_training_jets_even_if_they_exceed_its_radius():
    model, parts = create_small_architecture("dense"), scale_jets(2)
    assert ak.all(fit(create_sample(model, parts), model, create_quick_recipe(model, epochs=1), CPU)(parts).quark > 0)


def test_charged_only_tagger_reads_charge():
    model = create_small_architecture("pfn", charge=False, particle_type=False)
    sample = make_toy_sample(model, features=jetsym.Features("jrm", charged_only=True))
    assert sample.inputs.particle_fields == ("charge",)


def test_tagger_without_id_inputs_ignores_type_codes():
    tagger, (parts, _) = get_toy_tagger(), make_toy_jets(5)
    assert tagger(replace_fields(parts, pdgId=abs(parts.pdgId) % 5)).tolist() == tagger(parts).tolist()


def test_jets_without_ids_are_scored_only_if_the_training_had_some():
    parts, model = replace_fields(pdgId=0 * PARTS.pdgId, charge=0 * PARTS.charge), create_small_architecture("pfn")
    with pytest.raises(JetsymError, match="have pdgId 0"):
        train_tagger()(parts)
    tagger = fit(create_sample(model, parts), model, create_quick_recipe(model, epochs=1), CPU)
    assert ak.all(np.isfinite(tagger(parts).quark))
