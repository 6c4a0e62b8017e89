"""Fault injection on real processes. A run must write correct outputs, or exit non-zero and name the cause."""

import json
import os
import resource
import shutil
import signal

import psutil
import pytest
import uproot
from ntuple_files import make_jets, write_atlas, write_energyflow, write_flat, write_pfnano
from run_helpers import (
    FIELD,
    assert_same,
    collect_results,
    compute_expected_field,
    list_all_files,
    list_visible_files,
    read_output,
    run_features,
    start_command,
    wait_until,
)

from coffea_jetsym import JetsymError
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions
from coffea_jetsym.ntuples import ReadOptions

JET_COUNT = 600


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    return [write_flat(directory / f"{seed}.root", JET_COUNT, seed, basket=100) for seed in range(3)]


def start_features_command(inputs, output_directory, *options, chunk_size=5, **popen_options):
    """Start `jetsym features`. The small `chunk_size` makes it run long enough to inject a fault."""
    return start_command(
        "features",
        *inputs,
        "-o",
        output_directory,
        "--features",
        FIELD,
        "--radius",
        0.4,
        "--chunk-size",
        chunk_size,
        *options,
        **popen_options,
    )


def assert_complete(output_directory):
    assert list_all_files(output_directory) == [
        "0.features.root",
        "1.features.root",
        "2.features.root",
        "features.report.json",
    ]
    for seed in range(3):
        assert_same(
            read_output(output_directory / f"{seed}.features.root", f"jet_{FIELD}"),
            compute_expected_field(make_jets(JET_COUNT, seed), 0.4),
        )
    report = json.loads((output_directory / "features.report.json").read_text())
    assert (report["status"], report["jets"]) == ("complete", 3 * JET_COUNT)


def is_writing_second_file(output_directory):
    """Whether the first friend file is recorded, and a chunk of the second is stored by the client or by a worker."""
    temporary_files = [*output_directory.glob(".1.features.root.*"), *output_directory.glob(".*.scratch/[!m]*")]
    return temporary_files and (output_directory / "features.report.json").exists()


def test_run_completes_after_a_worker_is_killed(inputs, tmp_path):
    with start_features_command(inputs, tmp_path, "--workers", 2) as command:
        wait_until(lambda: is_writing_second_file(tmp_path))
        workers = [child for child in psutil.Process(command.pid).children(recursive=True) if not child.children()]
        assert len(workers) == 2
        workers[0].kill()
        _, stderr = command.communicate(timeout=120)
    assert command.returncode == 0, stderr
    assert_complete(tmp_path)


@pytest.mark.parametrize(("signal_number", "workers"), [(signal.SIGKILL, 2), (signal.SIGTERM, 1), (signal.SIGINT, 2)])
def test_run_resumes_after_the_client_is_killed(inputs, tmp_path, signal_number, workers):
    with start_features_command(inputs, tmp_path, "--workers", workers, start_new_session=True) as command:
        wait_until(lambda: is_writing_second_file(tmp_path))
        children = psutil.Process(command.pid).children(recursive=True)
        (os.killpg if signal_number == signal.SIGINT else os.kill)(
            command.pid, signal_number
        )  # Ctrl-C reaches the whole group
        _, stderr = command.communicate(timeout=60)
    assert command.returncode != 0
    assert "Traceback" not in stderr
    assert list_visible_files(tmp_path) == ["0.features.root", "features.report.json"]
    report = json.loads((tmp_path / "features.report.json").read_text())
    assert report["status"] == ("running" if signal_number == signal.SIGKILL else "failed")
    assert report["pending"] == list(map(str, inputs[1:]))
    _, remaining_children = psutil.wait_procs(children, timeout=1)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in remaining_children)

    report = run_features(inputs, tmp_path, radius=0.4)
    assert [file["status"] for file in report["files"]] == ["kept", "written", "written"]
    assert_complete(tmp_path)


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_write_error_raises_despite_skip_bad_files(inputs, tmp_path, format, monkeypatch):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the size limit would truncate .pyc files
    run_features(inputs[0], tmp_path / "warm", radius=0.4)  # fill numba's cache before the size limit
    with start_features_command(
        inputs, tmp_path / "out", "--skip-bad-files", "--format", format, preexec_fn=limit_file_size
    ) as command:
        _, stderr = command.communicate(timeout=120)
    assert command.returncode == 1
    assert f"Cannot write {tmp_path}/out/0.features.{format}: File too large" in stderr
    assert "Traceback" not in stderr
    assert list_all_files(tmp_path / "out") == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")  # noqa: PTH110
