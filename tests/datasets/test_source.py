"""Building a sample from files: labels, the cache, skipped files and event keys."""

import os
import shutil
from pathlib import Path

import awkward as ak
import h5py
import ntuple_files
import numpy as np
import pytest
import uproot
from toy_jets import FEATURES, create_small_architecture, make_toy_jets, write_toy_file

from coffea_jetsym import JetsymError
from coffea_jetsym.datasets import cache, chunks
from coffea_jetsym.datasets.labels import find_class_index
from coffea_jetsym.datasets.summary import describe_sample
from coffea_jetsym.ntuples import InputFileError
from coffea_jetsym.workflows import Source

pytestmark = pytest.mark.usefixtures("working_directory")

NEEDS = create_small_architecture("dense").needs | create_small_architecture("pfn").needs
CLASS_INDEX = np.arange(30) % 3


def load_sample(files, **options):
    return Source.of(files, {"progress": False, **options}).sample(NEEDS, FEATURES)


def load_toy_sample(files="toys.root", **options):
    return load_sample(files, **{"radius": 0.8, "label": "label", **options})


def get_contents(sample):
    tables = [table.load()[0].tolist() for table in sample.tables.values()]
    return tables, sample.classes, sample.label.tolist(), sample.weight.tolist(), sample.event.tolist()


@pytest.fixture
def failing_files():
    """The names of the files whose chunks after the first cannot be read."""
    return set()


@pytest.fixture
def computed_chunks(monkeypatch, failing_files):
    """The file name of each chunk that is computed."""
    names, compute = [], chunks.compute_sample_chunk

    def record_call(inputs, label_options, chunk, **options):
        names.append(Path(chunk.url).name)
        if names[-1] in failing_files and chunk.start:
            raise InputFileError(f"{chunk.url}: The server is unavailable.")
        return compute(inputs, label_options, chunk, **options)

    monkeypatch.setattr("coffea_jetsym.datasets.source.compute_sample_chunk", record_call)
    return names


def test_sample_matches_direct_computation_for_any_chunk_size():
    write_toy_file("toys.root", 50)
    sample, (parts, label) = load_toy_sample(), make_toy_jets(50)
    expected = FEATURES(parts, radius=0.8)
    np.testing.assert_allclose(sample.tables["features"].load()[0].T, ak.unzip(expected), rtol=1e-5)
    assert sample.tables["particles"].counts.tolist() == ak.num(parts).tolist()
    assert sample.label.tolist() == label.tolist()
    assert get_contents(load_toy_sample(chunk_size=7, cache="other")) == get_contents(sample)


@pytest.mark.parametrize(
    ("columns", "options", "classes"),
    [
        ({"label": np.array([-1, 2, 10])[CLASS_INDEX]}, {}, ("m1", "2", "10")),
        ({"label": CLASS_INDEX.astype(np.float32)}, {"rename": {0: "a", 1: "b", 2: "c"}}, ("a", "b", "c")),
        ({"label": np.array(["H→bb", "W+", "top "])[CLASS_INDEX].tolist()}, {}, ("H_bb", "Wp", "top")),
        ({"label": np.array(["Hγγ", "tt̄", "胶子"])[CLASS_INDEX].tolist()}, {}, ("Hγγ", "tt̄", "胶子")),
        ({"label": np.eye(3)[CLASS_INDEX]}, {}, ("0", "1", "2")),
        ({f"is_{name}": index == CLASS_INDEX for index, name in enumerate("abc")}, {"label": "is_*"}, ("a", "b", "c")),
        ({name: 1 * (index == CLASS_INDEX) for index, name in enumerate("abc")}, {"label": "c, a, b"}, ("a", "b", "c")),
    ],
)
def test_label_formats_are_decoded(columns, options, classes):
    write_toy_file("toys.root", 30, **columns)
    sample = load_toy_sample(chunk_size=2, **options)
    assert (sample.classes, sample.label.tolist()) == (classes, CLASS_INDEX.tolist())


def test_renaming_merges_classes():
    write_toy_file("toys.root", 30, label=CLASS_INDEX)
    assert load_toy_sample(rename={0: "qcd", 1: "top", 2: "top"}).class_counts == {"qcd": 10, "top": 20}


