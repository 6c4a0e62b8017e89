"""Observables and architectures from a user's module, from a script, and from an installed package."""

import importlib
import json
import os
import subprocess
import sys
import textwrap
import zipfile

import awkward as ak
import numba
import numpy as np
import pytest
import uproot
from toy_jets import RADIUS, make_toy_jets, write_toy_file

import coffea_jetsym as jetsym
from coffea_jetsym import Features, JetsymError
from coffea_jetsym._utils import plugins
from coffea_jetsym.training import architecture
from coffea_jetsym.workflows import Source

pytestmark = pytest.mark.usefixtures("working_directory")

OBSERVABLE_SOURCE = """
import awkward as ak
import coffea_jetsym as jetsym

EXPONENT = 1

def compute_terms(parts):
    return parts.z * parts.delta_r**EXPONENT

@jetsym.register_observable
def girth(parts):
    return ak.sum(compute_terms(parts), axis=-1)
"""
ARCHITECTURE_SOURCE = """
from torch import nn
from coffea_jetsym.training import Architecture, InputRequirements, Network

@jetsym.register_architecture
class Shallow(Architecture):
    name = "shallow"
    width: int = 8

    @property
    def needs(self):
        return InputRequirements(features=("girth", "n_particles"))

    def build(self, inputs, class_count):
        return ShallowNetwork(len(inputs.columns["features"]), self.width, class_count)

class ShallowNetwork(Network):
    def __init__(self, feature_count, width, class_count):
        super().__init__(width, class_count)
        self.layers = nn.Sequential(nn.BatchNorm1d(feature_count), nn.Linear(feature_count, width))

    def encode(self, batch):
        return self.layers(batch["features"]).relu()
"""
SOURCE = OBSERVABLE_SOURCE + ARCHITECTURE_SOURCE
READING = {"radius": RADIUS, "progress": False}
TRAINING = {"label": "label", "epochs": 2, "device": "cpu", **READING}


