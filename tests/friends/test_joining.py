"""`attach_friends` on eager and virtual NanoEvents. The expected values are read from the friend files directly."""

import gc
import os
import shutil
import weakref
from contextlib import ExitStack
from pathlib import Path

import awkward as ak
import cloudpickle
import fsspec
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory, trace
from coffea.processor import DaskExecutor, FuturesExecutor, IterativeExecutor, Runner
from distributed import Client
from ntuple_files import make_pfnano_columns, write_flat, write_pfnano, write_tree
from run_helpers import FIELD, CountingTagger, open_nanoevents, read_output, run_features

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.friends.joining import index
from coffea_jetsym.ntuples.formats.root import RootReader

pytestmark = [pytest.mark.usefixtures("working_directory"), pytest.mark.filterwarnings("ignore:Missing cross-ref")]

FORMAT_1_DIRECTORY = Path(__file__).parent.parent / "format_1" / "friends"
BRANCH = f"FatJet_{FIELD}"


def write_friend(path="nano.root", output="out", features=FIELD, **options):
    """Write the friend file of one input and return its path."""
    report = run_features(path, output, features, **{"jets": "FatJet"} | options)
    return Path(output) / report["files"][0]["output"]


def attach_to_file(path="nano.root", directories="out", name=None, **options):
    return jetsym.attach_friends(open_nanoevents(path, **options), directories, name=name)


def assert_equal(actual, expected):
    assert ak.array_equal(ak.without_parameters(actual), expected, equal_nan=True, same_content_types=False)


def create_processor(directory):
    """Return a local function, which is pickled by value: workers cannot import this module."""

    def collect_values(events):
        jets = jetsym.attach_friends(events, directory).FatJet
        return {event: [values] for event, values in zip(events.event.tolist(), jets[FIELD].tolist(), strict=True)}

    return collect_values


@pytest.fixture
def friend(working_directory):
    return write_friend(write_pfnano("nano.root"))


@pytest.fixture
def branch_reads(monkeypatch):
    """Record the branch and the entry range of each read from a ROOT file by the package."""
    reads, read_column = [], RootReader._read_column

    def record_read(reader, *arguments):
        reads.append(arguments)
        return read_column(reader, *arguments)

    monkeypatch.setattr(RootReader, "_read_column", record_read)
    return reads


@pytest.mark.parametrize("format", ["root", "parquet"])
@pytest.mark.parametrize("mode", ["eager", "virtual"])
def test_fields_and_images_equal_the_stored_values(format, mode):
    path = write_friend(write_pfnano("nano.root"), features=[FIELD, "images"], format=format, chunk_size=7)
    for start, stop in ((0, 40), (11, 30), (5, 5)):
        events = open_nanoevents("nano.root", mode=mode, entry_start=start, entry_stop=stop)
        jets = jetsym.attach_friends(events, "out").FatJet
        assert set(jets.fields) - set(events.FatJet.fields) == {FIELD, "image"}
        assert_equal(jets[FIELD], read_output(path, BRANCH)[start:stop])
        assert jets.image.tolist() == jetsym.read_images(path)[start:stop].tolist()
    assert_equal(jetsym.dense_images(attach_to_file().FatJet.image[:3]), jetsym.read_images(path, dense=True)[:3])


def test_only_used_branches_are_read_for_the_entry_range(branch_reads):
    write_friend(write_pfnano("nano.root"), features="jrm")
    branch_reads.clear()
    access_log = []
    events = attach_to_file(entry_start=10, entry_stop=20, access_log=access_log)
    checked_branches = {"run", "luminosityBlock", "event", "nFatJet", "FatJet_phi"}
    assert {access.branch for access in access_log} == {name for name, _, _ in branch_reads} == checked_branches
    branch_reads.clear()
    assert ak.sum(events[events.event % 2 == 0].FatJet[FIELD]) > 0
    assert branch_reads == [(BRANCH, 10, 20)]


