"""Who writes a friend file, on a cluster of real worker processes, and outputs at URLs."""

import os
import resource
from contextlib import contextmanager
from pathlib import Path

import fsspec
import pytest
from distributed import Client, LocalCluster, get_worker
from ntuple_files import write_pfnano
from run_helpers import FIELD, list_all_files, read_output, run_features

from coffea_jetsym import JetsymError, read_images
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions
from coffea_jetsym.friends import encoding, storage
from coffea_jetsym.friends.writing import FriendWriter

FEATURES = f"{FIELD},images"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def fileset(tmp_path_factory):
    """Inputs with 8 chunks, 1 chunk and no entries at `chunk_size=5`."""
    directory = tmp_path_factory.mktemp("writing")
    entry_counts = {"large": 40, "small": 4, "empty": 0}
    return {"tt": [write_pfnano(directory / f"{name}.root", count) for name, count in entry_counts.items()]}


@pytest.fixture(scope="module")
def expected_rows(fileset, tmp_path_factory):
    """The rows of each input, encoded in one piece."""
    report = run_features(fileset, tmp_path_factory.mktemp("expected"), FEATURES)
    return {file["input"]: read_output(Path(report["folder"], file["output"])).tolist() for file in report["files"]}


@pytest.fixture
def client_writes(monkeypatch):
    """The friend files whose bytes this process writes."""
    names, write_atomically = [], storage.Storage.write_atomically

    def record_write(self, name, **options):
        names.extend([name] if name.startswith("tt/") else [])
        return write_atomically(self, name, **options)

    monkeypatch.setattr(storage.Storage, "write_atomically", record_write)
    return names


def assert_complete(report, directory, expected_rows):
    assert list_all_files(directory) == ["features.report.json", "tt"]
    assert len(list_all_files(directory / "tt")) == len(report["files"]) == len(expected_rows)
    for file in report["files"]:
        assert read_output(directory / file["output"]).tolist() == expected_rows[file["input"]]


@contextmanager
def patch_workers(client, owner, name, make_replacement):
    """Replace `owner.name` on every worker by `make_replacement(original)`."""

    def apply_patch(dask_worker):
        dask_worker.original = getattr(owner, name)
        setattr(owner, name, make_replacement(dask_worker.original))

    client.run(apply_patch)
    yield
    client.wait_for_workers(2, timeout=120)
    client.run(lambda dask_worker: setattr(owner, name, vars(dask_worker).pop("original", getattr(owner, name))))


@pytest.mark.parametrize("format", ["root", "parquet"])
@pytest.mark.parametrize("prefix", ["", "local://"])
def test_workers_write_where_they_reach_the_output(
    client, fileset, expected_rows, client_writes, tmp_path, prefix, format
):
    report = run_features(fileset, f"{prefix}{tmp_path}", FEATURES, client=client, chunk_size=5, format=format)
    assert_complete(report, tmp_path, expected_rows)
    assert (client_writes, report["folder"]) == ([], f"{prefix}{tmp_path}")


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_client_writes_where_workers_do_not_reach(client, fileset, expected_rows, client_writes, tmp_path, format):
    url = f"memory://{tmp_path.name}"  # each process has its own
    report = run_features(fileset, url, FEATURES, client=client, chunk_size=5, format=format)
    fsspec.filesystem("memory").get(f"{url}/", tmp_path, recursive=True)
    assert_complete(report, tmp_path, expected_rows)
    assert len(client_writes) == 3


@pytest.mark.parametrize("unreached_task", ["encode_task", "run_join_task"])
def test_client_joins_if_only_some_workers_reach_the_output(
    client, fileset, expected_rows, client_writes, tmp_path, unreached_task
):
    def is_unreached():
        key = get_worker().get_current_task()
        return key.startswith("run_join_task") if unreached_task == "run_join_task" else key.endswith("-3")

    def make_replacement(original):
        return lambda self: original(self) and not is_unreached()

    with patch_workers(client, encoding.FriendEncoder, "can_reach_scratch", make_replacement):
        report = run_features(fileset, tmp_path, FEATURES, client=client, chunk_size=5)
    assert_complete(report, tmp_path, expected_rows)
    assert client_writes == ["tt/large.features.root"]