def test_cut_unlabelled_and_nan_jets_are_dropped_and_counted():
    parts, label = make_toy_jets(30)
    jet_index = np.arange(30)
    parts["eta"] = ak.where(jet_index == 11, np.nan, parts.eta)
    weight, label = np.where(jet_index == 12, np.inf, jet_index), np.where(jet_index == 13, np.nan, label)
    write_toy_file(
        "toys.root", 30, part=parts[ak.broadcast_arrays(jet_index != 14, parts.pt)[0]], w=weight, label=label
    )
    sample = load_toy_sample(cut="w >= 10", weight="2 * w", chunk_size=4)
    assert sample.dropped == {"cut": 10, "unlabelled": 1, "nan": 3}
    assert sample.weight.tolist() == [20, *range(30, 60, 2)]
    assert sample.tables["particles"].counts.tolist() == ak.num(parts)[[10, *range(15, 30)]].tolist()


def test_classes_by_file_keep_weights_and_one_key_per_event():
    ntuple_files.write_pfnano("qcd.root")
    ntuple_files.write_nano_v15("top.root")  # the same events
    sample = load_sample(None, classes={"top": "top*.root", "qcd": "qcd.root"}, weight="genWeight", cut="pt > 0")
    events = uproot.open("qcd.root")["Events"].arrays(["nFatJet", "genWeight"], library="np")
    assert sample.classes == ("top", "qcd")
    assert sample.inputs.radius == 0.8
    assert sample.weight.tolist() == 2 * np.repeat(events["genWeight"], events["nFatJet"]).tolist()
    assert sample.event[sample.label == 0].tolist() == sample.event[sample.label == 1].tolist()
    assert len(set(sample.event)) == np.count_nonzero(events["nFatJet"]) < len(sample) / 2


@pytest.mark.parametrize(
    ("write", "name", "options", "column_count"),
    [
        (ntuple_files.write_atlas, "a.h5", {"label": "labels", "radius": 1.0}, 3),
        (ntuple_files.write_energyflow, "a.npz", {"label": "y", "radius": 0.4}, 5),
    ],
)
def test_atlas_and_energyflow_files_are_loaded(write, name, options, column_count):
    sample = load_sample(write(name, 20), **options)
    assert sample.class_counts == {"0": 10, "1": 10}
    assert len(sample.inputs.particles) == column_count


def test_cache_is_reused_until_options_or_data_change(computed_chunks):
    write_toy_file("toys.root", 30)
    first = get_contents(load_toy_sample())
    assert (get_contents(load_toy_sample()), len(computed_chunks)) == (first, 1)
    assert (len(load_toy_sample(cut="label == 0")), len(computed_chunks)) == (15, 2)
    for path in Path(".jetsym-cache").glob("*/features.bin"):
        path.write_bytes(b"truncated")
    assert (get_contents(load_toy_sample()), len(computed_chunks)) == (first, 3)
    write_toy_file("toys.root", 30, seed=1)
    assert get_contents(load_toy_sample()) != first


def test_split_is_independent_of_file_location_and_order():
    Path("moved").mkdir()
    for seed, name in enumerate(["a.root", "b.root"]):
        shutil.copy(write_toy_file(name, 100, seed), "moved")
    original, moved = (
        load_toy_sample(files).split(0.3)[1] for files in (["a.root", "b.root"], ["moved/b.root", "moved/a.root"])
    )
    assert sorted(original.pt) == sorted(moved.pt)


def test_partly_corrupt_file_adds_no_jets_when_skipped(capsys):
    parts, label = make_toy_jets(600)
    ntuple_files.write_tree("bad.root", {"label": label, "part": parts}, "jets", basket=100)
    start = int(uproot.open("bad.root")["jets"]["part_pt"].member("fBasketSeek")[5])
    with Path("bad.root").open("r+b") as file:
        file.seek(start + 100)
        file.write(bytes(500))
    valid_files = [write_toy_file("a.root", 20, 1), write_toy_file("b.root", 20, 2)]
    with pytest.raises(JetsymError, match=r"bad\.root"):
        load_toy_sample([valid_files[0], "bad.root", valid_files[1]], chunk_size=100)
    assert get_contents(
        load_toy_sample([valid_files[0], "bad.root", valid_files[1]], chunk_size=100, skip_bad_files=True)
    ) == get_contents(load_toy_sample(valid_files))
    assert "bad.root" in capsys.readouterr().err
    with pytest.raises(JetsymError, match=r"bad\.root"):
        load_toy_sample([valid_files[0], "bad.root", valid_files[1]], chunk_size=100)


