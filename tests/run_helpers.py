"""Helpers for the tests that read ntuples or write friend files."""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import coffea_jetsym as jetsym

BIN_DIRECTORY = Path(sys.executable).parent
FIELD = "jrm2_k1_b1"


def open_nanoevents(path, schema="NanoAODSchema", tree="Events", **options):
    import coffea.nanoevents as nano

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # small files lack NanoAOD's cross-references
        return nano.NanoEventsFactory.from_root(
            {str(path): tree}, schemaclass=getattr(nano, schema), **options
        ).events()


def assert_same(actual, expected, rtol=1e-5, atol=1e-7):
    """Assert equal list lengths and None positions, and values within `rtol` and `atol`."""
    assert ak.is_none(actual).tolist() == ak.is_none(expected).tolist()
    for axis in range(1, expected.ndim):
        assert ak.num(actual, axis=axis).tolist() == ak.num(expected, axis=axis).tolist()
    np.testing.assert_allclose(ak.flatten(actual, axis=None), ak.flatten(expected, axis=None), rtol=rtol, atol=atol)


def assert_same_particles(actual, expected, fields=("pt", "eta", "phi")):
    for field in fields:
        assert_same(actual[field], expected[field], atol=1e-6)


def read_output(path, branch=None):
    """Read `branch` of a friend file, or all branches if it is None."""
    if Path(path).suffix == ".parquet":
        table = ak.from_parquet(path)
    else:
        with uproot.open(path) as file:
            table = file[file.keys(filter_classname="TTree")[0]].arrays()
    return table if branch is None else table[branch]


def compute_expected_field(parts, radius):
    return jetsym.Features(FIELD)(parts, radius=radius)[FIELD]


def run_features(inputs, output, features=FIELD, **options):
    return jetsym.run(inputs, features, output=output, progress=False, **options)


def list_visible_files(directory):
    return sorted(path.name for path in Path(directory).glob("[!.]*"))


def list_all_files(directory):
    return sorted(path.name for path in Path(directory).glob("*"))


def start_command(*arguments, **options):
    command = [BIN_DIRECTORY / "jetsym", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return result


class CountingTagger:
    """A minimal implementation of the tagger protocol. Its score is a jet's particle count divided by `scale`."""

    particle_fields = ()

    def __init__(self, scale=40):
        self.scale, self.fingerprint = scale, f"counting-{scale}"

    def __call__(self, parts):
        many_score = ak.values_astype(ak.num(parts.pt, axis=-1) / self.scale, np.float32)
        return ak.zip({"few": 1 - many_score, "many": many_score})


def collect_results(runner, function, files):
    """Return the result of `function` for every chunk of `files`."""
    all_results = []
    runner.process_files(function, files, lambda _, results: all_results.extend(results))
    return all_results