def test_fields_follow_selections_and_cross_references():
    columns = make_pfnano_columns()
    jet_index = ak.values_astype(ak.local_index(columns["Jet"])[:, ::-1], np.int32)
    columns["Muon"] = ak.with_field(ak.with_field(columns["Jet"], jet_index, "jetIdx"), jet_index * 0 + 1, "charge")
    expected = read_output(write_friend(write_tree("nano.root", columns), jets="Jet"), f"Jet_{FIELD}")
    events = attach_to_file(metadata={"dataset": "ttbar"})
    assert events.metadata["dataset"] == "ttbar"
    assert ak.all(events.Jet.delta_r(events.Jet) == 0)
    order = np.arange(40)[::-3]
    events = events[order]
    assert_equal(events.Jet[events.Jet.eta > 0][FIELD], expected[order][columns["Jet"].eta[order] > 0])
    assert events.Muon.matched_jet[FIELD].tolist() == expected[order][:, ::-1].tolist()


def test_events_are_freed_without_garbage_collection_and_can_be_pickled(friend):
    events = attach_to_file()
    assert_equal(cloudpickle.loads(cloudpickle.dumps(events)).FatJet[FIELD], read_output(friend, BRANCH))
    events = attach_to_file()
    reference = weakref.ref(events)
    gc.disable()
    try:
        del events
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("executor", [IterativeExecutor, FuturesExecutor, DaskExecutor])
def test_runner_joins_every_chunk_of_every_dataset(executor):
    fileset = {}
    for seed, dataset in enumerate(("ttbar", "qcd")):
        Path(dataset).mkdir()
        fileset[dataset] = [str(write_pfnano(Path(dataset, "nano.root").resolve(), seed=seed))]
    run_features(fileset, "out", jets="FatJet")
    tables = [read_output(path) for path in Path("out").rglob("*.root")]
    expected = {row["event"]: [row[BRANCH]] for table in tables for row in table.tolist()}
    with ExitStack() as resources:
        options = {}
        if executor is DaskExecutor:
            cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
            options["client"] = resources.enter_context(Client(n_workers=1, threads_per_worker=2, **cluster_options))
        runner = Runner(executor(status=False, **options), schema=NanoAODSchema, chunksize=15)
        assert runner(fileset, create_processor(Path("out").resolve()), treename="Events") == expected


@pytest.mark.parametrize("function", ["typetracer", "length_zero_array", "length_one_array"])
def test_tracing_finds_the_branches_used_after_the_join(friend, function):
    def with_jet_mask(events):
        jets = jetsym.attach_friends(events, "out").FatJet
        return ak.sum(jets.msoftdrop[jets[FIELD] > 0.1])

    events = open_nanoevents("nano.root", entry_stop=0)
    branches = getattr(trace, f"trace_with_{function}")(with_jet_mask, events, throw=True)
    assert "nFatJet" in branches
    assert "PFCands_pt" not in branches


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 300)], ids=["missing", "truncated"])
def test_skipbadfiles_does_not_skip_a_bad_friend(friend, damage):
    damage(friend)
    runner = Runner(IterativeExecutor(status=False, retries=0), schema=NanoAODSchema, skipbadfiles=True)
    for directory in ("out", "absent", "memory://absent"):
        with pytest.raises(Exception, match="JetsymError"):
            runner({"ttbar": ["nano.root"]}, create_processor(directory), treename="Events")


@pytest.mark.parametrize("path", ["nano.parquet", Path("nano.parquet")])
def test_parquet_input_is_joined(path):
    write_pfnano("other.parquet", seed=1, kind="parquet")
    expected = read_output(write_friend(write_pfnano(path, kind="parquet")), BRANCH)
    write_friend("other.parquet")
    events = NanoEventsFactory.from_parquet(path, entry_start=3).events()
    assert_equal(jetsym.attach_friends(events, "out").FatJet[FIELD], expected[3:])


def test_one_jet_per_entry_is_joined_and_reordering_raises():
    path = write_friend(write_flat("flat.root"), features=[FIELD, "images"], jets=None, radius=0.4)
    events = open_nanoevents("flat.root", "BaseSchema", "jets", entry_start=50)
    joined = jetsym.attach_friends(events, "out")
    assert_equal(joined[f"jet_{FIELD}"], read_output(path, f"jet_{FIELD}")[50:])
    assert joined.jet_image.tolist() == jetsym.read_images(path)[50:].tolist()
    with pytest.raises(JetsymError, match="before any selection"):
        jetsym.attach_friends(ak.to_packed(events[::-1]), "out")


