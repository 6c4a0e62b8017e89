"""Benchmark a whole run of `jetsym features`: overhead, scaling, memory, resuming and start-up time.

    python benchmarks/runs.py [SAMPLE.root] [--radius 0.4] [--nano PFNANO.root] [--only share,workers,...]

The large inputs repeat the jets of SAMPLE (one jet per entry), in baskets of --basket jets with ROOT's default
compression, in a temporary directory. Except in `client` and `adaptive`, the real command runs in a new process,
start-up included.

- share: one run under cProfile. The time inside compiled kernels, and inside the calls that the package makes to
  uproot, over the process's whole wall time. Profiling slows only the rest, so this is a lower bound.
- workers: the wall time with `--workers 1` and `--workers 2` on one file, for JRMs and `paper327`, the best of two.
- client: the CPU time of a process that calls `jetsym.run`, over that of two dask workers, for `paper327` on one file.
  The scheduler is in another process, and a small run first completes the imports. To make the client store the bytes,
  the workers' test of whether they see the output directory is replaced.
- adaptive: the largest size of a cluster with `adapt(minimum=1, maximum=8)`, on 40 tasks that sleep for a second.
- resume: the wall time of repeating a finished command on 5,000 files.
- memory: the largest peak resident size (Linux's VmHWM) of any of the run's processes, on two workers, with JRMs and
  images, and with `paper327`.
- start: the median wall time of five runs. The first compilation is one run with an empty numba cache.
"""

import argparse
import multiprocessing
import os
import pstats
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import awkward as ak
import psutil
import uproot
from distributed import Client, LocalCluster

import coffea_jetsym as jetsym
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions
from coffea_jetsym.ntuples import ReadOptions

JETSYM = str(Path(sys.executable).with_name("jetsym"))
SAMPLE = Path(__file__).parent.parent / "examples" / "data" / "quark_gluon.root"


