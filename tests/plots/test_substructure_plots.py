"""The Lund plane and groomed-jet plots."""

import awkward as ak
import numpy as np
import pytest
from reference import SAMPLE, read_sample_jets

import coffea_jetsym as jetsym

JETS = read_sample_jets(40)


def test_lund_plane_shows_weighted_density_of_each_class():
    labels, weights = np.arange(40) % 2, np.linspace(1, 3, 40)
    figure, lund = jetsym.plots.lund_plane(JETS, labels, weights=weights), jetsym.compute_lund_plane(JETS)
    counts = ak.to_numpy(ak.sum((lund.kt > np.e) & (lund.delta > np.exp(-2)), axis=1))
    for label in (0, 1):
        density = figure.axes[label].collections[0].get_array().filled(0)
        expected = np.average(counts, weights=weights * (labels == label))
        assert density[20:, :12].sum() / 16 == pytest.approx(expected)


@pytest.mark.parametrize(("groomer", "groom"), [("sd", jetsym.apply_soft_drop), ("trim", jetsym.apply_trimming)])
def test_groomed_jet_separates_removed_particles(groomer, groom):
    removed, kept = jetsym.plots.groomed_jet(JETS[1], groomer=groomer).axes[0].collections
    assert len(kept.get_offsets()) == len(groom(JETS[1])) == len(JETS[1]) - len(removed.get_offsets())


@pytest.mark.parametrize("arguments", ["lund --label label", "groomed --index 3 --groomer trim_f0p03"])
def test_command_writes_png(arguments, run_command, tmp_path):
    run_command(f"plot {arguments} {SAMPLE} --radius 0.4 -o {tmp_path}/plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_unknown_groomer_raises():
    with pytest.raises(jetsym.JetsymError, match="no groomer 'prune'"):
        jetsym.plots.groomed_jet(JETS[0], groomer="prune")
