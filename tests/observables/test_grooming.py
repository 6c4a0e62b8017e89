"""Grooming suffixes, and the inputs, errors and four-vector behaviour of the substructure functions."""

import pickle
from functools import partial

import awkward as ak
import numpy as np
import pytest
from reference import create_jet, generate_random_jets, read_sample_jets, stack_fields

import coffea_jetsym as jetsym
from coffea_jetsym.observables import clustering
from coffea_jetsym.observables.registry import parse_field_name

JETS = read_sample_jets(7)
EVENTS = ak.unflatten(JETS, [2, 0, 1, 4])
LIST_FUNCTIONS = [
    jetsym.apply_soft_drop,
    jetsym.apply_trimming,
    jetsym.compute_lund_plane,
    jetsym.find_subjets,
    partial(jetsym.find_subjets, algorithm="soft_drop"),
]


@pytest.mark.parametrize(
    ("suffix", "groom"),
    [
        ("_sd", jetsym.apply_soft_drop),
        ("_sd_z0p2_b1", partial(jetsym.apply_soft_drop, z_cut=0.2, beta=1, radius=0.8)),
        ("_trim_r0p1_f0p3", partial(jetsym.apply_trimming, subjet_radius=0.1, pt_fraction=0.3)),
        ("_sd_trim", lambda parts: jetsym.apply_soft_drop(jetsym.apply_trimming(parts))),
    ],
)
def test_suffix_equals_computing_on_groomed_particles(suffix, groom):
    jets = generate_random_jets([1, 2, 6, 30, 70], seed=4)
    names = ["standard", "jrm", "basic", "images", "efp_n3_d3_k1_b1", "tau32_cms", "tau2_b1_over_sum_pt", "pull_y"]
    actual = jetsym.Features([name + suffix for name in names])(jets, radius=0.8)
    expected = jetsym.Features(names)(groom(jets), radius=0.8)
    assert actual.fields == [name + suffix for name in expected.fields]
    for name in expected.fields:
        np.testing.assert_allclose(ak.ravel(actual[name + suffix]), ak.ravel(expected[name]), rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "name",
    [
        *("n2_b1_sd_z0p05_bm1", "zg_sd_b2", "zg_sd_trim", "multiplicity_isd_z0p007_bm1", "image_pt_px9_trim_f0p03_sd"),
        *("tau21_cms_sd", "ecf4_v2_b0p5", "ecf3_b2", "split34", "angularity_k1_b0p5_wta", "jet_charge_k0p3"),
        *("sum_pt_sd_over_sum_pt", "sum_pt_trim_over_sum_pt_sd"),
    ],
)
def test_field_names_round_trip(name):
    assert parse_field_name(name).name == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("zg", "no feature 'zg'"),
        ("split13", "no feature"),
        ("n2_b0", "beta must be"),
        ("ecf5_b1", "from 2 to 4"),
        ("ecf3_v4_b1", "from 1 to 3"),
        ("jrm_sd_zm1", "z_cut must be"),
        ("jrm_trim_f2", "from 0 to 1"),
        ("jrm_trim_r0", "subjet_radius must be"),
        ("jrm" + "_sd" * 1000, "more than 4 grooming suffixes"),
        ("sum_pt_over_sum_pt_sd", "Use sum_pt_sd_over_sum_pt"),
        ("image_sd_over_sum_pt", "not a ratio of two scalars"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_field_name_raises(name, message):
    with pytest.raises(jetsym.JetsymError, match=message):
        jetsym.Features(name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(jetsym.apply_soft_drop, JETS, beta=1), "radius is not known"),
        (partial(jetsym.Features("n2_b1_sd_b1"), JETS), "radius is not known"),
        (partial(jetsym.apply_soft_drop, JETS, beta=np.nan), "beta must be"),
        (partial(jetsym.apply_trimming, JETS, pt_fraction=5), "pt_fraction must be"),
        (partial(jetsym.apply_trimming, JETS.pt), "no fields"),
        (partial(jetsym.apply_trimming, 3.0), "awkward array"),
        (partial(jetsym.find_subjets, JETS, n=0), "n must be"),
        (partial(jetsym.find_subjets, JETS, algorithm="antikt"), "kt, ca, soft_drop"),
        (partial(jetsym.find_subjets, JETS, n=3, algorithm="soft_drop"), "gives 2 subjets"),
        (partial(jetsym.find_subjets, JETS, z_cut=0.2), "apply only to"),
        (partial(jetsym.Features("n3_b1"), create_jet(*np.ones((3, 1001)))), "1001 particles"),
    ],
)
def test_invalid_argument_raises(call, message):
    with pytest.raises(jetsym.JetsymError, match=message):
        call()


def test_request_builds_each_tree_once(monkeypatch):
    calls, build_tree = [], clustering.build_tree
    monkeypatch.setattr(clustering, "build_tree", lambda *arguments: calls.append(arguments) or build_tree(*arguments))
    jetsym.Features("standard jrm_sd jrm_sd_z0p2 image_sd n2_b1_sd tau21_cms tau4_b2_y")(JETS, radius=0.4)
    assert len(calls) == 2