def write_sample(sample: Path, path: Path, jet_count: int, basket: int) -> Path:
    with uproot.open(sample) as file:
        stored = file["jets"].arrays(filter_name="part_*")
    parts = ak.zip({name.removeprefix("part_"): stored[name] for name in stored.fields})
    parts = ak.concatenate([parts] * (basket // len(parts) + 2))
    with uproot.recreate(path) as file:
        tree = file.mktree("jets", {"part": parts.type.content})
        for start in range(0, jet_count, basket):
            first = start % (len(parts) - basket)
            tree.extend({"part": ak.to_packed(parts[first : first + min(basket, jet_count - start)])})
    return path


def measure_seconds(*command: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return time.perf_counter() - start


def measure_peak_megabytes(*command: object) -> float:
    peak = 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for process in (run, *run.children(recursive=True)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, int(status.split("VmHWM:")[1].split()[0]))
            time.sleep(0.2)
    if run.returncode:
        raise SystemExit(f"{command} failed")
    return peak * 1024 / 1e6


def start_cluster(worker_count: int) -> LocalCluster:
    return LocalCluster(n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def hide_output_directory() -> None:
    from coffea_jetsym.friends import encoding

    encoding.FriendEncoder.can_reach_scratch = lambda _: False


def measure_cpu_seconds(address: str, warm_up_path: Path, path: Path, options: dict) -> tuple[float, float]:
    """Return the CPU time of this process and that of the workers, for `paper327` on `path`."""
    with Client(address) as client, tempfile.TemporaryDirectory(dir=path.parent) as output:
        options = options | {"output": output, "client": client, "progress": False}
        jetsym.run(warm_up_path, "paper327", chunk_size=250, **options)
        worker_start, client_start = sum(client.run(time.process_time).values()), time.process_time()
        jetsym.run(path, "paper327", **options)
        return time.process_time() - client_start, sum(client.run(time.process_time).values()) - worker_start


class Benchmark:
    def __init__(self, sample: Path, radius: float, basket: int, nano: Path | None, work_directory: Path) -> None:
        self.sample, self.radius, self.basket, self.nano, self.work_directory = (
            sample,
            radius,
            basket,
            nano,
            work_directory,
        )

    def get_sample_path(self, count: int) -> Path:
        path = self.work_directory / f"{count}.root"
        return path if path.exists() else write_sample(self.sample, path, count, self.basket)

    def copy_sample(self, jet_count: int, file_count: int) -> Path:
        """Return a directory of `file_count` files with `jet_count` jets each."""
        directory = self.work_directory / f"{file_count}_files"
        directory.mkdir()
        for index in range(file_count):
            shutil.copy(self.get_sample_path(jet_count), directory / f"{index}.root")
        return directory

    def build_command(self, inputs: Path, *options: object) -> list[object]:
        """Remove the previous output, and return the arguments of `jetsym features`."""
        shutil.rmtree(self.work_directory / "out", ignore_errors=True)
        radius = () if inputs == self.nano else ("--radius", self.radius)
        return [JETSYM, "features", inputs, "-o", self.work_directory / "out", "--quiet", *radius, *options]

    def benchmark_share(self):
        profile = self.work_directory / "profile"
        command = (
            sys.executable,
            "-m",
            "cProfile",
            "-o",
            profile,
            *self.build_command(self.get_sample_path(10**6), "--workers", 1),
        )
        wall_seconds = measure_seconds(
            *command, NUMBA_ENABLE_SYS_MONITORING="1"
        )  # or the profiler would not see the kernels
        kernel_seconds = uproot_seconds = 0.0
        for (path, _, name), (_, _, self_seconds, _, callers) in pstats.Stats(str(profile)).stats.items():
            if "/coffea_jetsym/kernels/" in path and not path.endswith("threads.py") and name != "<module>":
                kernel_seconds += self_seconds
            elif "/uproot/" in path:
                uproot_seconds += sum(timing[3] for caller, timing in callers.items() if "/coffea_jetsym/" in caller[0])
        parts = f"kernels {kernel_seconds:.1f} s and uproot {uproot_seconds:.1f} s of {wall_seconds:.1f} s"
        yield (
            "Share of kernels and uproot, a million jets",
            f"{(kernel_seconds + uproot_seconds) / wall_seconds:.0%} ({parts})",
            "at least 70%",
        )

    def benchmark_workers(self):
        path = self.get_sample_path(10**6)
        for features in ("jrm", "paper327"):
            one, two = (
                min(
                    measure_seconds(*self.build_command(path, "--features", features, "--workers", n)) for _ in range(2)
                )
                for n in (1, 2)
            )
            quantity = f"Two workers against one, `{features}`, a million jets"
            yield quantity, f"{one / two:.2f}× ({one:.1f} s, {two:.1f} s)", "at least 1.7×"

    def benchmark_client(self):
        paths, context = (self.get_sample_path(2000), self.get_sample_path(10**6)), multiprocessing.get_context("spawn")
        with start_cluster(2) as cluster, Client(cluster) as client, ProcessPoolExecutor(1, context) as process:
            for case, aim in (("shared disk", "at most 1%"), ("the client stores the bytes", "at most 3%")):
                for format in ("root", "parquet"):
                    arguments = cluster.scheduler_address, *paths, {"radius": self.radius, "format": format}
                    client_seconds, worker_seconds = process.submit(measure_cpu_seconds, *arguments).result()
                    share = f"{client_seconds / worker_seconds:.2%} ({client_seconds:.2f} s, {worker_seconds:.1f} s)"
                    yield f"Client's CPU time over the workers', {case}, {format}", share, aim
                client.run(hide_output_directory)

    def benchmark_adaptive(self):
        with start_cluster(1) as cluster, Client(cluster) as client:
            cluster.adapt(minimum=1, maximum=8)
            worker_counts = []
            with ChunkRunner(ExecutionOptions(client=client, chunk_size=50, progress=False)) as runner:
                runner.process_files(
                    lambda chunk: time.sleep(1),
                    runner.inspect_files(self.get_sample_path(2000), ReadOptions()),
                    lambda file, results: worker_counts.extend(len(cluster.scheduler.workers) for _ in results),
                )
        yield f"Workers of an adaptive cluster, {len(worker_counts)} one-second tasks", str(max(worker_counts)), "8"

    def benchmark_resume(self):
        input_directory = self.copy_sample(10, 5000)
        command = self.build_command(input_directory, "--features", "basic")
        measure_seconds(*command)
        yield "Resuming 5,000 finished files", f"{measure_seconds(*command):.1f} s", "under 10 s"

    def benchmark_memory(self):
        input_directory = self.copy_sample(2000, 1000)
        for features in ("jrm,images", "paper327"):
            options = "--features", features, "--workers", 2
            small = measure_peak_megabytes(*self.build_command(self.get_sample_path(200_000), *options))
            yield f"Peak memory, `{features}`, 200,000 jets", f"{small:.0f} MB", "under 1,500 MB"
            for name, inputs in (("one file", self.get_sample_path(2_000_000)), ("1,000 files", input_directory)):
                peak = measure_peak_megabytes(*self.build_command(inputs, *options))
                quantity = f"Peak memory, `{features}`, 2,000,000 jets in {name}"
                yield quantity, f"{peak:.0f} MB ({peak / small - 1:+.0%})", "under +20%"

    def benchmark_start(self):
        def measure_median_seconds(command):
            return statistics.median(measure_seconds(*command()) for _ in range(5))

        yield "`jetsym --help`", f"{measure_median_seconds(lambda: [JETSYM, '--help']):.2f} s", "at most 0.3 s"
        coffea = measure_median_seconds(lambda: [sys.executable, "-c", "import coffea.processor"])
        yield "`import coffea.processor`", f"{coffea:.2f} s", ""
        for name, inputs in (("Ten jets", self.get_sample_path(10)), (self.nano and self.nano.name, self.nano)):
            if inputs:
                run_seconds = measure_median_seconds(lambda inputs=inputs: self.build_command(inputs))
                yield name, f"{run_seconds:.2f} s ({run_seconds - coffea:+.2f} s)", "at most 1.5 s more"
        cold_seconds = measure_seconds(
            *self.build_command(self.get_sample_path(10)), NUMBA_CACHE_DIR=str(self.work_directory / "numba")
        )
        yield "Ten jets, with the first compilation", f"{cold_seconds:.1f} s", "under 30 s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path, nargs="?", default=SAMPLE)
    parser.add_argument("--radius", type=float, default=0.4)
    parser.add_argument("--basket", type=int, default=10_000)
    parser.add_argument("--nano", type=Path, help="a ten-event PFNano file, to time as well")
    parser.add_argument("--only", default="share,workers,client,adaptive,resume,memory,start")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = Benchmark(
            arguments.sample, arguments.radius, arguments.basket, arguments.nano, Path(work_directory)
        )
        measure_seconds(
            *benchmark.build_command(benchmark.get_sample_path(10), "--features", "jrm,images")
        )  # fills the kernels' cache
        print("| quantity | measured | aim |\n|---|---|---|")
        for name in arguments.only.split(","):
            for row in getattr(benchmark, f"benchmark_{name}")():
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
