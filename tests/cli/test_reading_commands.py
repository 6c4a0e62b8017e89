"""`inspect`, `features` and `score`, and what all commands share."""

import subprocess
import sys
from pathlib import Path

import ntuple_files as files
import pytest
import uproot
from ntuple_files import apply_weights, make_events, make_jets, write_flat, write_pfnano
from run_helpers import FIELD, assert_same, compute_expected_field, list_all_files, read_output

import coffea_jetsym as jetsym

pytestmark = pytest.mark.usefixtures("working_directory")


def test_help_imports_nothing_heavy():
    code = "import sys; from coffea_jetsym.cli.main import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "awkward", "numba", "coffea", "torch", "dask", "uproot"} & set(loaded)


def test_features_computes_the_jrms_of_fat_jets_by_default(run_command):
    write_pfnano("nano.root")
    assert "62 jets (FatJet) in 40 entries of 1 file." in run_command("features nano.root -o out")
    assert_same(
        read_output("out/nano.features.root", "FatJet_jrm8_k0p5_b2"),
        jetsym.jrm(apply_weights(make_events()), radius=0.8).jrm8_k0p5_b2,
    )
    assert "1 already done" in run_command("features nano.root -o out")
    assert '"jets": "FatJet"' in run_command("inspect out/nano.features.root")


@pytest.mark.parametrize(
    ("write", "expected_texts"),
    [
        (write_pfnano, ["PFNano", "PFCands_puppiWeight, applied", "PFCands_puppiWeight, not applied", "1.0000"]),
        (files.write_nano_v15, ["NanoAOD v15", "applied in the file already"]),
        (files.write_jetclass, ["JetClass", "radius        0.8"]),
        (files.write_delphes, ["Delphes", "JetAK15\n  unusable"]),
        (files.write_atlas, ["HDF5", "MeV", "0.9524 of its jet's pT"]),
        (files.write_energyflow, ["EnergyFlow", "not checked"]),
    ],
)
def test_inspect_describes_the_layout_and_suggests_a_valid_command(run_command, write, expected_texts):
    write("my jets.npz")
    output = run_command("inspect 'my jets.npz'")
    for text in expected_texts:
        assert text in output
    assert "--no-closure" not in output.split("Next: ")[1]
    run_command(output.split("Next: jetsym ")[1])
    assert Path("out/my jets.features.root").exists()


def test_inspect_suggests_a_valid_command_for_a_name_with_a_leading_dash(run_command):
    write_flat("-a.root")
    run_command(run_command("inspect --radius 0.4 -- -a.root").split("Next: jetsym ")[1])
    assert Path("out/-a.features.root").exists()


def test_config_file_with_bom_and_crlf_is_read(run_command):
    files.write_tree("custom.root", {"trk": make_jets()})
    lines = [
        "# shared with training",
        "epochs = 3",
        "radius = 0.8",
        f'features = ["{FIELD}", "n_particles"]',
        "chunk_size = 50",
        "skip-bad-files = true",
        'output = "my out"',
        "",
        "[branches]",
        *(f'{name} = "trk_{name}"' for name in ("pt", "eta", "phi")),
    ]
    Path("run.toml").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    run_command("features custom.root missing.root --config run.toml --radius 0.4")
    assert_same(read_output("my out/custom.features.root", f"jet_{FIELD}"), compute_expected_field(make_jets(), 0.4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.root", "missing.root: There is no such file."),
        ("text.root", "text.root: It is not a ROOT, Parquet, HDF5 or npz file."),
        ("nano.root --tree events", "no tree 'events'. Available: Events."),
        ("nano.root --jets AK8", "Available: FatJet, GenJetAK8, Jet."),
        ("nano.root --radius 0.4", "Choose a jet collection"),
        ("nano.root --weight genweight", "no branch 'genweight'. Available: genWeight"),
        ("nano.root --features jrms", "'jrms'"),
        ("nano.root --format csv", "Available: root, parquet."),
        ("nano.root --name ../x", "use letters, digits"),
        ("nano.root --radius -1", "radius cannot be -1.0: Input should be greater than 0"),
        ("nano.root --workers 0", "workers cannot be 0"),
        ("nano.root --workers 1 --scheduler tcp://127.0.0.1:1", "only one of"),
        ("nano.root --branch PFCands_pt", "takes NAME=VALUE"),
        ("nano.root --branch pT=PFCands_pt", "no branch role 'pT'. Available: pt, eta"),
        ("nano.root --config missing.toml", "Cannot read missing.toml"),
        ("nano.root --config text.root", "not valid TOML"),
        ("nano.root --config typo.toml", "no setting 'raduis' in typo.toml. Available: radius"),
        ("nano.root two.root", "Choose a tree with --tree (tree=). Available: signal, background."),
        ("nano.root flat.root --jets FatJet", "flat.root: There is no jet collection"),
        ("flat.root", "--radius"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run_command, arguments, message):
    write_pfnano("nano.root", 5)
    write_flat("flat.root", 5)
    Path("text.root").write_text("some text")
    Path("typo.toml").write_text("raduis = 0.4")
    with uproot.recreate("two.root") as file:
        for name in ("signal", "background"):
            file.mktree(name, {"x": "float32"})
    errors = run_command(f"features -q -o out {arguments}", status=1)
    assert errors.startswith("Error: ")
    assert errors.count("\n") == 1
    assert message in errors
    assert list_all_files("out") == []


def test_unknown_flag_suggests_the_closest_one(run_command):
    assert "--workers" in run_command("features nano.root -o out --worker 2", status=2)


def test_output_that_is_a_file_raises(run_command):
    write_pfnano("nano.root", 5)
    assert "is a file" in run_command("features nano.root -o nano.root", status=1)


def test_score_on_workers_equals_direct_scoring(run_command):
    pytest.importorskip("torch")
    write_flat("flat.root")
    tagger = jetsym.train("flat.root", features=jetsym.Features(FIELD), label="label", radius=0.4, epochs=1)
    tagger.save("model")
    run_command("score model flat.root -o out --workers 2 --chunk-size 200")
    assert_same(read_output("out/flat.scores.root", "jet_score_1"), tagger(make_jets())["1"])
    write_pfnano("nano.root")
    assert "0.4" in run_command("score model nano.root -o out", status=1)
