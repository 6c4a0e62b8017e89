"""Cuts, several collections and named taggers in one run."""

import awkward as ak
import numpy as np
import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema, NanoAODSchema
from ntuple_files import make_pfnano_columns, write_delphes, write_flat, write_jetclass, write_tree
from run_helpers import FIELD, CountingTagger, assert_same, read_output, run_features

import coffea_jetsym as jetsym
from coffea_jetsym.ntuples import Collection
from coffea_jetsym.ntuples.options import TrainingCollection

BOTH = ["FatJet", "Jet"]
COLUMNS = make_pfnano_columns() | {"HLT_AK8PFJet": np.arange(40) % 3 == 0}
EVENTS = ak.Array(COLUMNS)


class TrainedCountingTagger(CountingTagger):
    classes = ("few", "many")

    def __init__(self, scale, radius, jets="jet", **settings):
        super().__init__(scale)
        self.radius, self.trained_on = radius, TrainingCollection(jets=jets, **settings)


@pytest.fixture(scope="module")
def nano_path(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("one_pass") / "nano.root", COLUMNS, basket=12)


def read_friend(report):
    return read_output(f"{report['folder']}/{report['files'][0]['output']}")


def compute_expected(jets, passes):
    values = jetsym.Features(FIELD)(jetsym.constituents(EVENTS, jets))[FIELD]
    return ak.where(passes, values, np.nan)


@pytest.mark.parametrize(("format", "chunk_size"), [("root", None), ("parquet", 3)])
def test_prefixed_cut_applies_to_its_collection_and_others_to_all(nano_path, tmp_path, format, chunk_size):
    cuts = ["FatJet_pt > 600", "abs(eta) < 1.5", "HLT_AK8PFJet || nJet >= 2"]
    report = run_features(nano_path, tmp_path, jets=BOTH, cut=cuts, format=format, chunk_size=chunk_size)
    friend, is_triggered = read_friend(report), EVENTS.HLT_AK8PFJet | (ak.num(EVENTS.Jet) >= 2)
    passes = {name: (abs(EVENTS[name].eta) < 1.5) & is_triggered for name in BOTH}
    passes["FatJet"] = passes["FatJet"] & (EVENTS.FatJet.pt > 600)
    for name, mask in passes.items():
        assert 0 < ak.sum(mask) < ak.count(mask)
        assert_same(friend[f"{name}_{FIELD}"], compute_expected(name, mask))
        assert_same(friend[f"{name}_pt"], EVENTS[name].pt)
        assert report["collections"][name] == {"jets": ak.count(mask), "nan_jets": 0, "cut_jets": ak.sum(~mask)}
    assert report["cut_jets"] == sum(ak.sum(~mask) for mask in passes.values())
    assert (report["entries"], report["sum_weights"]) == (40, pytest.approx(ak.sum(EVENTS.genWeight)))
    resumed = run_features(nano_path, tmp_path, jets=BOTH[::-1], cut=cuts[::-1], format=format)
    assert (resumed["files"][0]["status"], resumed["collections"]) == ("kept", report["collections"])


@pytest.mark.parametrize(
    ("write_input", "options", "cut"),
    [
        (write_flat, {"radius": 0.4}, "label == 1"),
        (write_flat, {"radius": 0.4}, "n_particles < 20"),
        (write_jetclass, {}, "jet_eta > 0"),
        (write_delphes, {"jets": "JetAK8"}, "JetAK8.Eta > 0"),
    ],
)
def test_cut_keeps_the_values_of_passing_jets(tmp_path, write_input, options, cut):
    path, features = write_input(tmp_path / "in.root"), f"{FIELD},basic"
    full = read_friend(run_features(path, tmp_path / "full", features, **options))
    report = run_features(path, tmp_path / "cut", features, cut=cut, **options)
    prefix = options.get("jets", "jet")
    passes = full[f"{prefix}_eta"] > 0 if f"{prefix}_eta" in full.fields else None
    if passes is None:
        passes = full.jet_n_particles < (24 if "label" in cut else 20)
    assert (report["cut_jets"], report["nan_jets"]) == (ak.sum(~passes), 0)
    for name in (f"{prefix}_{FIELD}", f"{prefix}_sum_pt"):
        assert_same(read_friend(report)[name], ak.where(passes, full[name], np.nan), rtol=0, atol=0)