def test_several_collections_and_named_taggers_are_joined():
    options = {"jets": ["FatJet", "Jet"], "tagger": {"count": CountingTagger()}, "cut": "FatJet_eta > 0"}
    table = read_output(write_friend(write_pfnano("nano.root"), **options))
    events, flat_events = attach_to_file(), attach_to_file(schema="BaseSchema")
    for collection in ("FatJet", "Jet"):
        for field in (FIELD, "count_many"):
            assert_equal(events[collection][field], table[f"{collection}_{field}"])
            assert_equal(flat_events[f"{collection}_{field}"], table[f"{collection}_{field}"])


def test_selected_or_reordered_events_raise(friend):
    events = open_nanoevents("nano.root")
    reordered_jets = ak.with_field(events, events.FatJet[:, ::-1], "FatJet")
    selected_jets = ak.with_field(events, events.FatJet[:, :1], "FatJet")
    masked_events = events.mask[events.event % 2 == 0]
    for changed in (events[:10], events[events.event % 2 == 0], events[::-1], reordered_jets, selected_jets):
        with pytest.raises(JetsymError, match="before any selection"):
            jetsym.attach_friends(changed, "out")
    with pytest.raises(JetsymError, match="before any selection"):
        jetsym.attach_friends(masked_events, "out")


def test_selection_that_keeps_everything_and_pt_correction_are_accepted(friend):
    events = open_nanoevents("nano.root")
    events = events[events.run == 1]
    assert_equal(jetsym.attach_friends(events, "out").FatJet[FIELD], read_output(friend, BRANCH))
    events["FatJet"] = ak.with_field(events.FatJet, events.FatJet.pt * 2, "pt")[events.FatJet.pt > 0]
    assert_equal(jetsym.attach_friends(events, "out").FatJet[FIELD], read_output(friend, BRANCH))


def test_moved_and_renamed_files_are_found(friend):
    expected = read_output(friend, BRANCH)
    assert_equal(attach_to_file().FatJet[FIELD], expected)
    shutil.copyfile("nano.root", "copy.root")
    Path("out/deep/er").mkdir(parents=True)
    friend.rename("out/deep/er/renamed.root")
    assert_equal(attach_to_file("copy.root", name="features").FatJet[FIELD], expected)
    fsspec.filesystem("memory").put("out", "/joining", recursive=True)
    assert_equal(attach_to_file(directories="memory://joining/").FatJet[FIELD], expected)


def test_swapped_friends_are_found_despite_the_report(friend):
    other, expected = write_friend(write_pfnano("other.root", seed=1)), read_output(friend, BRANCH)
    friend.rename("temporary")
    other.rename(friend)
    Path("temporary").rename(other)
    assert_equal(attach_to_file().FatJet[FIELD], expected)


def test_inputs_that_share_a_uuid_get_their_own_friends():
    write_tree("a.root", {"x": [1]}, "other")
    shutil.copyfile("a.root", "b.root")
    for seed, path in enumerate(("a.root", "b.root")):
        columns = make_pfnano_columns(seed=seed)
        with uproot.update(path) as file:
            file.mktree("Events", {name: ak.type(values).content for name, values in columns.items()}).extend(columns)
    assert uproot.open("a.root").file.uuid == uproot.open("b.root").file.uuid
    for path, friend in {path: write_friend(path) for path in ("a.root", "b.root")}.items():
        assert_equal(attach_to_file(path).FatJet[FIELD], read_output(friend, BRANCH))


def test_input_updated_in_place_raises_until_its_friend_is_rewritten(friend):
    attach_to_file()
    with uproot.update("nano.root") as file:
        file["note"] = "updated"
    with pytest.raises(JetsymError, match="is stale"):
        attach_to_file()
    write_friend(features="tau2_b1", name="other")
    with pytest.raises(JetsymError, match=r"nano\.features\.root is stale"):
        attach_to_file()
    assert "tau2_b1" in attach_to_file(name="other").FatJet.fields
    write_friend()
    assert {FIELD, "tau2_b1"} <= set(attach_to_file().FatJet.fields)


