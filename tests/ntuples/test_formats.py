"""Each format is read with the values that its library returns, and is identified by its content."""

import os
import pickle
import shutil
import zipfile
from contextlib import closing

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from coffea_jetsym import JetsymError
from coffea_jetsym.ntuples import InputFileError
from coffea_jetsym.ntuples.formats import compute_identity, open_reader

VALUES = np.arange(12.0).reshape(4, 3)


def read_column(path, name, start=0, stop=None, tree=None):
    with closing(open_reader(str(path), tree)) as reader:
        return reader.get_columns(start, reader.entry_count if stop is None else stop)[name].tolist()


def write_hdf5(path, values, **options):
    with h5py.File(path, "w", **options) as file:
        file["x"] = values
    return path


def write_root(path, values, **options):
    with uproot.recreate(path, **options) as file:
        file.mktree("tree", {"x": values.dtype}).extend({"x": values})
    return path


def write_npz(path, values):
    with path.open("wb") as file:
        np.savez(file, x=values)


def write_parquet(path, values):
    pq.write_table(pa.table({"x": values}), path, compression="none", use_dictionary=False)


def write_virtual(path, source_name, shape=VALUES.shape, dataset_name="x"):
    layout = h5py.VirtualLayout(shape, float)
    layout[:] = h5py.VirtualSource(source_name, dataset_name, shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    return path


def write_external_link(path, source_name):
    with h5py.File(path, "w") as file:
        file["group"] = h5py.ExternalLink(source_name, "/")
        file["x"] = h5py.SoftLink("/group/x")
    return path


@pytest.mark.parametrize("write", [write_root, write_parquet, write_hdf5, write_npz])
def test_identity_depends_on_content_only(write, tmp_path):
    path, values = tmp_path / "file", np.random.default_rng(0).random(100_000)
    write(path, values)
    original = compute_identity(str(path))
    copy = shutil.copy(path, tmp_path / "copy")
    os.utime(copy, (1, 1))
    assert compute_identity(str(copy)) == original

    values[[50_000, 50_001]] = values[[50_001, 50_000]]
    write(copy, values)
    assert compute_identity(str(copy)) != original


def test_identity_changes_when_root_file_is_updated(tmp_path):
    path = write_root(tmp_path / "file.root", np.random.default_rng(0).random(100_000))
    identities = {compute_identity(str(path))}
    for text in "ab":
        with uproot.update(path) as file:
            file["notes/text"] = text
        identities.add(compute_identity(str(path)))
    assert len(identities) == 3


def test_identity_changes_when_uncompressed_root_file_is_edited(tmp_path):
    values = np.arange(100_000, dtype=">f8")
    path = write_root(tmp_path / "file.root", values.astype(float), compression=None)
    original = compute_identity(str(path))
    path.write_bytes(path.read_bytes().replace(values[50_000:50_002].tobytes(), bytes(16)))
    assert read_column(path, "x", 50_000, 50_002) == [0, 0]
    assert compute_identity(str(path)) != original


@pytest.mark.parametrize("write_inner", [write_virtual, write_external_link])
@pytest.mark.parametrize("write_outer", [write_virtual, write_external_link])
def test_hdf5_linked_files_are_read_and_identified(write_inner, write_outer, tmp_path):
    (directory := tmp_path / "original").mkdir()
    write_hdf5(directory / "data.h5", VALUES)
    write_inner(directory / "inner.h5", "data.h5")
    original = compute_identity(str(write_outer(directory / "outer.h5", "inner.h5")))

    path = directory.rename(tmp_path / "moved") / "outer.h5"
    assert read_column(path, "x", 1, 3) == VALUES[1:3].tolist()
    assert compute_identity(str(path)) == original

    write_hdf5(path.with_name("data.h5"), -VALUES)
    assert compute_identity(str(path)) != original


@pytest.mark.parametrize("write", [write_virtual, write_external_link])
def test_hdf5_missing_linked_file_raises(write, tmp_path):
    with pytest.raises(JetsymError, match=r"absent\.h5, which is missing"):
        read_column(write(tmp_path / "file.h5", "absent.h5"), "x")


def test_hdf5_missing_virtual_source_dataset_raises(tmp_path):
    write_hdf5(tmp_path / "data.h5", VALUES)
    with pytest.raises(JetsymError, match=r"maps to absent, which is not in .*data\.h5"):
        read_column(write_virtual(tmp_path / "file.h5", "data.h5", dataset_name="absent"), "x")


def test_hdf5_virtual_dataset_within_one_file_is_read(tmp_path):
    path = write_virtual(tmp_path / "file.h5", ".", dataset_name="stored")
    with pytest.raises(JetsymError, match="maps to stored"):
        read_column(path, "x")
    with h5py.File(path, "a") as file:
        file["stored"] = VALUES
    assert read_column(path, "x") == VALUES.tolist()


def test_hdf5_unused_broken_links_and_cycles_are_ignored(tmp_path):
    with h5py.File(write_hdf5(tmp_path / "file.h5", VALUES), "a") as file:
        file["dangling"], file["loop"] = h5py.ExternalLink("absent.h5", "/x"), h5py.SoftLink("/loop")
        file["group/root"], file["alias"] = file["/"], h5py.SoftLink("/x")
    assert read_column(tmp_path / "file.h5", "alias") == VALUES.tolist()
    with pytest.raises(JetsymError, match="dangling is a link to"):
        read_column(tmp_path / "file.h5", "dangling")


def test_hdf5_variable_length_lists_are_read(tmp_path):
    rows, record_type = [[1.0, 2.0], [], [3.0]], np.dtype([("pt", "f4"), ("id", "i4")])
    with h5py.File(tmp_path / "file.h5", "w") as file:
        lists = file.create_dataset("x", (3,), h5py.vlen_dtype("f4"))
        nested = file.create_dataset("nested", (3, 2), h5py.vlen_dtype("f4"))
        records = file.create_dataset("part", (3,), h5py.vlen_dtype(record_type))
        for index, row in enumerate(rows):
            if row:
                lists[index] = nested[index, 1] = np.array(row, "f4")
                records[index] = np.array([(pt, 22) for pt in row], record_type)
    assert read_column(tmp_path / "file.h5", "x") == read_column(tmp_path / "file.h5", "part_pt") == rows
    assert read_column(tmp_path / "file.h5", "part_id", 1, 3) == [[], [22]]
    assert read_column(tmp_path / "file.h5", "nested") == [[[], row] for row in rows]
    assert read_column(tmp_path / "file.h5", "x", 0, 0) == []


@pytest.mark.parametrize("write", [write_hdf5, write_npz])
@pytest.mark.parametrize("dtype", [">f2", ">f8", ">i4", "longdouble"])
def test_any_byte_order_precision_and_memory_order_is_read(write, dtype, tmp_path):
    write(tmp_path / "file", np.asfortranarray(VALUES, dtype))
    assert read_column(tmp_path / "file", "x", 1, 3) == VALUES[1:3].tolist()


@pytest.mark.parametrize("dtype", ["S8", h5py.string_dtype()])
def test_hdf5_strings_are_decoded(dtype, tmp_path):
    path = write_hdf5(tmp_path / "file.h5", np.array(["Hγγ".encode(), b"\xe9"], dtype))
    assert read_column(path, "x") == ["Hγγ", r"\xe9"]


def test_hdf5_with_user_block_is_detected(tmp_path):
    assert read_column(write_hdf5(tmp_path / "file.h5", VALUES, userblock_size=2048), "x") == VALUES.tolist()


def test_hdf5_missing_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        dataset = file.create_dataset("x", (4, 3), float, chunks=(4, 3), compression=511, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0, 0), VALUES.tobytes())
    with pytest.raises(JetsymError, match="filter 511, which is not installed"):
        read_column(tmp_path / "file.h5", "x")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npz_unicode_field_names_are_decoded(tmp_path):
    write_npz(tmp_path / "file.npz", np.array([(1.0,)], [("η", "f4")]))
    assert read_column(tmp_path / "file.npz", "x_η") == [1]