def test_entries_without_passing_jets_are_not_linked(nano_path, tmp_path, monkeypatch):
    linked_counts, select_particles = [], Collection.select_particles

    def count_linked_entries(collection, columns):
        linked_counts.append(len(columns["FatJet_pt"]))
        return select_particles(collection, columns)

    monkeypatch.setattr(Collection, "select_particles", count_linked_entries)
    run_features(nano_path, tmp_path / "trigger", cut="HLT_AK8PFJet")
    assert sum(linked_counts) == ak.sum(EVENTS.HLT_AK8PFJet & (ak.num(EVENTS.FatJet) > 0))
    linked_counts.clear()
    report = run_features(nano_path, tmp_path / "none", "basic,images", cut="pt < 0")
    assert (linked_counts, report["cut_jets"], report["nan_jets"]) == ([], report["jets"], 0)


def test_unusable_jet_counts_as_nan_only_if_it_passes(tmp_path):
    links = COLUMNS["FatJetPFCands"]
    path = write_tree(tmp_path / "in.root", COLUMNS | {"FatJetPFCands": links[links.jetIdx != 2]})
    report = run_features(path, tmp_path / "out", cut="eta > 0")
    passes = EVENTS.FatJet.eta > 0
    assert (report["nan_jets"], report["cut_jets"]) == (ak.sum(passes[:, 2:]), ak.sum(~passes))


def test_named_taggers_score_their_collection_or_their_radius(nano_path, tmp_path):
    taggers = {
        "top": TrainedCountingTagger(10, 0.8, "FatJet"),
        "wide": TrainedCountingTagger(20, 0.8),
        "qg": TrainedCountingTagger(40, 0.4),
    }
    friend = read_friend(run_features(nano_path, tmp_path, None, tagger=taggers, jets=[*BOTH, "GenJetAK8"]))
    expected = [("FatJet", "top"), ("FatJet", "wide"), ("GenJetAK8", "wide"), ("Jet", "qg")]
    assert {name for name in friend.fields if name.endswith("many")} == {f"{a}_{b}_many" for a, b in expected}
    for jets, name in expected:
        counts = ak.num(jetsym.constituents(EVENTS, jets), axis=2)
        assert_same(friend[f"{jets}_{name}_many"], counts / taggers[name].scale)


def test_default_collections_are_those_of_the_taggers(nano_path, tmp_path):
    taggers = {"top": TrainedCountingTagger(10, 0.8, "FatJet"), "qg": TrainedCountingTagger(40, 0.4, "Jet")}
    assert list(run_features(nano_path, tmp_path, None, tagger=taggers)["collections"]) == BOTH


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tagger": {"qg": TrainedCountingTagger(1, 0.4)}, "jets": "FatJet"}, "radius 0.4, but FatJet has radius 0.8"),
        ({"tagger": {"a b": CountingTagger()}}, "cannot be part of a branch name"),
        ({"tagger": {"a": 3}}, "is not a tagger"),
        ({"tagger": {"a": "no_such_directory"}}, "no_such_directory"),
        ({"features": None, "tagger": {"top": TrainedCountingTagger(1, 0.8)}, "jets": BOTH}, "No tagger scores Jet"),
        ({"jets": BOTH, "cut": "FatJet_pt > Jet_pt"}, "mixes jets of FatJet and Jet"),
        ({"jets": ["FatJet", "Muon"]}, "Muon"),
        ({"jets": BOTH, "cut": "msoftdrop > 50"}, "msoftdrop"),
        ({"cut": "HLT_Missing"}, "HLT_Missing"),
        ({"cut": "pt >"}, "is not an expression"),
        ({"cut": [400]}, "cut must be a string or a list of strings"),
        (
            {
                "tagger": {
                    "a": TrainedCountingTagger(1, 0.8, "FatJet", puppi=True),
                    "b": TrainedCountingTagger(1, 0.8, "FatJet", puppi=False, closure=False),
                }
            },
            r"different settings \(puppi, closure\)",
        ),
    ],
)
def test_invalid_request_raises_and_writes_no_friend(nano_path, tmp_path, options, message):
    with pytest.raises(jetsym.JetsymError, match=message):
        run_features(nano_path, tmp_path, **options)
    assert not list(tmp_path.rglob("*.root"))


def test_colliding_branch_names_raise_before_any_input_is_opened(tmp_path):
    tagger = TrainedCountingTagger(1, 0.8)
    tagger.classes = ("b1", "b2")
    with pytest.raises(jetsym.JetsymError, match="both write tau2_b1"):
        run_features("missing.root", tmp_path, "tau2_b1", tagger={"tau2": tagger})


@pytest.mark.parametrize("options", [{"cut": "pt > 500"}, {"tagger": {"a": CountingTagger()}}, {"jets": BOTH}])
@pytest.mark.parametrize("has_report", [True, False])
def test_adding_or_removing_an_option_changes_the_settings(nano_path, tmp_path, options, has_report):
    for index, (first, second) in enumerate([({}, options), (options, {})]):
        report = run_features(nano_path, tmp_path / str(index), name="x", **first)
        assert bool(first) or list(report["settings"]) == ["features", "tagger"]
        if not has_report:
            (tmp_path / str(index) / "x.report.json").unlink()
        with pytest.raises(jetsym.JetsymError, match="other settings"):
            run_features(nano_path, tmp_path / str(index), name="x", **second)


