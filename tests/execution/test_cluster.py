"""Runs on dask. As on a batch system, workers are separate processes, in other directories, with no numba cache."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import awkward as ak
import dask
import numba
import pytest
from distributed import Client
from ntuple_files import apply_weights, make_events, write_flat, write_pfnano
from run_helpers import (
    BIN_DIRECTORY,
    CountingTagger,
    assert_same,
    collect_results,
    list_all_files,
    read_output,
    run_features,
    start_command,
    wait_until,
)

from coffea_jetsym import JetsymError
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions
from coffea_jetsym.ntuples import ReadOptions

PARTICLE_COUNTS = ak.num(apply_weights(make_events()), axis=2)


@contextmanager
def start_dask_process(directory, *arguments, **environment):
    directory.mkdir()
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "HOME": "/dev/null"} | environment
    command = [
        BIN_DIRECTORY / "dask",
        *arguments,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_scheduler(directory):
    with start_dask_process(directory, "scheduler", "--port", "0", "--scheduler-file", "address.json") as process:
        wait_until(
            lambda: (directory / "address.json").exists() and (directory / "address.json").read_text().endswith("}")
        )
        yield process, json.loads((directory / "address.json").read_text())["address"]


def start_worker(directory, address):
    # numba's only cache directory cannot be created.
    cache_environment = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "/dev/null/cache",
    }
    return start_dask_process(
        directory, "worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".", **cache_environment
    )


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        _, address = stack.enter_context(start_scheduler(directory / "scheduler"))
        for name in ("one", "two"):
            stack.enter_context(start_worker(directory / name, address))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


def test_relative_paths_resolve_in_the_client_working_directory(address, tmp_path):
    write_pfnano(tmp_path / "nano.root")
    arguments = "nano.root", "-o", "out", "--features", "n_particles", "--chunk-size", 5, "--scheduler", address
    with start_command("features", *arguments, cwd=tmp_path) as command:
        _, stderr = command.communicate(timeout=200)
    assert command.returncode == 0, stderr
    assert (
        read_output(tmp_path / "out" / "nano.features.root", "FatJet_n_particles").tolist() == PARTICLE_COUNTS.tolist()
    )


def test_existing_client_is_used_and_left_open(address, tmp_path):
    with Client(address, set_as_default=False) as client:
        run_features(write_pfnano(tmp_path / "nano.root"), tmp_path, CountingTagger(), client=client, chunk_size=3)
        assert client.submit(abs, -1).result() == 1
    assert_same(read_output(tmp_path / "nano.scores.root", "FatJet_score_many"), PARTICLE_COUNTS / 40)


def test_worker_error_propagates_with_its_message(address, tmp_path):
    with pytest.raises(JetsymError, match=r"nano\.root: There is no jet collection .* 'Fat'. Available"):
        run_features(write_pfnano(tmp_path / "nano.root"), tmp_path, scheduler=address, jets="Fat")


def test_script_without_main_guard_runs_with_local_workers(tmp_path):
    write_pfnano(tmp_path / "nano.root")
    code = "from coffea_jetsym import run; print(run('nano.root', 'sum_pt', output='out', workers=2)['jets'], __file__)"
    (script := tmp_path / "script.py").write_text(code)
    result = subprocess.run(
        [BIN_DIRECTORY / "python", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert result.stdout == f"62 {script}\n", result.stderr


USER_POOL_SCRIPT = """
import multiprocessing, os, signal, sys
import coffea_jetsym

def describe_process():
    ignores_interrupts = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    return ignores_interrupts, dict(os.environ), "numba" in sys.modules, "this" in sys.modules

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_forkserver_preload(["this"])
    import distributed
    environment = dict(os.environ)
    coffea_jetsym.run("nano.root", "sum_pt", output="out", workers=2, progress=False)
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert pool.apply(describe_process) == (False, environment, False, True)
"""


def test_local_workers_leave_the_users_process_pools_unchanged(tmp_path):
    write_pfnano(tmp_path / "nano.root")
    (script := tmp_path / "script.py").write_text(USER_POOL_SCRIPT)
    result = subprocess.run(
        [BIN_DIRECTORY / "python", script], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_local_workers_compile_awkward_code_and_exit_with_the_runner(tmp_path, monkeypatch):
    def inspect_worker(chunk):
        length = numba.njit(lambda array: len(array))(chunk.particles)
        return os.getpid(), length, os.environ["OMP_NUM_THREADS"], os.environ["JETSYM_TEST"], "sympy" in sys.modules

    monkeypatch.setenv("JETSYM_TEST", "inherited")
    with ChunkRunner(ExecutionOptions(workers=2, progress=False)) as runner:
        files = runner.inspect_files(write_flat(tmp_path / "flat.root"), ReadOptions())
        ((pid, *state),) = collect_results(runner, inspect_worker, files)
    # sympy is imported if numba stops honouring the private flag that the fork server sets.
    assert state == [200, "1", "inherited", False]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


class WorkerKillingTagger(CountingTagger):
    def __reduce__(self):
        return os._exit, (1,)


def test_task_that_kills_every_worker_raises_despite_skip_bad_files(tmp_path):
    thread_limit = os.environ.get("OMP_NUM_THREADS")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        pytest.raises(JetsymError, match=r"Workers died repeatedly on entries 0 to 200 of .*flat\.root"),
    ):
        run_features(
            write_flat(tmp_path / "flat.root"), tmp_path / "out", WorkerKillingTagger(), workers=2, skip_bad_files=True
        )
    assert list_all_files(tmp_path / "out") == []
    assert os.environ.get("OMP_NUM_THREADS") == thread_limit


def test_worker_timeout_and_lost_or_unreachable_scheduler_raise(tmp_path):
    input_path, output_directory = write_flat(tmp_path / "flat.root", 2000), tmp_path / "out"
    with start_scheduler(tmp_path / "scheduler") as (process, address):
        with pytest.raises(JetsymError, match="has had no workers"):
            run_features(input_path, output_directory, scheduler=address, wait=0.1)

        class SchedulerKillingTagger(CountingTagger):
            def __reduce__(self):  # pickled once the files have been opened
                process.kill()
                return CountingTagger, ()

        with start_worker(tmp_path / "worker", address), pytest.raises(JetsymError, match="scheduler was lost"):
            run_features(input_path, output_directory, SchedulerKillingTagger(), scheduler=address, chunk_size=10)
    assert list_all_files(output_directory) == []

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(JetsymError, match="Cannot reach"),
    ):
        run_features(input_path, output_directory, scheduler=address)
