"""`train`, `evaluate`, `select` and `export`, from the command line and from Python."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from run_helpers import BIN_DIRECTORY, read_output, start_command, wait_until
from sklearn.metrics import roc_auc_score
from toy_jets import FEATURES, get_toy_tagger, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym.workflows import decorrelate

pytestmark = pytest.mark.usefixtures("working_directory")

SETTINGS = f"""
label = "label"
radius = 0.8
features = {json.dumps(FEATURES.names)}
epochs = 3
learning-rate = 0.01
device = "cpu"

[set]
widths = [32, 16]
"""
TRAIN = "train toys.root --config settings.toml -o model"


@pytest.fixture(autouse=True)
def input_files(working_directory):
    write_toy_file("toys.root", 900)
    write_toy_file("test.root", 400, seed=1)
    Path("settings.toml").write_text(SETTINGS)


def test_train_evaluate_score_and_export_agree(run_command):
    assert "Validation AUC" in run_command(f"{TRAIN} --rename 0=gluon --rename 1=quark --min-pt 2 --reweight mass")
    output = run_command("evaluate model test.root -o results")
    run_command("score model test.root -o results")
    metrics = json.loads(Path("results/metrics.json").read_text(), parse_constant=pytest.fail)
    auc = roc_auc_score(make_toy_jets(400, seed=1)[1], read_output("results/test.scores.root", "jet_score_quark"))
    assert 0.8 < metrics["auc"] == pytest.approx(auc)
    assert f"AUC {metrics['auc']:.4f}" in output
    assert (metrics["background"], metrics["jets"], metrics["files_trained_on"]) == ("gluon", 400, 0)
    assert Path("results/roc.png").read_bytes().startswith(b"\x89PNG")
    page = Path("results/report.html").read_text()
    assert f"{metrics['auc']:.4f}" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))

    run_command("export model -o model/tagger.onnx")
    assert json.loads(Path("model/tagger.onnx.json").read_text())["inputs"]["min_pt"] == 2
    assert "too good" in run_command("evaluate model toys.root -o leaky")
    assert "--overwrite" in run_command("evaluate model toys.root -o results", status=1)


def test_flags_config_and_keywords_give_the_same_tagger(run_command):
    run_command(f"{TRAIN} --epochs 2")
    options = {"epochs": 2, "learning_rate": 0.01, "widths": (32, 16), "device": "cpu"}
    tagger = jetsym.train("toys.root", arch="dense", features=FEATURES, label="label", radius=0.8, **options)
    assert tagger.fingerprint == jetsym.Tagger.load("model").fingerprint


def test_existing_tagger_is_reused_or_raises_unless_overwrite_is_set(run_command):
    run_command(TRAIN)
    saved = Path("model/tagger.json").read_text()
    assert "already holds" in run_command(TRAIN)
    for other in ("--seed 1", "--features jrm2_k1_b1", "test.root"):
        assert "--overwrite" in run_command(f"{TRAIN} {other}", status=1)
    assert Path("model/tagger.json").read_text() == saved
    run_command(f"{TRAIN} --seed 1 --overwrite --folds 2")
    assert Path("model/tagger.json").read_text() != saved
    assert json.loads(Path("model/folds.json").read_text())["mean"]["auc"] > 0.8


def test_training_resumes_after_sigkill(run_command):
    line = f"{TRAIN} --epochs 30 --patience 0"
    with start_command(*shlex.split(line)) as process:
        wait_until(lambda: list(Path(".jetsym-cache/checkpoints").glob("*.ckpt")) or process.poll() is not None)
        process.kill()
    assert not Path("model/tagger.json").exists()
    assert "Resuming after epoch" in run_command(line)
    assert [row["epoch"] for row in jetsym.Tagger.load("model").history] == list(range(1, 31))


def test_two_processes_under_torchrun_write_one_tagger():
    launch = [BIN_DIRECTORY / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--no-python"]
    result = subprocess.run(
        [*launch, BIN_DIRECTORY / "jetsym", *shlex.split(TRAIN), "--devices=2"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert jetsym.Tagger.load("model").history[-1]["auc"] > 0.8


def test_select_writes_a_config_that_train_reads(run_command):
    kept = (
        run_command("select toys.root --config settings.toml --count 2 -q -o kept.toml --min-pt 1").strip().split(",")
    )
    run_command("train toys.root --config kept.toml -o model --label label --radius 0.8 --epochs 1 --set widths=8")
    inputs = jetsym.Tagger.load("model").inputs
    assert (len(kept), inputs.features.fields, inputs.min_pt) == (2, tuple(kept), 1)


def test_evaluate_accepts_a_subset_of_classes_given_by_files():
    parts, label = make_toy_jets(300, seed=2, class_count=3)
    for index in (0, 2):
        write_toy_file(f"{index}.root", 100, part=parts[label == index])
    tagger = get_toy_tagger("pfn", class_count=3)
    metrics = jetsym.evaluate(tagger, classes={"wider": "2.root", "narrow": "0.root"}, output="results")
    assert metrics["jets_by_class"] == {"narrow": 100, "wide": 0, "wider": 100}
    assert metrics["per_class"]["wider"]["accuracy"] == pytest.approx(
        np.mean(np.argmax([tagger(parts[label == 2])[name] for name in tagger.classes], axis=0) == 2)
    )
    assert jetsym.evaluate(tagger, classes={"wider": "2.root", "wide": "0.root"}, output="other")["sculpting"] == {}


def test_refitted_threshold_map_reduces_mass_sculpting():
    write_toy_file("large.root", 8000, seed=2)
    write_toy_file("large_test.root", 8000, seed=3)
    options = {"label": "label", "rename": {0: "narrow", 1: "wide"}}
    decorrelate(get_toy_tagger(), "large.root", efficiencies=(0.2,), **options).save("model")
    cuts = jetsym.evaluate("model", "large_test.root", **options)["sculpting"]["wide"]["cuts"]
    (cut,) = [cut for cut in cuts if "mapped" in cut]
    assert cut["mapped"]["background_efficiency"] == pytest.approx(0.2, abs=0.03)
    assert cut["mapped"]["divergence"] < cut["plain"]["divergence"] / 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_renders_every_figure_of_the_report(tmp_path):
    jetsym.evaluate(get_toy_tagger(), "test.root", label="label", rename={0: "narrow", 1: "wide"}, output=".")
    script = (
        "<script>onload = () => document.title = [...document.images].map(image => image.naturalWidth > 0)</script>"
    )
    Path("probe.html").write_text(Path("report.html").read_text() + script)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    result = subprocess.run(["chromium", *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()], capture_output=True)
    assert f"<title>{','.join(['true'] * 9)}</title>".encode() in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} --arch pnf", "no architecture 'pnf'.*pfn"),
        (f"{TRAIN} --set deph=3", "no setting 'deph'.*dropout"),
        (f"{TRAIN} --epochs 0", "epochs cannot be 0"),
        (f"{TRAIN} --device tpu", "no device 'tpu'"),
        (f"{TRAIN} --device cuda:99", "torch finds"),
        (f"{TRAIN} --features images", "--arch cnn"),
        (f"{TRAIN} --cut 'label == 1'", "only the class 1"),
        (f"{TRAIN} --cut 'label > 1'", "no jets.*900"),
        (f"{TRAIN} --background qcd", "no class 'qcd'.*0, 1"),
        (f"{TRAIN} --folds 1", "folds must be"),
        ("train toys.root --config settings.toml -o toys.root", "cannot be written"),
        ("train -o model", "no input files"),
        ("train absent.root --config settings.toml -o model", "absent.root"),
        ("evaluate absent test.root -o model", "no tagger in absent"),
        ("evaluate saved test.root -o model --label label", "no class '0' in the tagger.*narrow"),
        ("evaluate saved test.root -o model --label label --radius 0.4", "radius 0.8"),
        ("evaluate saved test.root -o model --test-sets 1000000000", "test_sets must be .*1,?000"),
        ("plot image test.root -o model.png --kappa 2", "--kappa has no effect"),
        ("export absent -o model.onnx", "no tagger in absent"),
    ],
)
def test_invalid_input_prints_one_error_and_writes_nothing(run_command, line, message):
    get_toy_tagger().save("saved")
    assert re.search(f"Error: .*{message}", run_command(line, status=1))
    assert not list(Path().glob("model*"))