@contextmanager
def limit_file_size(run_in_process, byte_count):
    """Make larger writes fail, as on a full disk. Python ignores SIGXFSZ."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    run_in_process(resource.setrlimit, resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        run_in_process(resource.setrlimit, resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_client_writes_if_the_workers_writes_fail(client, fileset, expected_rows, tmp_path):
    with limit_file_size(client.run, 1000):
        report = run_features(fileset, tmp_path, FEATURES, client=client, chunk_size=5)
    assert_complete(report, tmp_path, expected_rows)


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_full_disk_during_a_join_raises_and_keeps_finished_files(client, fileset, tmp_path, monkeypatch, prefix):
    large_path, small_path, _ = fileset["tt"]
    report = run_features([small_path, large_path], tmp_path / "sizes", FEATURES, chunk_size=5)
    limit = sum((tmp_path / "sizes" / file["output"]).stat().st_size for file in report["files"]) // 2
    join_chunks = FriendWriter.join_chunks

    def join_with_limit(*arguments):
        with limit_file_size(lambda function, *values: function(*values), limit):
            join_chunks(*arguments)

    monkeypatch.setattr(FriendWriter, "join_chunks", join_with_limit)
    options = {"client": client, "chunk_size": 5, "skip_bad_files": True}
    with limit_file_size(client.run, limit), pytest.raises(JetsymError, match=r"Cannot write .*large.*too large"):
        run_features([small_path, large_path], f"{prefix}{tmp_path}/out", FEATURES, **options)
    assert list_all_files(tmp_path / "out") == ["features.report.json", "small.features.root"]


def test_damaged_chunk_raises(client, fileset, tmp_path):
    def make_replacement(original):
        def store_damaged_chunk(self, chunk):
            chunk = original(self, chunk)
            os.truncate(self.storage.get_url(chunk.stored_name), 1000)
            return chunk

        return store_damaged_chunk

    with (
        patch_workers(client, encoding.FriendEncoder, "store_chunk", make_replacement),
        pytest.raises(JetsymError, match="missing or damaged"),
    ):
        run_features(fileset["tt"][0], tmp_path, client=client, chunk_size=5, skip_bad_files=True)
    assert list_all_files(tmp_path) == []


def test_join_survives_a_worker_killed_before_it_reports(client, fileset, expected_rows, tmp_path):
    def make_replacement(original):
        def remove_and_exit(storage, chunks):  # the task is repeated without its first chunk
            original(storage, chunks[:1])
            (tmp_path / "killed").touch(exist_ok=False)
            os._exit(1)

        return lambda *arguments: (original if (tmp_path / "killed").exists() else remove_and_exit)(*arguments)

    def patch_module(dask_worker):
        from coffea_jetsym.friends import encoding

        encoding.remove_stored_chunks = make_replacement(encoding.remove_stored_chunks)

    client.run(patch_module)
    report = run_features(fileset, tmp_path / "out", FEATURES, client=client, chunk_size=5)
    assert (tmp_path / "killed").exists()
    assert_complete(report, tmp_path / "out", expected_rows)


def test_scheduler_sees_the_backlog_only_if_results_are_small(client):
    def count_submitted_tasks(result_size):
        submitted = []
        with ChunkRunner(ExecutionOptions(client=client)) as runner:
            getters = runner.pool.map_tasks(bytes, (submitted.append(0) or result_size for _ in range(40)))
            next(getters)()
            next(getters)
        return len(submitted)

    client.wait_for_workers(2, timeout=120)
    assert count_submitted_tasks(10) == 40
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("coffea_jetsym.execution.cluster._MAX_RESULT_BYTES_PER_THREAD", 3500)
        assert count_submitted_tasks(1000) == 7


@pytest.fixture
def output_url(tmp_path):
    return f"local://{tmp_path}/out"


def test_run_at_a_url_resumes_and_replaces(output_url, tmp_path, run_command):
    paths = [write_pfnano(tmp_path / name, 10) for name in ("a.root", "b[1].root")]
    run_features({"tt": paths}, output_url, FEATURES, chunk_size=5)
    write_pfnano(paths[1], 12)
    report = run_features({"tt": paths}, output_url + "/", FEATURES)
    assert [file["status"] for file in report["files"]] == ["kept", "written"]
    assert len(read_images(f"{report['folder']}/{report['files'][1]['output']}")) == 12
    assert f"Output: {output_url}/tt/a.features.root" in run_command(f"features {paths[0]} -o {output_url} --overwrite")
    assert list_all_files(tmp_path / "out" / "tt") == ["a.features.root", "b_1_.features.root"]


def test_rename_replaces_a_file_on_a_server_that_cannot(output_url, tmp_path, monkeypatch):
    def move_without_replacing(self, source, target):
        os.link(source, target)
        Path(source).unlink()

    monkeypatch.setattr("fsspec.implementations.local.LocalFileSystem.mv", move_without_replacing)
    directory = storage.open_storage(output_url)
    directory.make_directory("")
    for value in (1, 2):
        directory.write_json("a", value)
    assert (directory.read_bytes("a"), list_all_files(tmp_path / "out")) == (b"2\n", ["a"])


@pytest.mark.parametrize(
    ("url", "message"), [("unknown://host/out", "cannot be opened"), ("memory://out?token=1", "has a query")]
)
def test_unusable_output_url_raises(fileset, url, message):
    with pytest.raises(JetsymError, match=message):
        run_features(fileset, url)
