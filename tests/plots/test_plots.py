import awkward as ak
import numpy as np
import pytest
import reference
from matplotlib.image import imread
from reference import SAMPLE, read_sample_jets
from toy_jets import write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym.cli.main import main
from coffea_jetsym.datasets.source import Source
from coffea_jetsym.ntuples import InputFileError
from coffea_jetsym.workflows import plotting

JETS = read_sample_jets(40)
LABELS = np.array(["$gluon^$", "_quark"] * 20)


def test_drawn_assignments_sum_to_the_jrm():
    axes = jetsym.plots.reference_jets(JETS[3], radius=0.4, n=3).axes[0]
    lines = np.array(axes.collections[0].get_segments())
    z = np.sort(reference.centre_jet(JETS[3])[0])[::-1]
    cost = z @ np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1) / 0.4
    assert cost == pytest.approx(reference.compute_jrm(JETS[3], 0.4, 3, 1, 1), rel=1e-4)
    assert f"{cost:.3g}" in axes.get_title()


def test_average_images_are_weighted_class_means(tmp_path):
    weights = np.linspace(1, 3, 40)
    figure = jetsym.plots.average_images(JETS, LABELS, weights=weights, radius=0.4, pixels=10)
    expected = np.average([reference.compute_image(jet, 10, 0.8) for jet in JETS[1::2]], axis=0, weights=weights[1::2])
    drawn = [axes.images[0].get_array().filled(0).T for axes in figure.axes[3:6]]
    np.testing.assert_allclose(drawn, expected, rtol=1e-5)
    figure.savefig(tmp_path / "names that are not mathematics.png")


def test_distributions_are_normalised_by_class_and_skip_nan():
    values = ak.unflatten(ak.Array({"count": [1, 2, 2, np.nan, 3]}), [2, 0, 3])
    figure = jetsym.plots.distributions(values, ["_a", "_a", "b", "b", "b"], weights=[1, 3, 1, 1, 1])
    assert [patch.get_data().values.tolist() for patch in figure.axes[0].patches] == [[0.25, 0.75, 0], [0, 0.5, 0.5]]
    assert [text.get_text().strip() for text in figure.legends[0].get_texts()] == ["_a", "b"]


def test_single_jet_plots_raise_for_several_jets():
    with pytest.raises(ValueError, match="one jet, and these are 40"):
        jetsym.plots.image(JETS, radius=0.4)


def test_average_images_are_independent_of_chunk_size():
    def drawn(chunk_size):
        options = {"label": "label", "radius": 0.4, "cut": "npart < 20", "chunk_size": chunk_size}
        return plotting.plot_average_images(Source.of(SAMPLE, options)).axes[0].images[0].get_array().filled(0)

    np.testing.assert_allclose(drawn(700), drawn(None), rtol=1e-6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda source: plotting.read_selected_jets(source, [0])[0].pt.tolist(),
        lambda source: plotting.plot_average_images(source).axes[0].images[0].get_array().filled(0).tolist(),
        lambda source: plotting.plot_distributions(source, jetsym.Features("sum_pt")).axes[0].get_xlim(),
    ],
)
def test_partly_read_file_is_not_drawn(draw, tmp_path, monkeypatch, capsys):
    files = [write_toy_file(tmp_path / f"{name}.root", 20, seed) for seed, name in enumerate(["bad", "good"])]
    summarise = plotting._summarise_chunk

    def fail_in_second_chunk(*arguments):
        if arguments[-1].url.endswith("bad.root") and arguments[-1].start:
            raise InputFileError("A basket is damaged.")
        return summarise(*arguments)

    monkeypatch.setattr(plotting, "_summarise_chunk", fail_in_second_chunk)
    options = {"label": "label", "radius": 0.8, "chunk_size": 10, "skip_bad_files": True, "progress": False}
    assert draw(Source.of(files, dict(options))) == draw(Source.of(files[1], dict(options)))
    assert "bad.root: A basket is damaged" in capsys.readouterr().err
    with pytest.raises(jetsym.JetsymError, match="No input could be used"):
        draw(Source.of(files[0], options))


def test_rename_is_checked_against_all_chunks(tmp_path):
    path = write_toy_file(tmp_path / "toys.root", 20, label=np.arange(20) // 10 - 1)
    options = {"label": "label", "radius": 0.8, "chunk_size": 5, "progress": False}
    assert plotting.read_selected_jets(Source.of(path, options | {"rename": {"m1": "a", 0: "b"}}), [0])[1] == ["a"]
    with pytest.raises(jetsym.JetsymError, match="--rename 1=b matches nothing"):
        plotting.read_selected_jets(Source.of(path, options | {"rename": {1: "b"}}), [0])


def run_plot_command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["plot", *map(str, arguments), "--radius", "0.4", "-q"])
    return ended.value.code


@pytest.mark.parametrize("kind", ["jet", "image", "averages", "distributions"])
def test_plot_command_writes_each_kind(kind, tmp_path):
    options = {"averages": [], "distributions": ["--features", "tau1_b1"]}.get(kind, ["--index", 5])
    assert run_plot_command(kind, SAMPLE, "-o", tmp_path / "a.png", "--label", "label", *options) == 0
    assert imread(tmp_path / "a.png").std() > 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jets", SAMPLE], "Available: jet, image"),
        (["jet", SAMPLE, "--index", 10**6], "no jet 1000000"),
        (["averages", SAMPLE, "--cut", "npart < 0"], "no usable jets"),
        (["distributions", SAMPLE, "--features", "images"], "one number per jet"),
        (["distributions", SAMPLE, "--cut", "npart < 0"], "no jets"),
        (["attention", SAMPLE], "--model"),
    ],
)
def test_invalid_plot_command_prints_an_error(arguments, message, tmp_path, capsys):
    assert run_plot_command(*arguments, "-o", tmp_path / "a.png") == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
