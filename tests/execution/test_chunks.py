import os
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from ntuple_files import make_jets, write_atlas, write_flat, write_pfnano
from run_helpers import FIELD, assert_same, collect_results, compute_expected_field, read_output, run_features

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions, file_access, inspection
from coffea_jetsym.ntuples import ReadOptions
from coffea_jetsym.training import architecture
from coffea_jetsym.workflows import Source


@pytest.fixture
def plan_chunk_offsets(tmp_path, monkeypatch):
    """Return a function that plans the chunks of a 3,000-jet file, with a target size of 200 entries."""
    monkeypatch.setattr("coffea_jetsym.execution.inspection._MAX_TARGET_ENTRY_COUNT", 200)

    def inspect_flat_file(chunk_size=None, **write_options):
        with ChunkRunner(ExecutionOptions(chunk_size=chunk_size, progress=False)) as runner:
            (file,) = runner.inspect_files(write_flat(tmp_path / "flat", 3000, **write_options), ReadOptions())
        assert (file.chunk_offsets[0], file.chunk_offsets[-1]) == (0, 3000)
        return np.array(file.chunk_offsets)

    return inspect_flat_file


@pytest.mark.parametrize("kind", ["ttree", "rntuple"])
@pytest.mark.parametrize("basket_size", [70, 500])
def test_chunk_offsets_align_with_baskets(plan_chunk_offsets, kind, basket_size):
    offsets = plan_chunk_offsets(kind=kind, basket=basket_size)
    assert not (offsets[:-1] % basket_size).any()
    assert np.diff(offsets).max() <= max(basket_size, 300)


@pytest.mark.parametrize("kind", ["ttree", "parquet"])
def test_single_basket_is_split_near_the_target_size(plan_chunk_offsets, kind):
    assert 100 < np.diff(plan_chunk_offsets(kind=kind)).max() <= 200


def test_chunks_do_not_exceed_chunk_size(plan_chunk_offsets):
    assert np.diff(plan_chunk_offsets(64, basket=70)).max() == 64


def write_empty_file(path, kind):
    if kind == "root":
        with uproot.recreate(path) as file:
            file.mktree("Events", {"unrelated": "float32"})
    elif kind == "hdf5":
        h5py.File(path, "w").close()
    elif kind == "npz":
        with path.open("wb") as file:
            np.savez(file)
    else:
        names = ["part_pt", "part_eta", "part_phi"] if kind == "untyped parquet" else []
        pq.write_table(pa.table({name: [] for name in names}), path)
    return path


@pytest.mark.parametrize("kind", ["root", "hdf5", "npz", "parquet", "untyped parquet"])
def test_empty_input_gets_an_output_with_the_branches_of_the_others(kind, tmp_path):
    inputs = [write_empty_file(tmp_path / "empty", kind), write_pfnano(tmp_path / "nano.root")]
    report = run_features(inputs, tmp_path / "out")
    assert [(file["input"], file["entries"]) for file in report["files"]] == [(str(inputs[0]), 0), (str(inputs[1]), 40)]
    empty_friend, full_friend = (read_output(tmp_path / "out" / file["output"]) for file in report["files"])
    assert (len(empty_friend), empty_friend.fields) == (0, full_friend.fields)
    assert {file["status"] for file in run_features(inputs, tmp_path / "out")["files"]} == {"kept"}


@pytest.mark.parametrize("with_tagger", [False, True])
def test_empty_input_alone_gives_zero_entries(with_tagger, tmp_path):
    features = jetsym.Tagger.load(Path(__file__).parents[1] / "format_1/taggers/pfn") if with_tagger else FIELD
    report = run_features(write_empty_file(tmp_path / "empty.root", "root"), tmp_path / "out", features)
    assert (report["status"], report["entries"], len(report["files"])) == ("complete", 0, 1)


def test_empty_input_adds_nothing_to_a_training_sample(tmp_path):
    inputs = [write_empty_file(tmp_path / "empty.root", "root"), write_flat(tmp_path / "flat.root")]
    source = Source.of(inputs, {"label": "label", "radius": 0.4, "cache": tmp_path / "cache", "progress": False})
    assert len(source.sample(architecture("pfn").needs)) == 200


def test_variable_length_hdf5_gives_the_same_features(tmp_path):
    particles = make_jets()
    with h5py.File(tmp_path / "lists.h5", "w") as file:
        for name in ("pt", "eta", "phi"):
            dataset = file.create_dataset(f"part_{name}", (len(particles),), h5py.vlen_dtype("f8"))
            for index, row in enumerate(particles[name].tolist()):
                dataset[index] = row
    run_features(tmp_path / "lists.h5", tmp_path, radius=0.4)
    assert_same(read_output(tmp_path / "lists.features.root", f"jet_{FIELD}"), compute_expected_field(particles, 0.4))


@pytest.mark.parametrize("is_linked", [False, True])
def test_touched_input_is_read_and_edited_input_raises(is_linked, tmp_path, monkeypatch):
    path = data_path = write_atlas(tmp_path / "data.h5")
    if is_linked:
        with h5py.File(data_path) as data, h5py.File(path := tmp_path / "links.h5", "w") as links:
            links.update({name: h5py.ExternalLink(data_path.name, name) for name in data})
    hashed_urls, compute_identity = [], inspection.compute_identity
    for module in (inspection, file_access):
        monkeypatch.setattr(module, "compute_identity", lambda url: hashed_urls.append(url) or compute_identity(url))
    with ChunkRunner(ExecutionOptions(chunk_size=50, progress=False)) as runner:
        files = runner.inspect_files(path, ReadOptions())

        def count_jets():
            return sum(collect_results(runner, len, files))

        assert (count_jets(), len(hashed_urls)) == (200, 1)
        os.utime(data_path, (1, 1))
        assert (count_jets(), len(hashed_urls)) == (200, 2)
        data_path.write_bytes(data_path.read_bytes().replace(np.full(200, 0.5).tobytes(), np.ones(200).tobytes()))
        with pytest.raises(JetsymError, match="changed while it was being read"):
            count_jets()
