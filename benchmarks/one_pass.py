"""Benchmark what a cut saves, and what one pass over several collections and taggers saves over separate runs.

    python benchmarks/one_pass.py PFNANO.root [--entries 20000] [--jets 100000] [--repeats 3]

The inputs repeat the events of PFNANO.root and the jets of the example sample, with ROOT's default compression, in a
temporary directory. Each figure is the smallest CPU time of `jetsym.run` in this process, on one thread, after a
warm-up. It includes opening, reading and writing, but not the imports, which each separate command would repeat.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

SAMPLE = Path(__file__).parent.parent / "examples" / "data" / "quark_gluon.root"
NANO_COLLECTIONS = ("FatJet", "Jet", "PFCands", "FatJetPFCands", "JetPFCands")
JET_FIELDS = ("pt", "eta", "phi", "mass", "rawFactor", "nConstituents")
PARTICLE_FIELDS = ("charge", "pdgId", "puppiWeight", "jetIdx", "pFCandsIdx")


def write_repeated(source: Path, tree: str, names: tuple[str, ...], path: Path, entry_count: int) -> Path:
    """Write `entry_count` random entries of `source`. Each object gets a branch `random`, uniform in [0, 1)."""
    rng, columns = np.random.default_rng(0), {}
    with uproot.open(source) as file:
        indices = rng.integers(file[tree].num_entries, size=entry_count)
        for name in names:
            stored = file[tree].arrays(filter_name=[f"{name}_{field}" for field in (*JET_FIELDS, *PARTICLE_FIELDS)])
            objects = ak.zip({field.removeprefix(f"{name}_"): stored[field] for field in stored.fields})[indices]
            if name.endswith("Jet"):
                objects["random"] = ak.unflatten(rng.random(ak.count(objects.pt), np.float32), ak.num(objects))
            columns[name] = objects
    if "Jet" not in columns:
        columns["random"] = ak.Array(rng.random(entry_count, np.float32))
    with uproot.recreate(path) as file:
        output_tree = file.mktree(tree, {name: values.type.content for name, values in columns.items()})
        for start in range(0, entry_count, 1000):
            output_tree.extend({name: values[start : start + 1000] for name, values in columns.items()})
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nano", type=Path)
    parser.add_argument("--entries", type=int, default=20_000)
    parser.add_argument("--jets", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # before the thread pools are sized
    import coffea_jetsym as jetsym

    def measure_seconds(path: Path, features: str | None, **options) -> float:
        durations = []
        for _ in range(arguments.repeats):
            start = time.process_time()
            jetsym.run(path, features, output=directory / "out", overwrite=True, progress=False, **options)
            durations.append(time.process_time() - start)
            for output_path in (directory / "out").glob("*.root"):
                output_path.unlink()
        return min(durations)

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        flat = write_repeated(SAMPLE, "jets", ("part",), directory / "flat.root", arguments.jets)
        nano = write_repeated(arguments.nano, "Events", NANO_COLLECTIONS, directory / "nano.root", arguments.entries)
        jetsym.run(arguments.nano, "paper327", output=directory / "warm_up", progress=False)
        for label, path, options in (
            ("one jet per entry", flat, {"radius": 0.4}),
            ("PFNano, FatJet", nano, {"jets": "FatJet"}),
            ("PFNano, Jet", nano, {"jets": "Jet"}),
        ):
            full, cut = (measure_seconds(path, "paper327", cut=cut, **options) for cut in (None, "random < 0.1"))
            print(f"paper327, {label}: {full:.2f} s, and {cut:.2f} s for a tenth of the jets ({cut / full:.0%})")

        taggers = {
            features: jetsym.train(SAMPLE, label="label", radius=0.4, features=features, epochs=1, progress=False)
            for features in ("jrm", "nsub")
        }
        separate = sum(measure_seconds(nano, "jrm", jets=jets) for jets in ("FatJet", "Jet"))
        separate += sum(measure_seconds(nano, None, tagger=tagger, jets="Jet") for tagger in taggers.values())
        together = measure_seconds(nano, "jrm", tagger=taggers, jets=["FatJet", "Jet"])
        print(f"jrm on two collections and two taggers: {separate:.2f} s in four runs, and {together:.2f} s in one")


if __name__ == "__main__":
    main()
