"""`mass=` defines the mass of threshold maps, reweighting and the report."""

import numpy as np
import pytest
from toy_jets import get_toy_tagger, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.workflows import Source

pytestmark = pytest.mark.usefixtures("working_directory")


def test_mass_is_a_branch_or_else_an_observable():
    stored = np.random.default_rng(0).uniform(50, 200, 100)
    write_toy_file("toys.root", 100, jet_msoftdrop=stored, mean_radius=stored)

    def read_mass(mass):
        return Source.of("toys.root", {"label": "label", "mass": mass}).sample(get_toy_tagger().inputs).mass

    np.testing.assert_allclose(read_mass("2 * msoftdrop"), 2 * stored, rtol=1e-6)
    np.testing.assert_allclose(read_mass("mean_radius"), stored, rtol=1e-6)
    np.testing.assert_allclose(read_mass("sum_pt"), np.sum(make_toy_jets(100)[0].pt, axis=1), rtol=1e-6)
    with pytest.raises(JetsymError, match="no branch 'msd'"):
        read_mass("msd")


def test_mass_is_recorded_and_inherited(run_command):
    generator = np.random.default_rng(0)
    write_toy_file(
        "toys.root", 2000, heavy=generator.uniform(1e3, 2e3, 2000), heavier=generator.uniform(3e3, 4e3, 2000)
    )
    run_command(
        "train toys.root -o model --label label --radius 0.8 --features basic --set widths=8 --epochs 1 --mass heavy"
    )
    tagger = jetsym.Tagger.load("model")
    assert tagger.mass == "heavy"
    assert 1e3 <= min(jetsym.decorrelate(tagger, "toys.root").card.thresholds[0].mass) <= 2e3
    remapped = jetsym.decorrelate(tagger, "toys.root", mass="heavier")
    assert (remapped.mass, min(remapped.card.thresholds[0].mass) >= 3e3) == ("heavier", True)
    inherited, explicit = (jetsym.evaluate(tagger, "toys.root", **options) for options in ({}, {"mass": "heavy"}))
    assert inherited["sculpting"] == explicit["sculpting"]