def test_read_images_selects_a_collection(nano_path, tmp_path):
    run_features(nano_path, tmp_path, "images", jets=BOTH)
    for name in BOTH:
        expected = jetsym.Features("images")(jetsym.constituents(EVENTS, name))
        images = jetsym.read_images(tmp_path / "nano.features.root", jets=name)
        assert images.tolist() == expected[expected.fields[0]].tolist()
    with pytest.raises(jetsym.JetsymError, match="Choose a collection with jets="):
        jetsym.read_images(tmp_path / "nano.features.root")


def test_empty_input_gets_the_branches_of_every_collection(nano_path, tmp_path):
    empty_path = write_tree(tmp_path / "empty.root", {"run": np.zeros(0, np.uint32)})
    run_features([empty_path, nano_path], tmp_path, jets=BOTH, cut="HLT_AK8PFJet")
    assert read_output(tmp_path / "empty.features.root").fields == read_output(tmp_path / "nano.features.root").fields
    assert run_features(empty_path, tmp_path / "alone", jets=BOTH, cut="HLT_AK8PFJet")["entries"] == 0


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
@pytest.mark.parametrize("schema", [BaseSchema, NanoAODSchema])
@pytest.mark.parametrize("event_cut", ["HLT_AK8PFJet", "nJet >= 2"])
def test_jet_processor_writes_the_same_friend_as_run(nano_path, tmp_path, schema, event_cut):
    options = {"jets": BOTH, "cut": [event_cut, "FatJet_pt > 600"], "tagger": {"qg": TrainedCountingTagger(40, 0.4)}}
    runner = processor.Runner(processor.IterativeExecutor(status=False, retries=0), chunksize=15, schema=schema)
    job = jetsym.JetProcessor(FIELD, output=tmp_path / "processor", **options)
    report = runner({"tt": [str(nano_path)]}, job, treename="Events")
    expected_report = run_features(nano_path, tmp_path / "run", **options)
    assert report["datasets"]["tt"]["collections"] == expected_report["collections"]
    assert ak.array_equal(read_friend(report), read_friend(expected_report), equal_nan=True)


def test_commands_take_repeated_flags(nano_path, tmp_path, run_command):
    flat_path, model = write_flat(tmp_path / "flat.root"), tmp_path / "model"
    tagger = jetsym.train(flat_path, label="label", radius=0.4, features=FIELD, epochs=1, progress=False)
    tagger.save(model)
    flags = f"--jets FatJet --jets Jet --cut 'pt > 500' --cut HLT_AK8PFJet --tagger qg={model}"
    assert "that failed the cuts" in run_command(f"features {nano_path} -o {tmp_path} --features {FIELD} {flags}")
    name = tagger.classes[0]
    scores = tagger(jetsym.constituents(EVENTS, "Jet"))[name]
    expected = ak.where((EVENTS.Jet.pt > 500) & EVENTS.HLT_AK8PFJet, scores, np.nan)
    assert_same(read_output(tmp_path / "nano.features.root", f"Jet_qg_{name}"), expected)
    run_command(f"score {nano_path} -o {tmp_path} --jets Jet --tagger a={model} --tagger b={model}")
    assert_same(read_output(tmp_path / "nano.scores.root", f"Jet_b_{name}"), scores)
    run_command(f"score {model} {nano_path} -o {tmp_path} --name both --jets Jet --tagger a={model}")
    assert {f"Jet_score_{name}", f"Jet_a_{name}"} < set(read_output(tmp_path / "nano.both.root").fields)
    assert "a has two values" in run_command(f"score {nano_path} -o out --tagger a=x --tagger a=y", status=1)
    assert "jets has two values" in run_command(f"train {nano_path} -o out --jets Jet --jets FatJet", status=1)


@pytest.mark.parametrize("is_flat", [False, True])
def test_wide_friend_has_the_same_branches_from_one_chunk_and_several(nano_path, tmp_path, is_flat):
    path, options = (write_flat(tmp_path / "in.root", 40), {"radius": 0.4}) if is_flat else (nano_path, {"jets": BOTH})
    whole, joined = (
        read_friend(run_features(path, tmp_path / str(size), "jrm,images", chunk_size=size, **options))
        for size in (40, 15)
    )
    assert len(whole.fields) > 30
    assert (joined.fields, joined.tolist()) == (whole.fields, whole.tolist())