def test_dask_workers_give_the_same_sample_without_torch():
    from distributed import Client

    write_toy_file("toys.root", 50)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        assert get_contents(load_toy_sample(client=client, chunk_size=20, cache="other")) == get_contents(
            load_toy_sample()
        )
        assert not any(client.run(lambda: "torch" in __import__("sys").modules).values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": None}, "no labels.*--label"),
        ({"label": "lable"}, "lable.*label"),
        ({"label": "is_*"}, r"no branch like 'is_\*'"),
        ({"label": "w"}, "has fractions"),
        ({"label": "label,all"}, "15 jets in several classes"),
        ({"label": "label,w"}, "not one-hot"),
        ({"label": "part_pt"}, "part_pt"),
        ({"radius": None}, "--radius"),
        ({"cut": "nothing > 1"}, "nothing"),
        ({"classes": {"a": "toys.root"}}, "not both"),
        ({"files": None, "label": None, "classes": {"a": "toys.root", "b": "*.root"}}, "both the classes a and b"),
        ({"rename": {0: "a b", 1: "a-b"}}, "not distinct"),
        ({"rename": {0: "a", 2: "b"}}, "--rename 2=b matches nothing.*Available: 0, 1"),
        ({"rename": {1: "a", "+1": "b"}}, "two names"),
        ({"rename": ["a"]}, "rename"),
        ({"files": None, "label": None, "classes": {"a": "toys.root"}, "rename": {"b": "c"}}, "matches nothing"),
        ({"cache": "toys.root"}, "--cache"),
    ],
)
def test_invalid_options_raise(options, message):
    write_toy_file("toys.root", 30, w=np.full(30, 0.5), all=np.ones(30, int))
    with pytest.raises(JetsymError, match=message):
        load_toy_sample(**options)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"label": np.array([-1, 1, 1])[CLASS_INDEX]}, {"rename": {"m1": "a", "+1": "b"}}),
        ({"label": np.array([-1.0, 1, 1])[CLASS_INDEX]}, {"rename": {-1.0: "a", "1.0": "b"}}),
        ({"label": CLASS_INDEX == 0}, {"rename": {True: "a", "false": "b"}}),
        ({"label": np.array(["W+", "Z", "Z"])[CLASS_INDEX].tolist()}, {"rename": {"Wp": "a", "Z": "b"}}),
        ({"label": np.array(["a ", "a+", "ap"])[CLASS_INDEX].tolist()}, {"rename": {"a+": "b", "ap": "b"}}),
        ({"is_x": CLASS_INDEX == 0, "is_y": CLASS_INDEX > 0}, {"label": "is_*", "rename": {"is_x": "a", "y": "b"}}),
    ],
)
def test_rename_accepts_equivalent_spellings(columns, options):
    write_toy_file("toys.root", 30, **columns)
    sample = load_toy_sample(chunk_size=2, **options)
    assert (sample.classes, sample.label.tolist()) == (("a", "b"), np.minimum(CLASS_INDEX, 1).tolist())


def test_rename_prefers_the_exact_value():
    write_toy_file("toys.root", 30, label=np.array(["W+", "Wp", "Wp"])[CLASS_INDEX].tolist())
    assert load_toy_sample(rename={"Wp": "x"}).class_counts == {"Wp": 10, "x": 20}


def test_rename_matches_values_removed_by_the_cut():
    write_toy_file("toys.root", 30, label=np.array([0, 5, 1e30])[CLASS_INDEX])
    assert load_toy_sample(cut="label < 1", rename={0: "a", 5: "b"}).class_counts == {"a": 10}


def test_rename_applies_to_classes_given_by_files():
    classes = {name: write_toy_file(f"{name}.root", 10, seed) for seed, name in enumerate(["top", "q", "g"])}
    sample = load_toy_sample(None, label=None, classes=classes, rename={"q": "qcd", "g": "qcd"})
    assert list(sample.class_counts.items()) == [("top", 10), ("qcd", 20)]


def test_class_is_found_in_a_tagger_with_ascii_names():
    assert [find_class_index("Hγγ", classes) for classes in (["H__", "Hγγ"], ["H__", "qcd"])] == [1, 0]
    with pytest.raises(JetsymError, match="no class 'Zττ' in the tagger"):
        find_class_index("Zττ", ["H__", "qcd"])


def test_utf8_labels_in_hdf5():
    with h5py.File(ntuple_files.write_atlas("a.h5", 20), "r+") as file:
        file["process"] = np.strings.encode(np.array(["Hγγ", "Zττ"] * 10), "utf-8")
    assert load_sample("a.h5", label="process", radius=1.0).class_counts == {"Hγγ": 10, "Zττ": 10}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (np.full(600, 1e30), r"2\*\*63"),
        (np.full(600, 2**64 - 1, np.uint64), r"18446744073709551615.*2\*\*63"),
        (np.arange(600), "over 500 classes"),
    ],
)
@pytest.mark.parametrize("chunk_size", [None, 300])
def test_oversized_labels_raise(label, message, chunk_size):
    write_toy_file("toys.root", 600, label=label)
    with pytest.raises(JetsymError, match=message):
        load_toy_sample(chunk_size=chunk_size)


