"""Benchmark `attach_friends`: the CPU time of the first call in a process and of each later chunk.

The output directory holds one `paper327` friend file of INPUT, and hard links to the friend file of another input.

    python benchmarks/joining.py INPUT [--jets NAME] [--friends COUNT...]
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import awkward as ak
from coffea.nanoevents import NanoEventsFactory

import coffea_jetsym as jetsym

OTHER_INPUT = Path(__file__).parent.parent / "tests" / "format_1" / "friends" / "nano.root"


def create_directory(directory, source_directory, friend_count, has_report):
    """Link the friend files in `source_directory` into `directory`, 50 to a dataset."""
    report = json.loads((source_directory / "features.report.json").read_text())
    (url, assignment), (_, other_assignment) = report["assignments"].items()
    inputs = [(url, assignment)] + [(f"other{index}.root", other_assignment) for index in range(friend_count - 1)]
    report["assignments"] = {}
    for index, (url, source) in enumerate(inputs):
        output = f"dataset{index // 50}/input{index}.features.root"
        (directory / output).parent.mkdir(parents=True, exist_ok=True)
        (directory / output).hardlink_to(source_directory / source["output"])
        report["assignments"][url] = source | {"output": output}
    if has_report:
        (directory / "features.report.json").write_text(json.dumps(report))


def measure_chunk(path, jets, directory):
    """Return the CPU seconds that coffea takes to open the events, and those to attach and read one field."""
    start_time = time.process_time()
    events = NanoEventsFactory.from_root({path: "Events"}).events()
    open_time = time.process_time()
    ak.sum(jetsym.attach_friends(events, directory)[jets].jrm2_k1_b1)
    return open_time - start_time, time.process_time() - open_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("--jets", default="Jet", help="a collection that the format 1 fixture has too")
    parser.add_argument("--friends", type=int, nargs="+", default=[500, 5000])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    with tempfile.TemporaryDirectory() as name:
        source_directory, options = Path(name, "source"), {"jets": arguments.jets, "progress": False}
        jetsym.run([arguments.input, OTHER_INPUT], "paper327", output=source_directory, **options)
        measure_chunk(arguments.input, arguments.jets, source_directory)  # imports
        print("| friend files | report | first call | later chunks | coffea's open |\n|---|---|---|---|---|")
        for friend_count in arguments.friends:
            for has_report in (True, False):
                directory = Path(name, f"{friend_count}-{has_report}")
                create_directory(directory, source_directory, friend_count, has_report)
                first, *later = (measure_chunk(arguments.input, arguments.jets, directory) for _ in range(6))
                open_seconds, join_seconds = map(statistics.median, zip(*later, strict=True))
                cells = (
                    friend_count,
                    has_report,
                    f"{first[1]:.2f} s",
                    f"{join_seconds:.3f} s",
                    f"{open_seconds:.3f} s",
                )
                print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
