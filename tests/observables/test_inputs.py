"""The supported array layouts and particle fields."""

import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot
import vector
from reference import SAMPLE, create_jet, generate_random_jets, read_sample_jets, stack_fields

import coffea_jetsym as jetsym

FEATURES = jetsym.Features("jrm2_k1_b1,tau2_b1,efp_n3_d3_k1_b1,n_charged,images")
JETS = read_sample_jets(7)
EVENTS = ak.unflatten(JETS, [2, 0, 1, 4])


def compute_features(parts):
    return FEATURES(parts, radius=0.4)


@pytest.mark.parametrize(
    "select",
    [
        lambda array: array[1:],
        lambda array: array[:, 1:],
        lambda array: array[[3, 0, 0]],
        lambda array: array[ak.num(EVENTS, axis=2) > 40],
        lambda array: array[ak.argsort(ak.num(EVENTS, axis=2))],
        lambda array: ak.mask(array, ak.num(EVENTS, axis=2) > 40),
        lambda array: ak.mask(array, [True, True, True, False]),
        lambda array: ak.firsts(array, axis=1),
        lambda array: ak.pad_none(array, 2, clip=True),
        lambda array: array[:, np.newaxis],
        lambda array: array[3],
        lambda array: array[3, 1],
        lambda array: array[:0],
        lambda array: array[:, :0],
    ],
)
def test_selecting_commutes_with_computing(select):
    assert compute_features(select(EVENTS)).tolist() == select(compute_features(EVENTS)).tolist()


def test_records_of_lists_and_single_jets_match_lists_of_records():
    lists = ak.Array({name: JETS[name] for name in JETS.fields})
    assert compute_features(lists).tolist() == compute_features(JETS).tolist()
    assert (
        compute_features(lists[2]).tolist() == compute_features(JETS[2]).tolist() == compute_features(JETS)[2].tolist()
    )
    assert str(jetsym.images(JETS[2], radius=0.4).type) == "3 * 72 * 72 * float32"


def test_untyped_empty_lists_give_nan():
    assert np.isnan(stack_fields(jetsym.jrm(ak.Array([[], []]), radius=0.4))).all()


def test_float64_input_gives_equal_values_and_is_not_modified():
    doubles = ak.values_astype(JETS, np.float64)
    before = doubles.tolist()
    assert compute_features(doubles).tolist() == compute_features(JETS).tolist()
    assert doubles.tolist() == before


@pytest.mark.parametrize(
    "names",
    [("px", "py", "pz", "E"), ("x", "y", "z", "t"), ("rho", "phi", "theta", "tau"), ("pt", "phi", "eta", "energy")],
)
def test_other_momentum_coordinates_give_equal_values(names):
    jets, features = generate_random_jets([3, 20]), jetsym.Features("jrm3_k1_b1,tau2_b1_y")
    momenta = vector.zip({name: jets[name] for name in ("pt", "eta", "phi", "mass")})
    other = ak.zip({name: getattr(momenta, name) for name in names})
    np.testing.assert_allclose(
        stack_fields(features(other, radius=0.4)), stack_fields(features(jets, radius=0.4)), rtol=1e-4
    )


def test_cartesian_zero_is_padding_and_nan_invalidates_jet():
    parts = ak.zip({"px": [[3.0, 0, 4], [3, 4]], "py": [[0.0, 0, 1], [0, 1]], "pz": [[1.0, 0, 1], [1, np.nan]]})
    np.testing.assert_array_equal(jetsym.basics(parts).n_particles, [2, np.nan])


def test_virtual_arrays_read_only_required_branches():
    access_log = []
    branches = uproot.open(SAMPLE)["jets"].arrays(entry_stop=7, virtual=True, access_log=access_log)
    parts = ak.zip({name: branches[f"part_{name}"] for name in JETS.fields}, depth_limit=1)
    assert jetsym.jrm(parts, radius=0.4).tolist() == jetsym.jrm(JETS, radius=0.4).tolist()
    assert {access.branch for access in access_log} == {"part_pt", "part_eta", "part_phi"}


@pytest.mark.parametrize("function", [compute_features, lambda parts: jetsym.images(parts, radius=0.4)])
@pytest.mark.parametrize("parts", [EVENTS, ak.firsts(EVENTS, axis=1)], ids=["events", "firsts"])
def test_typetracers_return_form_and_touch_only_required_fields(function, parts):
    form, _, _ = ak.to_buffers(parts)
    tracer, report = ak.typetracer.typetracer_with_report(form, highlevel=True)
    result = function(tracer)
    assert ak.backend(result) == "typetracer"
    assert result.layout.form == function(parts).layout.form
    while not form.is_record:
        form = form.content
    touched = {name for name in form.fields if form.content(name).form_key in report.data_touched}
    assert touched == {"pt", "eta", "phi", "charge"}


def test_radius_defaults_to_array_parameter():
    jets_with_radius = ak.zip({name: JETS[name] for name in JETS.fields}, parameters={"radius": 0.4})
    assert FEATURES(jets_with_radius[1:]).tolist() == compute_features(JETS[1:]).tolist()


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        (JETS, {}, "radius is not known"),
        (JETS, {"radius": -1}, "radius must be"),
        (JETS, {"radius": 0.004}, "far wider than the radius"),
        (JETS, {"radius": 0.4, "n": 2.5}, "an integer"),
        (JETS, {"radius": 0.4, "n": []}, "empty"),
        (JETS, {"radius": 0.4, "beta": 0}, "beta must be"),
        (JETS, {"radius": 0.4, "kappa": -1}, "kappa must be"),
        (JETS, {"radius": 0.4, "measure": "EMD"}, "nearest, emd"),
        (JETS[["pt", "eta"]], {"radius": 0.4}, "these have eta, pt"),
        (JETS.pt, {"radius": 0.4}, "no fields"),
        (3.0, {"radius": 0.4}, "awkward array"),
        (ak.with_name(JETS, "FatJet"), {"radius": 0.4}, "jets, not the particles"),
        (ak.with_field(JETS, 0.5, "area"), {"radius": 0.4}, "jets, not the particles"),
        (create_jet(*np.ones((3, 5001))), {"radius": 0.4}, "5001 particles"),
    ],
)
def test_invalid_input_raises(parts, options, message):
    with pytest.raises(ValueError, match=message):
        jetsym.jrm(parts, **options)


def test_numba_extensions_load_before_threads_call_kernels():
    program = """
import time, awkward as ak, numpy as np, vector
import coffea_jetsym as jetsym
from coffea_jetsym.kernels import use_threads
from coffea_jetsym.kernels.centring import count_particles

def register_extension_slowly():
    time.sleep(0.5)
    print(bool(count_particles.is_compiling or count_particles.overloads))

vector.register_numba = register_extension_slowly
use_threads(2)
ones = np.ones((3000, 50))
jetsym.Features("n_particles")(ak.zip({"pt": ones, "eta": ones, "phi": ones}), radius=0.4)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "False\n", result.stderr