@pytest.mark.parametrize("function", LIST_FUNCTIONS)
def test_selecting_commutes_with_computing(function):
    for select in (
        lambda array: array[:, 1:],
        lambda array: array[[3, 0, 0]],
        lambda array: ak.mask(array, ak.num(EVENTS, axis=2) > 40),
        lambda array: ak.firsts(array, axis=1),
        lambda array: ak.pad_none(array, 2, clip=True),
        lambda array: array[:, np.newaxis],
        lambda array: array[3, 1],
        lambda array: array[:0],
        lambda array: array[:, :0],
    ):
        actual, expected = function(select(EVENTS)), select(function(EVENTS))
        assert actual.tolist() == expected.tolist()
        assert str(actual.type) == str(expected.type)


@pytest.mark.parametrize("function", LIST_FUNCTIONS)
def test_other_layouts_give_equal_lists(function):
    expected, lists = function(JETS).tolist(), ak.Array({name: JETS[name] for name in JETS.fields})
    padded = ak.pad_none(JETS, 130, clip=True)
    zeros = ak.fill_none(padded, ak.Record(dict.fromkeys(JETS.fields, 0)))
    assert function(lists).tolist() == function(padded).tolist() == function(zeros).tolist() == expected
    assert function(lists[2]).tolist() == expected[2]
    assert function(ak.Array([[], []])).tolist() == [[], []]
    invalid = ak.concatenate([create_jet([5, -1], [0, 1], [0, 1]), JETS[["pt", "eta", "phi"]]])
    assert ak.num(function(invalid)).tolist() == [0, *map(len, expected)]


@pytest.mark.parametrize("function", LIST_FUNCTIONS)
def test_particle_order_with_ties_gives_identical_lists(function):
    rng = np.random.default_rng(0)
    cells = rng.choice(81, 50, replace=False)
    jet = create_jet(rng.integers(1, 4, 50) ** 4, cells // 9 * 0.1, cells % 9 * 0.1)
    expected, actual = (
        sorted(tuple(item.values()) for item in function(parts)[0].tolist()) for parts in (jet, jet[:, ::-1])
    )
    assert actual == expected


@pytest.mark.parametrize("function", LIST_FUNCTIONS)
@pytest.mark.parametrize("parts", [EVENTS, ak.firsts(EVENTS, axis=1)], ids=["events", "firsts"])
def test_typetracers_give_same_type(function, parts):
    result = function(ak.Array(parts.layout.to_typetracer(forget_length=True)))
    assert ak.backend(result) == "typetracer"
    assert result.type.content == function(parts).type.content


@pytest.mark.parametrize("function", LIST_FUNCTIONS)
def test_dask_awkward_gives_equal_lists(function):
    result = function(pytest.importorskip("dask_awkward").from_awkward(EVENTS, 2))
    assert result.compute(scheduler="synchronous").tolist() == function(EVENTS).tolist()


def test_groomer_reads_only_required_buffers():
    form, length, buffers = ak.to_buffers(EVENTS)
    read_keys = []
    loaders = {key: partial(lambda key: read_keys.append(key) or buffers[key], key) for key in buffers}
    groomed = jetsym.apply_soft_drop(ak.from_buffers(form, length, loaders))
    assert groomed.px.tolist() == jetsym.apply_soft_drop(EVENTS).px.tolist()
    assert sum(key.endswith("data") for key in read_keys) == 3


def test_groomed_particles_keep_fields_and_radius():
    parts = ak.zip({name: JETS[name] for name in JETS.fields}, parameters={"radius": 0.4})
    groomed = jetsym.apply_soft_drop(parts, beta=1)
    assert groomed.fields == parts.fields
    np.testing.assert_array_equal(stack_fields(jetsym.jrm(groomed)), stack_fields(jetsym.Features("jrm_sd_b1")(parts)))


@pytest.mark.parametrize("fields", [["pt", "eta", "phi"], ["pt", "eta", "phi", "mass"]])
def test_groomed_particles_are_four_vectors(fields):
    jets = generate_random_jets([8, 30], seed=2)[fields]
    groomed = pickle.loads(pickle.dumps(jetsym.apply_soft_drop(jets)))
    expected = jetsym.Features("invariant_mass_sd rg_sd")(jets)
    np.testing.assert_allclose(ak.sum(groomed, axis=-1).mass, expected.invariant_mass_sd, rtol=1e-6)
    np.testing.assert_allclose(ak.ravel(groomed.px), ak.ravel(groomed.pt * np.cos(groomed.phi)))
    subjets = jetsym.find_subjets(jets, algorithm="soft_drop")
    np.testing.assert_allclose((subjets[:, 0] + subjets[:, 1]).mass, expected.invariant_mass_sd, rtol=1e-4)
    np.testing.assert_allclose(subjets[:, 0].deltaRapidityPhi(subjets[:, 1]), expected.rg_sd, rtol=1e-4)
    assert (groomed[0, 0] + groomed[0, 1]).mass == pytest.approx((groomed[:, 0] + groomed[:, 1]).mass[0])
    assert "JetConstituent" not in ak.behavior


def test_added_fields_do_not_change_coordinates():
    groomed = jetsym.apply_soft_drop(generate_random_jets([30]))
    extended = ak.with_field(ak.with_field(groomed, groomed.pt / 10, "z"), 1.0, "energy")
    for name in ("pt", "eta", "phi", "mass", "z", "energy"):
        assert getattr(extended, name).tolist() == extended[name].tolist()