def test_full_disk_keeps_finished_outputs(inputs, tmp_path, monkeypatch):
    format = "parquet"  # uproot resizes its file, which a device does not allow
    monkeypatch.setattr("secrets.token_hex", lambda _: "x")
    (tmp_path / f".1.features.{format}.x.part").symlink_to("/dev/full")
    with pytest.raises(JetsymError, match=f"Cannot write .*1.features.{format}: No space left on device"):
        run_features(inputs, tmp_path, radius=0.4, skip_bad_files=True, format=format)
    assert list_all_files(tmp_path) == [f"0.features.{format}", "features.report.json"]
    report = json.loads((tmp_path / "features.report.json").read_text())
    assert (report["status"], report["skipped"], len(report["pending"])) == ("failed", [], 2)


@pytest.mark.parametrize(
    "write_input",
    [
        write_pfnano,
        lambda path: write_pfnano(path, kind="rntuple"),
        lambda path: write_pfnano(path, kind="parquet"),
        write_atlas,
        write_energyflow,
    ],
)
@pytest.mark.parametrize("kept_fraction", [0.01, 0.6, 0.999])
def test_truncated_input_raises_in_every_format(tmp_path, write_input, kept_fraction):
    path = write_input(tmp_path / "cut.npz")
    os.truncate(path, int(path.stat().st_size * kept_fraction))
    with pytest.raises(JetsymError, match=r"cut\.npz: .*truncated"):
        run_features(path, tmp_path / "out")
    assert list_all_files(tmp_path / "out") == []


def damage_last_basket(path):
    with uproot.open(path) as file:
        branch = file["jets"]["part_eta"]
        position = int(branch.member("fBasketSeek")[branch.num_baskets - 1])
    with path.open("r+b") as file:
        file.seek(position + 200)
        file.write(bytes(100))


@pytest.mark.parametrize("workers", [1, 2])
def test_every_skipped_file_is_listed_with_its_reason(inputs, tmp_path, workers):
    bad_paths = {name: tmp_path / f"{name}.root" for name in ("missing", "empty", "text", "cut", "no_jets", "damaged")}
    bad_paths["empty"].touch()
    bad_paths["text"].write_text("<html>Not found</html>")
    bad_paths["cut"].write_bytes(inputs[0].read_bytes()[:-5000])
    with uproot.recreate(bad_paths["no_jets"]) as file:
        file.mktree("Events", {"MET_pt": "float32"}).extend({"MET_pt": [1.0]})
    damage_last_basket(shutil.copy(inputs[0], bad_paths["damaged"]))
    output_directory = tmp_path / "out"
    options = "--skip-bad-files", "--workers", workers
    with start_features_command(
        [inputs[0], *bad_paths.values(), *inputs[1:]], output_directory, *options, chunk_size=100
    ) as command:
        _, stderr = command.communicate(timeout=120)
    assert command.returncode == 0, stderr
    assert "Skipped 6 files" in stderr
    assert_complete(output_directory)
    reasons = {
        entry["input"]: entry["reason"]
        for entry in json.loads((output_directory / "features.report.json").read_text())["skipped"]
    }
    for path, cause in zip(
        bad_paths.values(), ["no such file", "empty", "not a ROOT", "truncated", "MET_pt", "damaged"], strict=True
    ):
        assert cause in reasons[str(path)]


def test_corrupt_basket_raises_and_leaves_no_partial_output(inputs, tmp_path):
    damage_last_basket(damaged := shutil.copy(inputs[1], tmp_path / "damaged.root"))
    with pytest.raises(JetsymError, match=r"damaged\.root: It cannot be read"):
        run_features([inputs[0], damaged], tmp_path / "out", radius=0.4, chunk_size=100)
    assert list_all_files(tmp_path / "out") == ["0.features.root", "features.report.json"]
    with pytest.raises(JetsymError, match="No input could be used"):
        run_features(damaged, tmp_path / "other", radius=0.4, skip_bad_files=True)


def test_missing_radius_raises_despite_skip_bad_files(inputs, tmp_path):
    with pytest.raises(JetsymError, match=r"0\.root: The jet radius is not known"):
        run_features(inputs, tmp_path, skip_bad_files=True)


def test_input_replaced_after_inspection_raises(inputs, tmp_path):
    path = shutil.copy(inputs[0], tmp_path / "growing.root")
    with ChunkRunner(ExecutionOptions(progress=False)) as runner:
        files = runner.inspect_files(path, ReadOptions())
        write_flat(tmp_path / "new.root", 2 * JET_COUNT).replace(path)
        with pytest.raises(JetsymError, match="changed while it was being read"):
            collect_results(runner, len, files)
