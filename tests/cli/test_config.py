"""Merging flags and `--config` files: every value takes effect or stops the command."""

import shlex
from pathlib import Path

import pytest
import typer

from coffea_jetsym import JetsymError
from coffea_jetsym.cli.main import build_app

CONFIG = """
epochs = 3
cut = ["pt > 1", "pt < 9"]

[set]
widths = [16, 8]
dropout = 0.5
device = "cuda"
dense_settings = {widths = [4]}

[rename]
0 = "gluon"
1 = "quark"
"""


@pytest.fixture(autouse=True)
def config_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.toml").write_text(CONFIG)
    Path("b.toml").write_text('features = ["jrm", "nsub"]\n[set]\nwhiten = 0\n')
    Path("c.toml").write_text("epochs = 4\n")


def parse_train_options(arguments):
    group = typer.main.get_command(build_app())
    parent = group.make_context("jetsym", ["train"])
    return group.commands["train"].make_context("train", shlex.split(f"a.root -o model {arguments}"), parent).params


def test_flags_override_table_entries_by_name():
    options = parse_train_options("--config a.toml --set dropout=0.1 --rename 1=uds --epochs 5 --device cpu")
    assert set(options["settings"]) == {"widths=16,8", "dropout=0.1", 'dense_settings={"widths": [4]}'}
    assert set(options["rename"]) == {"0=gluon", "1=uds"}
    assert (options["epochs"], options["device"]) == (5, "cpu")


def test_every_config_file_takes_effect():
    options = parse_train_options("--config a.toml --config b.toml")
    assert {"whiten=0", "dropout=0.5"} < set(options["settings"])
    assert (list(options["features"]), list(options["cut"])) == (["jrm", "nsub"], ["pt > 1", "pt < 9"])


def test_set_reaches_options_that_have_a_flag():
    options = parse_train_options("--set arch=pfn --set device=mps --set batch_size=8 --set balance=false")
    assert [options[name] for name in ("arch", "device", "batch_size", "balance")] == ["pfn", "mps", 8, False]


def test_identical_repeats_and_repeatable_options_are_accepted():
    options = parse_train_options("--jets Jet --jets Jet --class a=1.root --class a=2.root -- -b.root")
    assert (options["jets"], list(options["classes"])) == ("Jet", ["a=1.root", "a=2.root"])
    assert list(options["inputs"]) == ["a.root", "-b.root"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--jets Jet --jets FatJet", "jets has two values, 'Jet' and 'FatJet'"),
        ("--puppi --no-puppi", "puppi has two values"),
        ("--epochs 1 --set epochs=2", r"epochs has two values, '1' and '2' \(--epochs and --set\)"),
        ("--set max-particles=1 --set max_particles=2", "max_particles has two values"),
        ("--rename 0=a --rename 0=b", "0 has two values"),
        ("--branch pt=a --branch pt=b", "pt has two values"),
        ("--config a.toml --config c.toml", r"epochs has two values, '3' and '4' \(a.toml and c.toml\)"),
    ],
)
def test_conflicting_values_raise(arguments, message):
    with pytest.raises(JetsymError, match=message):
        parse_train_options(arguments)