def test_unsupported_parquet_type_is_named(tmp_path):
    write_parquet(tmp_path / "file.parquet", pa.array([1], pa.decimal128(5)))
    with pytest.raises(JetsymError, match="type that awkward cannot read: decimal128"):
        read_column(tmp_path / "file.parquet", "x")


def test_unsupported_root_type_is_named(public_file):
    with pytest.raises(JetsymError, match=r"cannot interpret the branch Particle\.fBits"):
        read_column(public_file("events_delphes_example.root"), "Particle_fBits", 0, 1)


@pytest.mark.parametrize("exists", [False, True])
def test_input_file_error_keeps_its_fields_when_pickled(tmp_path, exists):
    path = tmp_path / "file.root"
    if exists:
        path.write_text("text")
    with pytest.raises(InputFileError, match=f"^{path}: ") as raised:
        open_reader(str(path))
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == str(raised.value)
    assert (error.url, error.is_missing, error.is_unreadable) == (str(path), not exists, not exists)


def test_zip_archive_without_arrays_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "file.npz", "w") as archive:
        archive.writestr("notes.txt", "text")
    with pytest.raises(JetsymError, match="holds no arrays"):
        read_column(tmp_path / "file.npz", "x")


def test_first_of_duplicate_root_branches_is_read(tmp_path):
    path = tmp_path / "file.root"
    with uproot.recreate(path, compression=None) as file:
        file.mktree("tree", {"name_A": "f8", "name_B": "f8"}).extend({"name_A": [1.0], "name_B": [2.0]})
    path.write_bytes(path.read_bytes().replace(b"name_B", b"name_A"))
    with uproot.open(path) as file:
        assert read_column(path, "name_A") == file["tree"]["name_A"].array().tolist() == [1]


@pytest.mark.parametrize(("names", "expected"), [(["a_b", "a_b"], 1), (["a_b", "a.b"], 1), (["a.b", "a_b"], 2)])
def test_colliding_parquet_names_prefer_exact_then_first(names, expected, tmp_path):
    pq.write_table(pa.table([[1], [2]], names=names), tmp_path / "file.parquet")
    assert read_column(tmp_path / "file.parquet", "a_b") == [expected]


def test_colliding_hdf5_names_prefer_exact(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file["a/b"], file["a_b"] = [1], [2]
    assert read_column(tmp_path / "file.h5", "a_b") == [2]


def test_tree_cycle_is_selected_as_in_uproot(tmp_path):
    with uproot.recreate(path := tmp_path / "file.root") as file:
        for value in (1, 2):
            file["tree"] = ak.Array({"x": [value]})
    assert [read_column(path, "x", tree=tree) for tree in ("tree;1", "/tree")] == [[1], [2]]
    with pytest.raises(JetsymError, match="no tree 'tree;3'"):
        read_column(path, "x", tree="tree;3")
