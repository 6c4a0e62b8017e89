"""Every observable, layout, output format and model, through the function, the processor and the command line.

    python benchmarks/interfaces.py [SAMPLE.root RADIUS] [--only observables,layouts,models]

Each cell is the wall time on 10 jets, then the marginal cost per jet of a large input: on one thread, best of two.

- function: on arrays in memory, warm; for a layout it includes `constituents`.
- processor: `JetProcessor` under coffea's iterative `Runner`, warm, from the file to the friend file. It reads TTrees.
- command line: `jetsym features` or `jetsym score` in a new process.
- floor: reading the needed branches of the large input or, for a model, computing nothing but its forward pass.

Observables and models run on SAMPLE's jets, repeated; layouts on random jets of 8 to 40 particles, with the 30 JRMs.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parent.parent / "tests"))

import awkward as ak
import ntuple_files as files
import numpy as np
import reference
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema, NanoAODSchema

import coffea_jetsym as jetsym
from coffea_jetsym.execution import ChunkRunner, ExecutionOptions
from coffea_jetsym.ntuples import ReadOptions
from coffea_jetsym.ntuples.formats import open_reader

JETSYM = Path(sys.executable).with_name("jetsym")
JET_COUNT_BY_FEATURE_SET = {"jrm": 100_000, "nsub": 50_000, "efp": 30_000, "basic": 200_000, "images": 100_000}
JET_COUNT_BY_FEATURE_SET |= {"jrm_emd": 2_000, "isotropy": 8_000}
JET_COUNT_BY_MODEL = {"dense": 30_000, "pfn": 30_000, "transformer": 5_000, "sparse-image": 10_000, "fusion": 10_000}
JET_COUNT_BY_MODEL |= {"cnn": 1_000, "vit-custom": 300, "swin-custom": 150, "vit-tiny": 150, "swin-tiny": 50}


def measure_seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def format_timing_cell(timer, inputs, jet_counts):
    small, large = (min(timer(argument), timer(argument)) for argument in inputs)
    per_jet = (large - small) / (jet_counts[1] - jet_counts[0]) * 1e6
    startup = f"{small:.1f} s" if small >= 0.95 else f"{small * 1e3:.0f} ms"
    return f"{startup}, {format_microseconds(per_jet)}"


def format_microseconds(value):
    return f"{value:,.{int(value < 100)}f} µs"


def load_arrays(path, file):
    if path.suffix == ".parquet":
        return ak.from_parquet(path)
    with uproot.open(path) as root_file:
        return root_file[file.tree].arrays(filter_name=lambda name: not name.startswith("HLT"))


def print_row(
    title, paths, computation, *, radius=None, output="root", schema=BaseSchema, floor=None, model_directory=None
):
    """`computation` is the name of a feature set, or a tagger that is saved in `model_directory`."""
    with ChunkRunner(ExecutionOptions(progress=False)) as chunk_runner:
        input_files = chunk_runner.inspect_files(paths, ReadOptions(radius=radius))
        jet_counts = []
        chunk_runner.process_files(len, input_files, lambda _, chunk_sizes: jet_counts.append(sum(chunk_sizes)))
    collection, directory = input_files[1].collection, paths[0].parent
    compute = computation if model_directory else partial(jetsym.Features(computation), radius=collection.radius)

    def time_function(events):
        return measure_seconds(lambda: compute(jetsym.constituents(events, collection.name)))

    def time_processor(path):
        executor = processor.IterativeExecutor(status=False)
        runner = processor.Runner(executor, schema=schema, chunksize=50_000, metadata_cache={})
        job = jetsym.JetProcessor(computation, output=tempfile.mkdtemp(dir=directory), radius=radius, format=output)
        with redirect_stdout(io.StringIO()):  # coffea draws its bars whatever the status
            return measure_seconds(runner, {"sample": [str(path)]}, job, treename=input_files[1].tree)

    def time_command(path):
        start = ["score", model_directory] if model_directory else ["features", "--features", computation]
        options = ["-o", tempfile.mkdtemp(dir=directory), "--format", output, "-q", "--radius", collection.radius]
        return measure_seconds(
            subprocess.run, list(map(str, [JETSYM, *start, path, *options])), check=True, capture_output=True
        )

    def read_branches():
        columns = open_reader(str(paths[1])).get_columns(0, input_files[1].entry_count)
        return [
            columns[name] for name in collection.list_branches(columns, {"charge"} if computation == "images" else ())
        ]

    has_awkward_reader = paths[0].suffix in (".root", ".parquet")
    cells = [
        format_timing_cell(time_function, list(map(load_arrays, paths, input_files, strict=False)), jet_counts)
        if has_awkward_reader
        else "",
        format_timing_cell(time_processor, paths, jet_counts) if schema else "",
        format_timing_cell(time_command, paths, jet_counts),
        format_microseconds(
            (floor or min(measure_seconds(read_branches), measure_seconds(read_branches))) / jet_counts[1] * 1e6
        ),
    ]
    print(f"| {title} | {jet_counts[1]:,} | {' | '.join(cells)} |", flush=True)


def write_flat_files(directory, jets, jet_count):
    paths = [directory / "small.root", directory / "large.root"]
    for path, size in zip(paths, (10, jet_count), strict=True):
        columns = {"part": jets[np.arange(size) % len(jets)], "label": np.arange(size) % 2}
        files.write_tree(path, columns, "jets", basket=10_000)
    return paths


def benchmark_observables(directory, jets, radius):
    for name, jet_count in JET_COUNT_BY_FEATURE_SET.items():
        print_row(f"`{name}`", write_flat_files(directory, jets, jet_count), name, radius=radius)
    for name in ("nsub", "images"):
        paths = write_flat_files(directory, jets, JET_COUNT_BY_FEATURE_SET[name])
        print_row(f"`{name}`, to Parquet", paths, name, radius=radius, output="parquet")
    large_jets = ak.values_astype(
        reference.generate_random_jets([400] * 100, width=0.4)[["pt", "eta", "phi"]], np.float32
    )
    for name, jet_count in (("jrm", 10_000), ("nsub", 5_000), ("efp", 200)):
        print_row(
            f"`{name}`, 400 particles a jet", write_flat_files(directory, large_jets, jet_count), name, radius=1.5
        )


def benchmark_layouts(directory, *_):
    def write_wide_pfnano(path, events):
        triggers = {f"HLT_{number}": np.zeros(events, bool) for number in range(1000)}
        return files.write_tree(path, files.make_pfnano_columns(events) | triggers, basket=2000)

    def bind_basket_size(write, **options):
        return partial(write, basket=10_000, **options)

    cases = {
        "PFNano": (bind_basket_size(files.write_pfnano), "root", NanoAODSchema, None),
        "PFNano with 1,000 more branches": (write_wide_pfnano, "root", NanoAODSchema, None),
        "PFNano as RNTuple": (bind_basket_size(files.write_pfnano, kind="rntuple"), "root", None, None),
        "PFNano as Parquet": (bind_basket_size(files.write_pfnano, kind="parquet"), "parquet", None, None),
        "NanoAOD v15": (bind_basket_size(files.write_nano_v15), "root", NanoAODSchema, None),
        "JetClass": (bind_basket_size(files.write_jetclass), "root", BaseSchema, 0.8),
        "Delphes, as RNTuple": (write_delphes, "root", None, None),
        "ATLAS HDF5": (files.write_atlas, "h5", None, None),
        "EnergyFlow npz": (files.write_energyflow, "npz", None, None),
    }
    for title, (write, suffix, schema, radius) in cases.items():
        paths = [write(directory / f"{size}.{suffix}", size) for size in (10, 50_000)]
        print_row(title, paths, "jrm", radius=radius, schema=schema)


def write_delphes(path, events):
    columns = files.make_delphes_columns(events)
    del columns["JetAK15"]
    return files.write_tree(path, columns, "Delphes", kind="nested rntuple", basket=10_000)


def benchmark_models(directory, jets, radius):
    for name, jet_count in JET_COUNT_BY_MODEL.items():
        options = {"pretrained": False} if name.endswith("tiny") else {}
        training_path = write_flat_files(directory, jets, 40)[1]
        tagger = jetsym.train(
            training_path,
            arch=name,
            radius=radius,
            label="label",
            epochs=1,
            validation=0.3,
            cache=directory,
            progress=False,
            **options,
        )
        tagger.save(directory / name)
        tables, _ = tagger.inputs.compute_tables(tagger.inputs.centre_particles(jets[np.arange(jet_count) % len(jets)]))
        floor = min(measure_seconds(tagger.network.predict_probabilities, tables) for _ in range(2))
        print_row(
            f"`{name}` scores",
            write_flat_files(directory, jets, jet_count),
            tagger,
            radius=radius,
            floor=floor,
            model_directory=directory / name,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", nargs="?", default=reference.SAMPLE.with_name("quark_gluon_test.root"))
    parser.add_argument("radius", nargs="?", type=float, default=0.4)
    parser.add_argument("--only", default="observables,layouts,models")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Missing cross-reference")
    warnings.filterwarnings("ignore", category=ResourceWarning)
    jets = jetsym.constituents(uproot.open(arguments.sample)["jets"].arrays())
    print("| | large input's jets | function | processor | command line | floor |\n|---|--:|--:|--:|--:|--:|")
    for benchmark in (benchmark_observables, benchmark_layouts, benchmark_models):
        if benchmark.__name__.removeprefix("benchmark_") in arguments.only:
            with tempfile.TemporaryDirectory() as directory:
                benchmark(Path(directory), jets, arguments.radius)


if __name__ == "__main__":
    main()
