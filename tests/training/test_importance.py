import awkward as ak
import numpy as np
from toy_jets import (
    CPU,
    SMALL_SETTINGS,
    create_quick_recipe,
    create_small_architecture,
    get_toy_tagger,
    make_toy_jets,
    make_toy_sample,
    write_toy_file,
)

import coffea_jetsym as jetsym
from coffea_jetsym import Features
from coffea_jetsym.training import fit, measure_importance


def test_family_that_defines_the_label_ranks_first():
    model = create_small_architecture("dense")
    sample = make_toy_sample(model, 1500, features=Features("jrm2_k1_b1, jrm3_k1_b1, n_particles, tau2_b1"))
    sample.label[:] = sample.tables["features"].load()[0][:, 2] > 12
    families = measure_importance(fit(sample, model, create_quick_recipe(model), CPU), sample)["families"]
    assert next(iter(families)) == "Multiplicities"
    assert abs(families["Multiplicities"]["auc_loss"] - 0.5) < 3 * families["Multiplicities"]["error"] < 0.1
    assert max(abs(families[name]["auc_loss"]) for name in ("JRMs", "N-subjettiness")) < 0.02


def test_particle_columns_are_shuffled_without_changing_the_sample():
    tagger = get_toy_tagger("pfn")
    sample = make_toy_sample(tagger.architecture, seed=1)
    expected = tagger.predict(sample)
    assert next(iter(measure_importance(tagger, sample)["families"])) == "Particle position"
    np.testing.assert_array_equal(tagger.predict(sample), expected)


def test_jet_and_particle_inputs_are_families(working_directory):
    parts, label = make_toy_jets(1000)
    generator = np.random.default_rng(0)
    parts["noise"] = ak.unflatten(generator.normal(size=ak.count(parts.pt)), ak.num(parts))
    write_toy_file("toys.root", 1000, part=parts, flavour=generator.normal(6 * label))
    inputs = {"jet_inputs": ["flavour"], "particle_inputs": ["noise"], **SMALL_SETTINGS["pfn"]}
    tagger = jetsym.train("toys.root", arch="pfn", label="label", radius=0.8, epochs=3, progress=False, **inputs)
    families = jetsym.evaluate(tagger, "toys.root", progress=False)["importance"]["families"]
    assert next(iter(families)) == "Jet input flavour"
    assert abs(families["Particle input noise"]["auc_loss"]) < 0.01
