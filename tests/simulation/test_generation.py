import json

import awkward as ak
import numpy as np
import pytest
import uproot

from coffea_jetsym import JetsymError
from coffea_jetsym._utils.files import lock_output
from coffea_jetsym.cli.main import main

pytest.importorskip("pythia8mc")
from coffea_jetsym.simulation import generate, generation, multiprong, quark_gluon


def run_command(arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)


def read_jets(path):
    return uproot.open(path)["jets"].arrays()


def compute_pt_and_mass(jets):
    pt, eta, phi = (ak.values_astype(jets[f"part_{name}"], float) for name in ("pt", "eta", "phi"))
    px, py, pz, energy = (
        ak.sum(pt * factor, axis=1) for factor in (np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta))
    )
    return np.hypot(px, py).to_numpy(), np.sqrt(energy**2 - px**2 - py**2 - pz**2).to_numpy()


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulation") / "quark_gluon.root"
    run_command(["generate", "quark-gluon", "-n", "161", "--seed", "3", "-o", str(path)])
    return path


def test_quark_gluon_jets_match_the_published_selection(sample):
    jets = read_jets(sample)
    assert np.bincount(jets.label).tolist() == [81, 80]
    assert 30 < np.count_nonzero(np.diff(jets.label.to_numpy())) < 130  # shuffled
    pt, _ = compute_pt_and_mass(jets)
    assert 499.5 < pt.min() < pt.max() < 550.5
    # The published sample's means are 53 and 33. With 80 jets, the standard error is about 1.7.
    assert ak.mean(jets.npart[jets.label == 0]) == pytest.approx(53, abs=5)
    assert ak.mean(jets.npart[jets.label == 1]) == pytest.approx(33, abs=5)
    charges = set(zip(ak.flatten(jets.part_pdgId).tolist(), ak.flatten(jets.part_charge).tolist(), strict=True))
    assert {(211, 1), (-211, -1), (22, 0), (130, 0), (-2212, -1)} <= charges
    assert not {abs(pdg_id) for pdg_id, _ in charges} & {12, 14, 16}


def test_existing_sample_is_kept_and_readable_with_the_printed_options(sample, tmp_path, capsys):
    before = sample.stat().st_mtime_ns
    run_command(["generate", "quark-gluon", "-n", "161", "--seed", "3", "-o", str(sample)])
    assert sample.stat().st_mtime_ns == before
    assert "--radius 0.4 --label label --rename 0=gluon --rename 1=quark" in capsys.readouterr().out
    run_command(["features", str(sample), "--radius", "0.4", "--features", "basic", "-o", str(tmp_path)])
    assert json.loads((tmp_path / "features.report.json").read_text())["jets"] == 161


def test_multiprong_classes_fill_the_same_bins_of_mass_and_pt(tmp_path):
    generate("multiprong", count=14, output=tmp_path / "prongs.root")
    jets = read_jets(tmp_path / "prongs.root")
    pt, mass = compute_pt_and_mass(jets)
    edges = np.linspace(380, 700, 9), np.linspace(1000, 1200, 5)
    for label in range(7):
        is_in_class = (jets.label == label).to_numpy()
        np.testing.assert_array_equal(
            np.histogram2d(mass[is_in_class], pt[is_in_class], edges)[0], multiprong.compute_bin_quotas(2)
        )
    assert ak.min(jets.part_pt) >= 0.5
    np.testing.assert_allclose(ak.flatten(jets.part_eta) / 0.025 % 1, 0.5, atol=0.01)
    assert ak.mean(jets.npart[jets.label == 6]) > 1.4 * ak.mean(jets.npart[jets.label == 1])  # N8 and N2


@pytest.mark.parametrize("count", [1, 7, 499, 500])
def test_bin_quotas_sum_to_the_jet_count(count):
    assert multiprong.compute_bin_quotas(count).sum() == count


def test_resumed_sample_equals_the_parallel_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "SHARD_JET_COUNT", 4)
    generate("quark-gluon", count=12, output=tmp_path / "parallel.root", workers=2)
    calls, simulate_jets = [], quark_gluon.simulate_jets

    def interrupt_third_call(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return simulate_jets(*arguments)

    monkeypatch.setattr(quark_gluon, "simulate_jets", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        generate("quark-gluon", count=12, output=tmp_path / "resumed.root")
    assert not (tmp_path / "resumed.root").exists()
    generate("quark-gluon", count=12, output=tmp_path / "resumed.root")
    assert len(calls) == 5  # four shards, one of which was started twice
    assert read_jets(tmp_path / "resumed.root").tolist() == read_jets(tmp_path / "parallel.root").tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parallel.root", "resumed.root"]


def test_different_seeds_give_disjoint_jets(sample, tmp_path):
    generate("quark-gluon", count=6, seed=4, output=tmp_path / "other.root")
    assert not set(compute_pt_and_mass(read_jets(tmp_path / "other.root"))[0]) & set(
        compute_pt_and_mass(read_jets(sample))[0]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample": "top"}, "no sample 'top'. Available: quark-gluon, multiprong"),
        ({"count": 1}, "--count must be from 2"),
        ({"count": 2.5}, "count cannot be 2.5"),
        ({"seed": 9000}, "seed cannot be 9000: .*less than 9000"),
        ({"workers": 0}, "workers cannot be 0"),
        ({"output": "jets.txt"}, "not the name of a ROOT file"),
        ({"output": "user.root"}, "user.root exists, and was not made from these inputs"),
        ({"output": "user.root/jets.root"}, "Cannot write"),
    ],
)
def test_invalid_argument_raises_before_simulating(changes, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "user.root").write_text("user data")
    with pytest.raises(JetsymError, match=message):
        generate(**{"sample": "quark-gluon", "count": 10**6, "output": "jets.root"} | changes)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("user.root", "user data")]


def test_second_generation_into_the_same_file_raises(tmp_path):
    with lock_output(tmp_path, name="sample.root"), pytest.raises(JetsymError, match="Another jetsym command"):
        generate("quark-gluon", count=2, output=tmp_path / "sample.root", progress=False)
    assert list(tmp_path.iterdir()) == []