@pytest.fixture(autouse=True)
def isolate_plugins(monkeypatch):
    for name, value in {"_plugins": {}, "_source_digests": {}, "_load_failures": None}.items():
        monkeypatch.setattr(plugins, name, value)
    yield
    jetsym.observables.registry.get_specs.cache_clear()
    jetsym.observables.registry.parse_field_name.cache_clear()


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    """Return a function that writes the module `my_plugin` and imports it again."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def import_module(source):
        (tmp_path / "my_plugin.py").write_text(source)
        sys.modules.pop("my_plugin", None)
        importlib.invalidate_caches()
        return importlib.import_module("my_plugin")

    yield import_module
    sys.modules.pop("my_plugin", None)


def compute_expected_girth(parts, exponent=1):
    z = parts.pt / ak.sum(parts.pt, axis=1)
    centre_phi = np.arctan2(ak.sum(z * np.sin(parts.phi), axis=1), ak.sum(z * np.cos(parts.phi), axis=1))
    delta_eta, delta_phi = parts.eta - ak.sum(z * parts.eta, axis=1), parts.phi - centre_phi
    return ak.sum(z * np.hypot(delta_eta, delta_phi) ** exponent, axis=1).to_numpy()


def read_friend_branch(directory, suffix):
    (path,) = directory.glob("*.root")
    with uproot.open(path) as file:
        tree = next(value for value in file.values() if hasattr(value, "arrays"))
        (name,) = (name for name in tree.keys() if name.endswith(suffix))  # noqa: SIM118
        return tree[name].array(library="np")


def install_package(directory, name, source):
    """Build a wheel with the module `name` as its entry point, and install it into `directory` with pip."""
    information, wheel_path = f"{name}-1.0.dist-info", directory.with_name(f"{name}-1.0-py3-none-any.whl")
    files = {
        f"{name}.py": source,
        f"{information}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{information}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{information}/entry_points.txt": f"[coffea_jetsym.plugins]\n{name} = {name}\n",
        f"{information}/RECORD": "",
    }
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    pytest.importorskip("pip")
    run_python("-m", "pip", "install", "--no-index", "--no-deps", "--target", directory, wheel_path)


def run_python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_observable_matches_its_formula_and_takes_grooming_and_ratios(import_source):
    import_source(OBSERVABLE_SOURCE)
    parts = make_toy_jets(50)[0]
    values = Features("girth, girth_sd, girth_over_n_particles")(parts, radius=RADIUS)
    expected = compute_expected_girth(parts)
    np.testing.assert_allclose(values.girth, expected, rtol=1e-5)
    np.testing.assert_allclose(values.girth_over_n_particles, expected / ak.num(parts), rtol=1e-5)
    groomed_parts = jetsym.apply_soft_drop(parts, radius=RADIUS)
    np.testing.assert_allclose(values.girth_sd, compute_expected_girth(groomed_parts), atol=1e-6)


def test_numba_observable_gets_its_fields_and_radius_and_no_empty_jet():
    @jetsym.register_observable(name="scaled_mean_d0", fields="d0")
    @numba.njit
    def compute(parts, radius):
        values = np.zeros(len(parts))
        for index, jet in enumerate(parts):
            for particle in jet:
                values[index] += particle.d0
            values[index] *= radius / len(jet)
        return values

    parts = ak.zip({"pt": [[1.0, 2.0], []], "eta": 0.0, "phi": 0.0, "d0": [[3.0, 5.0], []]})
    np.testing.assert_equal(Features("scaled_mean_d0")(parts, radius=0.5).scaled_mean_d0.tolist(), [2, np.nan])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda parts: parts.pt, "one number for each jet"),
        (lambda parts: ak.sum(parts.pt), "one number for each jet"),
        (lambda parts: None, "one number for each jet"),
        (lambda parts: parts.d0, "raised AttributeError.*have the fields pt"),
    ],
)
def test_faulty_observable_raises(function, message):
    jetsym.register_observable(function, name="faulty")
    with pytest.raises(JetsymError, match=message):
        Features("faulty")(make_toy_jets(5)[0])


@pytest.mark.parametrize("name", ["n_particles", "jrm", "tau2_b1", "mine_sd", "a_over_b", "pt", "a b"])
def test_reserved_observable_name_raises(name):
    with pytest.raises(JetsymError, match="name="):
        jetsym.register_observable(len, name=name)


def test_name_of_another_module_raises(import_source):
    import_source(OBSERVABLE_SOURCE)
    with pytest.raises(JetsymError, match=r"my_plugin and .* both register"):
        jetsym.register_observable(lambda parts: 0, name="girth")


def test_unregistered_architecture_raises_before_any_file_is_read():
    class Variant(type(architecture("dense"))):
        pass

    for workflow in (jetsym.train, jetsym.pretrain):
        with pytest.raises(JetsymError, match="Variant is not registered"):
            workflow("absent.root", arch=Variant(), **TRAINING)
    with pytest.raises(JetsymError, match="name of its own"):
        jetsym.register_architecture(Variant)


def test_changed_observable_invalidates_the_cache_and_friend_files(import_source, tmp_path):
    path, parts = write_toy_file(tmp_path / "jets.root", 100), make_toy_jets(100)[0]

    def load_values(**options):
        sample = Source.of(path, {"label": "label", **READING, **options}).sample(needs, Features(features))
        return sample.tables["features"].load()[0][:, 0]

    needs = architecture("dense").needs
    for exponent in (1, 2):
        import_source(OBSERVABLE_SOURCE.replace("EXPONENT = 1", f"EXPONENT = {exponent}"))
        expected, features = compute_expected_girth(parts, exponent), "girth"
        np.testing.assert_allclose(load_values(), expected, rtol=1e-4)
        features = "n_particles"
        assert len(load_values(cut="girth > 0.05")) == (expected > 0.05).sum()
        if exponent == 1:
            jetsym.run(path, "girth", output="friends", **READING)
            import_source(f"# A comment changes no value.\n{OBSERVABLE_SOURCE}")
            jetsym.run(path, "girth", output="friends", **READING)
    with pytest.raises(JetsymError, match="observable girth"):
        jetsym.run(path, "girth", output="friends", **READING)
    jetsym.run(path, "girth", output="friends", overwrite=True, **READING)
    np.testing.assert_allclose(read_friend_branch(tmp_path / "friends", "girth"), expected, rtol=1e-4)


def test_tagger_needs_the_plugins_of_its_training(import_source, tmp_path):
    module, parts = import_source(SOURCE), make_toy_jets(20)[0]
    path = write_toy_file(tmp_path / "jets.root")
    tagger = jetsym.train(path, arch=module.Shallow(), output="model", **TRAINING)
    expected, fingerprint = tagger(parts).tolist(), tagger.fingerprint

    import_source(SOURCE.replace("parts.z * parts.delta_r**EXPONENT", "parts.delta_r * parts.z"))
    assert jetsym.Tagger.load("model")(parts).tolist() == expected
    import_source(SOURCE.replace(".relu()", ".tanh()"))
    assert jetsym.Tagger.load("model").fingerprint != fingerprint
    with pytest.raises(JetsymError, match="overwrite"):
        jetsym.train(path, arch="shallow", output="model", **TRAINING)
    import_source(SOURCE.replace("EXPONENT = 1", "EXPONENT = 2"))
    with pytest.raises(JetsymError, match=r"'girth' .* gives other values"):
        jetsym.Tagger.load("model")(parts)

    plugins._plugins.clear()
    del sys.modules["my_plugin"]
    with pytest.raises(JetsymError, match=r"'shallow' is not registered\. Import the module my_plugin"):
        jetsym.Tagger.load("model")
    assert "my_plugin" not in sys.modules


def test_workers_import_the_module_and_must_have_the_same_version(import_source, tmp_path):
    import_source(OBSERVABLE_SOURCE)
    path, expected = write_toy_file(tmp_path / "jets.root", 100), compute_expected_girth(make_toy_jets(100)[0])
    jetsym.run(path, "n_particles", cut="girth > 0.1", output="friends", workers=2, **READING)
    np.testing.assert_equal(np.isfinite(read_friend_branch(tmp_path / "friends", "n_particles")), expected > 0.1)
    (tmp_path / "my_plugin.py").write_text(OBSERVABLE_SOURCE.replace("EXPONENT = 1", "EXPONENT = 2"))
    with pytest.raises(JetsymError, match="another version of the module my_plugin"):
        jetsym.run(path, "girth", output="other", workers=2, **READING)


def test_plugins_of_a_script_train_and_score_on_workers(tmp_path):
    write_toy_file(tmp_path / "jets.root")
    program = f"""
        tagger = jetsym.train("jets.root", arch="shallow", cut="girth > 0", workers=2, **{TRAINING})
        jetsym.run("jets.root", tagger, output="friends", workers=2, **{READING})
        import uproot
        print(tagger(jetsym.constituents(uproot.open("jets.root")["jets"].arrays(), radius={RADIUS}))["1"].tolist())
    """
    expected = json.loads(run_python("-c", SOURCE + textwrap.dedent(program)))
    np.testing.assert_allclose(read_friend_branch(tmp_path / "friends", "score_1"), expected, atol=1e-6)


def test_installed_package_trains_scores_and_exports_on_the_command_line(tmp_path, monkeypatch):
    install_package(tmp_path / "site", "installed_plugin", SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    write_toy_file(tmp_path / "jets.root")
    program = f"""
        import sys
        from coffea_jetsym.cli.main import main

        def run_command(line):
            try:
                main(line.split())
            except SystemExit as stop:
                assert not stop.code, line

        run_command("--help")
        run_command("features jets.root -o features --features n_particles --radius {RADIUS}")
        assert "installed_plugin" not in sys.modules
        recipe = "--set width=4 --epochs 10 --learning-rate 0.03"
        run_command("train jets.root -o model --label label --radius {RADIUS} --arch shallow " + recipe)
        run_command("score model jets.root -o friends --workers 2")
        run_command("export model -o model.onnx")
    """
    run_python("-c", textwrap.dedent(program))
    scores, label = read_friend_branch(tmp_path / "friends", "score_1"), make_toy_jets()[1]
    assert ((scores > 0.5) == label).mean() > 0.7
    assert json.loads((tmp_path / "model.onnx.json").read_text())["architecture"] == "shallow"


def test_broken_plugin_is_named_and_disables_no_other(tmp_path, monkeypatch, import_source):
    install_package(tmp_path / "site", "broken_plugin", "import absent_library")
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "my_plugin.py").write_text(OBSERVABLE_SOURCE)
    monkeypatch.setenv("JETSYM_PLUGINS", "my_plugin")
    assert Features("girth").fields == ("girth",)
    for look_up in (Features, architecture):
        with pytest.raises(JetsymError, match=r"broken_plugin cannot be imported.*absent_library"):
            look_up("absent")