def test_moved_and_touched_files_reuse_the_cache_and_keep_their_sources(computed_chunks):
    before = load_toy_sample(write_toy_file("toys.root", 30))
    os.utime(Path("toys.root").rename("other.root"), (1, 1))
    after = load_toy_sample("other.root")
    assert (computed_chunks, after.sources) == (["toys.root"], before.sources)
    assert get_contents(after) == get_contents(load_toy_sample("other.root", cache="empty"))


def test_cache_is_invalidated_by_any_source_file_or_library(computed_chunks, monkeypatch):
    package = shutil.copytree(Path(cache.__file__).parents[1], "package", ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(cache, "__file__", f"{package}/datasets/cache.py")
    versions = [cache.compute_code_version()]
    for name in ("datasets/inputs.py", "datasets/labels.py", "kernels/jrm.py"):
        Path(package, name).write_text("changed = True")
        versions.append(cache.compute_code_version())
    monkeypatch.setattr(cache, "version", lambda name: "0")
    write_toy_file("toys.root", 4)
    for version in [*versions, cache.compute_code_version()]:
        monkeypatch.setattr(cache, "CODE_VERSION", version)
        load_toy_sample()
    assert len(computed_chunks) == 5


def test_skipped_file_is_retried_and_the_other_files_are_reused(computed_chunks, failing_files):
    files = [write_toy_file("a.root", 20, 1, label=np.full(20, 7)), write_toy_file("b.root", 20, 2)]
    options = {"chunk_size": 10, "skip_bad_files": True}
    failing_files.add("a.root")
    sample = load_toy_sample(files, **options)
    assert (sample.class_counts, len(sample.sources)) == ({"0": 10, "1": 10}, 1)
    computed_chunks.clear()
    assert get_contents(load_toy_sample(files, **options)) == get_contents(sample)
    assert set(computed_chunks) == {"a.root"}
    failing_files.clear()
    assert load_toy_sample(files, **options).class_counts == {"0": 10, "1": 10, "7": 20}


def test_skipping_every_input_raises(computed_chunks, failing_files):
    failing_files.add(Path(write_toy_file("toys.root", 20)).name)
    with pytest.raises(JetsymError, match=r"No input could be used.*unavailable"):
        load_toy_sample(chunk_size=10, skip_bad_files=True)


def test_empty_input_is_ignored():
    with uproot.recreate("empty.root") as file:
        file.mktree("jets", {"part": "var * {pt: float32, eta: float32, phi: float32}"})
    assert get_contents(load_toy_sample(["empty.root", write_toy_file("toys.root", 20)])) == get_contents(
        load_toy_sample(cache="other")
    )
    with pytest.raises(JetsymError, match="0 entries"):
        load_toy_sample("empty.root")


@pytest.mark.parametrize("first_event", [None, 1, 5000])
def test_identical_jets_in_two_files_share_an_event_key(first_event):
    """With `first_event` = 1, the event numbers and the identical jets together link all events in one chain."""
    columns = [{} if first_event is None else {"event": start + np.arange(300)} for start in (0, first_event)]
    particles, _ = make_toy_jets(300)
    write_toy_file("a.root", 300, **columns[0])
    write_toy_file("b.root", 300, part=ak.values_astype(particles[:, ::-1], np.float32), **columns[1])
    sample = load_toy_sample(["a.root", "b.root"])
    assert sample.event[:300].tolist() == sample.event[300:].tolist()
    assert len(set(sample.event)) == sample.duplicate_count == 300
    assert "300 are duplicates" in describe_sample(sample)


def test_constant_event_number_is_treated_as_absent():
    expected = load_toy_sample(write_toy_file("toys.root", 40)).event.tolist()
    assert load_toy_sample(write_toy_file("toys.root", 40, event=np.zeros(40, int))).event.tolist() == expected


def test_restarting_event_counter_keeps_only_true_events_together():
    files = []
    for seed in range(12):
        Path(str(seed)).mkdir()
        files.append(write_toy_file(f"{seed}/toys.root", 12, seed, event=np.arange(12) // 3))
    keys = load_toy_sample(files).event.reshape(-1, 3)
    assert (keys == keys[:, :1]).all()
    assert len(set(keys[:, 0])) == 48


def test_same_event_with_different_jets_in_two_files_shares_a_key():
    sample = load_toy_sample([write_toy_file(f"{seed}.root", 30, seed, event=np.arange(30) // 3) for seed in (0, 1)])
    assert sample.event[:30].tolist() == sample.event[30:].tolist()
    assert (len(set(sample.event)), sample.duplicate_count) == (10, 0)