def test_name_selects_among_outputs_that_define_one_field(friend):
    attach_to_file()
    loose = write_friend(features=jetsym.Features(FIELD, min_pt=5), name="v2.loose")
    write_friend(output="second", features="tau2_b1")
    with pytest.raises(JetsymError, match=f"both define FatJet.{FIELD}"):
        attach_to_file()
    assert_equal(attach_to_file(name="v2.loose").FatJet[FIELD], read_output(loose, BRANCH))
    events = attach_to_file(directories=["out", Path("second"), "out/"], name="features")
    assert {FIELD, "tau2_b1"} <= set(events.FatJet.fields)
    assert jetsym.attach_friends(attach_to_file(name="features"), "second").FatJet.fields == events.FatJet.fields
    with pytest.raises(JetsymError, match="already has the field tau2_b1"):
        jetsym.attach_friends(events, "second")
    with pytest.raises(JetsymError, match=r"name='loose'.*features, v2\.loose"):
        attach_to_file(name=["features", "loose"])


def test_deleted_friend_of_one_output_raises(friend):
    write_pfnano("other.root", seed=1)
    write_friend(["nano.root", "other.root"], features="tau2_b1", name="second").unlink()
    with pytest.raises(JetsymError, match="no friend file with name='second'"):
        attach_to_file()


def test_copies_of_an_input_are_not_a_conflict():
    shutil.copyfile(write_pfnano("nano.root"), "copy.root")
    path = write_friend(["nano.root", "copy.root"])
    assert_equal(attach_to_file().FatJet[FIELD], read_output(path, BRANCH))


@pytest.mark.parametrize("has_report", [True, False])
def test_directory_is_scanned_once(friend, has_report, monkeypatch):
    write_friend(write_pfnano("other.root", seed=1))
    if not has_report:
        Path("out/features.report.json").unlink()
    urls, read_record = [], index._read_record
    monkeypatch.setattr(index, "_read_record", lambda url: urls.append(url) or read_record(url))
    for path in ("nano.root", "other.root", "nano.root"):
        attach_to_file(path)
    assert len(urls) == (0 if has_report else 2)


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_format_1_friend_is_found_by_its_jets(format):
    directory = FORMAT_1_DIRECTORY / format
    table = read_output(directory / f"nano.features.{format}")
    shutil.copyfile(FORMAT_1_DIRECTORY / "nano.root", "renamed.root")
    jets = attach_to_file("renamed.root", directory, "features", entry_start=1).Jet
    for field in (FIELD, "n_particles", "score_quark"):
        assert_equal(jets[field], table[f"Jet_{field}"][1:])
    assert jets.image.tolist() == jetsym.read_images(directory / f"nano.features.{format}")[1:].tolist()

    columns = make_pfnano_columns(events=6)
    columns["Jet"] = ak.with_field(columns["Jet"], columns["Jet"].pt * 2, "pt")
    with pytest.raises(JetsymError, match="no friend file"):
        attach_to_file(write_tree("nano.root", columns), directory)


def test_invalid_arguments_raise(friend):
    events = open_nanoevents("nano.root")
    for arguments, options, message in (
        ((uproot.open("nano.root")["Events"].arrays(), "out"), {}, "must be the NanoEvents"),
        ((events.FatJet, "out"), {}, "must be the NanoEvents"),
        ((events[["genWeight"]], "out"), {}, "lacks the branch FatJet_phi"),
        ((None, "out"), {}, "must be the NanoEvents"),
        ((events, []), {}, "at least one"),
        ((events, 3), {}, "must be a path"),
        ((events, friend), {}, "is not a directory"),
        ((events, "out"), {"name": 3}, "name=3"),
    ):
        with pytest.raises(JetsymError, match=message):
            jetsym.attach_friends(*arguments, **options)


@pytest.mark.parametrize(
    ("name", "tree", "options"),
    [
        ("pfnano.root", "Events", {"jets": "FatJet"}),
        ("delphes.root", "Delphes", {"jets": "Jet", "radius": 0.5}),
        ("JetClassII_example.root", "tree", {}),
        ("test_FCC_Winter2023.root", "events", {"radius": 0.8}),
    ],
)
def test_public_sample_is_joined(public_file, name, tree, options):
    report = run_features(public_file(name), "out", **options)
    branch = f"{report['files'][0]['collection']}_{FIELD}"
    events = NanoEventsFactory.from_root({public_file(name): tree}, schemaclass=BaseSchema).events()
    expected = read_output(Path("out", report["files"][0]["output"]), branch)
    assert_equal(jetsym.attach_friends(events, "out")[branch], expected)
    with pytest.raises(JetsymError, match="before any selection"):
        jetsym.attach_friends(events[::-1], "out")
