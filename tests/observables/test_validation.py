"""Every public function raises JetsymError for invalid arguments."""

import inspect
import itertools

import awkward as ak
import numpy as np
import pytest
from reference import read_sample_jets

import coffea_jetsym as jetsym

JETS = read_sample_jets(2)
FUNCTIONS = [
    *(jetsym.jrm, jetsym.reference_jet, jetsym.nsubjettiness, jetsym.efp, jetsym.isotropy, jetsym.basics),
    *(jetsym.images, jetsym.dense_images, jetsym.Features, jetsym.Features("jrm").__call__),
    *(getattr(jetsym.plots, name) for name in jetsym.plots.__all__),
]
INVALID_ARGUMENTS = ["text", object(), [[object()]], {"key": object()}, 1j, -(10**400), np.ones((3, 3))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_invalid_argument_raises(function):
    parameters = inspect.signature(function).parameters
    valid_arguments = {"parts": JETS, "jet": JETS[0], "radius": 0.4, "values": {"tau": [0.1, 0.2]}}
    if function is jetsym.dense_images:
        valid_arguments["sparse"] = jetsym.images(JETS, radius=0.4, sparse=True)
    arguments = {name: value for name, value in valid_arguments.items() if name in parameters}
    for name, argument in itertools.product(parameters, INVALID_ARGUMENTS):
        with pytest.raises(jetsym.JetsymError):
            function(**arguments | {name: argument})


@pytest.mark.parametrize(
    "columns",
    [
        {"pt": [["a"]], "eta": [[0.0]], "phi": [[0.0]]},
        {"pt": [[1j]], "eta": [[0.0]], "phi": [[0.0]]},
        {"pt": [[{"value": 1.0}]], "eta": [[0.0]], "phi": [[0.0]]},
        {"pt": [[1.0, 2.0]], "eta": [[0.0, 0.1, 0.2]], "phi": [[0.0, 0.1]]},
    ],
)
def test_invalid_particle_columns_raise(columns):
    for parts in (ak.Array(columns), ak.Array(columns)[0]):
        with pytest.raises(jetsym.JetsymError):
            jetsym.basics(parts)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jetsym.jrm(JETS, radius=0.4, n=range(1, 10**15)),
        lambda: jetsym.jrm(JETS, radius=0.4, n=range(1, 10**4), kappa=range(10**4), beta=range(1, 10**4)),
        lambda: jetsym.nsubjettiness(JETS, radius=0.4, beta=itertools.count(1)),
        lambda: jetsym.efp(JETS, graphs=[itertools.repeat((0, 1))]),
        lambda: jetsym.efp(JETS, beta=range(1, 10**4)),
        lambda: jetsym.images(JETS, radius=0.4, pixels=10**6),
        lambda: jetsym.Features(itertools.repeat("jrm")),
        lambda: jetsym.Features(f"tau{'9' * 5000}_b1"),
        lambda: jetsym.Features("_over_".join(["sum_pt"] * 330)),
    ],
)
def test_oversized_argument_raises(call):
    with pytest.raises(jetsym.JetsymError):
        call()


@pytest.mark.parametrize("text", ["{", "[]", '{"names": ["jrms"]}', '{"names": ["jrm"], "colour": 1}'])
def test_invalid_features_json_raises(text):
    with pytest.raises(jetsym.JetsymError):
        jetsym.Features.model_validate_json(text)
