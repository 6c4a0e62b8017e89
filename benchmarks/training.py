"""Benchmark the accuracy and training time of the default taggers, and the cost of scoring.

Each training row runs `jetsym train` with default settings and an empty cache, so its time is from the ROOT file to the
saved tagger, imports included; then `jetsym evaluate` on the test file. The kernels are compiled beforehand. The row
`score` times `jetsym score` against `jetsym features` plus the bare network on tensors that are ready in memory, the
best of three runs each, on copies of the quark/gluon training file. The row `memory` gives the peak resident
memory of one epoch of a small PFN with branch inputs, streamed under `--memory 0.1`, on rescaled copies of that file.

    python benchmarks/training.py [ROW...] [--data DIRECTORY]

DIRECTORY holds {quark_gluon,multiprong}_{train,test}.root. Without it, the quark/gluon rows run on the small sample in
examples/, for which the targets do not hold.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import uproot

EXAMPLES = Path(__file__).parent.parent / "examples" / "data"
RADIUS_BY_SAMPLE = {"quark_gluon": 0.4, "multiprong": 1.2}
ALL_FEATURES = "jrm,nsub,efp,basic"
ROWS = {
    "jrm": ("multiprong", ["--features", "jrm"], "accuracy ≥ 58%"),
    "dense": ("quark_gluon", ["--features", ALL_FEATURES], "AUC ≥ 0.888 in 3 min"),
    "paper327": ("multiprong", ["--features", "paper327"], "accuracy ≥ 71%"),
    "pfn": ("quark_gluon", ["--arch", "pfn"], "AUC ≥ 0.888 in 10 min"),
    "transformer": ("quark_gluon", ["--arch", "transformer"], "AUC ≥ 0.900 in 45 min"),
}
COPY_COUNT = 4


def time_command(*arguments):
    """Run `jetsym` with `arguments`, and return its wall time in seconds."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("jetsym"), *map(str, arguments), "--quiet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure_training(name, files, work_directory):
    sample, flags, target = ROWS[name]
    (train, test), model = files[sample], work_directory / name
    reading = ["--label", "label", "--radius", RADIUS_BY_SAMPLE[sample], "--cache", work_directory / f"{name}.cache"]
    seconds = time_command("train", train, "-o", model, *flags, *reading)
    time_command("evaluate", model, test, "-o", model, *reading)
    metrics = json.loads((model / "metrics.json").read_text())
    epoch_count = len(json.loads((model / "tagger.json").read_text())["training"]["history"])
    auc = f"{metrics['auc']:.4f} ± {metrics['errors']['auc']:.4f}"
    accuracy = f"{100 * metrics['accuracy']:.1f} ± {100 * metrics['errors']['accuracy']:.1f}%"
    return f"| {sample} | `{' '.join(flags)}` | {auc} | {accuracy} | {epoch_count} | {seconds:.0f} s | {target} |"


def measure_scoring(features, train, work_directory):
    import torch

    from coffea_jetsym import Tagger

    model, copies = (
        work_directory / "scoring",
        [shutil.copy(train, work_directory / f"copy{index}{train.suffix}") for index in range(COPY_COUNT)],
    )
    flags = ["--features", features, "--radius", 0.4, "--overwrite"]
    time_command(
        "train", train, "-o", model, "--label", "label", "--epochs", 1, "--cache", work_directory / "cache", *flags
    )

    def time_best_of_three(*arguments):
        return min(time_command(*arguments, "-o", tempfile.mkdtemp(dir=work_directory)) for _ in range(3))

    feature_seconds, scoring_seconds = (
        time_best_of_three("features", *copies, *flags),
        time_best_of_three("score", model, *copies),
    )
    tagger = Tagger.load(model)
    jet_count = COPY_COUNT * sum([*tagger.card.training.jets.values(), *tagger.card.training.validation_jets.values()])
    table = torch.rand(jet_count, len(tagger.inputs.features.fields), device=tagger.network.head.weight.device)

    def time_forward_pass():
        start = time.perf_counter()
        with torch.no_grad():
            torch.cat([tagger.network({"features": batch}) for batch in table.split(1024)]).cpu()
        return time.perf_counter() - start

    network_seconds = min(time_forward_pass() for _ in range(3))
    times = " | ".join(f"{seconds:.1f} s" for seconds in (feature_seconds, network_seconds, scoring_seconds))
    return f"| `{features}` | {jet_count:,} | {times} | {scoring_seconds / (feature_seconds + network_seconds):.2f} |"


def measure_memory(train, jet_count, work_directory):
    directory = Path(tempfile.mkdtemp(dir=work_directory))
    jets = uproot.open(train)["jets"].arrays(filter_name=["label", "part_*"], how="zip")
    for index in range(-(-jet_count // len(jets))):
        particles = ak.with_field(jets.part, jets.part.pt * (1 + index / 1000), "pt")
        with uproot.recreate(directory / f"{index}.root", compression=uproot.LZ4(1)) as file:
            file.mktree("jets", {"label": jets.label, "energy": ak.sum(particles.pt, axis=1), "part": particles})
    flags = "--label label --radius 0.4 --arch pfn --epochs 1 --set particle_widths=16 --set jet_widths=16 --quiet"
    flags += " --batch-size 1024 --memory 0.1 --jet-input energy --particle-input abs(charge)"
    command = [Path(sys.executable).with_name("jetsym"), "train", *directory.glob("*.root"), *flags.split()]
    process = subprocess.Popen([*command, "-o", "model"], cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The training failed.")
    cache_bytes = sum(path.stat().st_size for path in directory.glob(".jetsym-cache/*/*"))
    return f"| {jet_count:,} | {cache_bytes / 1e6:,.0f} MB | {usage.ru_maxrss / 1e3:,.0f} MB |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}, score, memory; by default all"
    )
    parser.add_argument("--data", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    files = {"quark_gluon": [EXAMPLES / "quark_gluon.root", EXAMPLES / "quark_gluon_test.root"]}
    if arguments.data:
        files = {
            sample: [arguments.data / f"{sample}_{part}.root" for part in ("train", "test")]
            for sample in RADIUS_BY_SAMPLE
        }
    available_rows = [*(name for name, row in ROWS.items() if row[0] in files), "score", "memory"]
    rows = arguments.rows or available_rows
    if set(rows) - set(available_rows):
        parser.error(f"with these files the rows are {', '.join(available_rows)}")

    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        train, test = files["quark_gluon"]
        time_command("features", test, "-o", work_directory, "--features", ALL_FEATURES, "--radius", 0.4)
        if trainings := [name for name in rows if name in ROWS]:
            print(
                "| sample | options | test AUC | test accuracy | epochs | time | target |", "|---" * 7 + "|", sep="\n"
            )
        for name in trainings:
            print(measure_training(name, files, work_directory), flush=True)
        if "score" in rows:
            print("\n| features | jets | `jetsym features` | bare network | `jetsym score` | ratio (target ≤ 1.25) |")
            print("|---" * 6 + "|")
            for features in ("jrm", ALL_FEATURES):
                print(measure_scoring(features, train, work_directory), flush=True)
        if "memory" in rows:
            print("\n| jets | cache | peak memory |", "|---" * 3 + "|", sep="\n")
            for jet_count in (200_000, 1_000_000):
                print(measure_memory(train, jet_count, work_directory), flush=True)


if __name__ == "__main__":
    main()
