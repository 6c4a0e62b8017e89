"""A skim that writes a training set: one fat jet per entry, with its particles, a truth label and its event's weight.

python processors/training_skim.py nano.root -o skim
jetsym train skim -o model --label label --weight weight --radius 0.8
"""

import argparse
import secrets
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from coffea import processor
from coffea.nanoevents import NanoAODSchema

import coffea_jetsym as jetsym

# Label 0 is for jets that match none of these. Later entries take precedence, since a top jet also contains a W.
LABELS = {1: (23, 24), 2: (25,), 3: (6,)}


def match_truth_labels(jets, generated, max_delta_r=0.4):
    """Label each jet by the heavy particle of the hard process within `max_delta_r` of it."""
    heavy = generated[generated.hasFlags(["fromHardProcess", "isLastCopy"])]
    labels = ak.zeros_like(jets.pt, dtype=np.int32)
    for label, ids in LABELS.items():
        for pdg_id in ids:
            is_matched = ak.any(jets.metric_table(heavy[abs(heavy.pdgId) == pdg_id]) < max_delta_r, axis=2)
            labels = ak.where(is_matched, np.int32(label), labels)
    return labels


class TrainingSkim(processor.ProcessorABC):
    def __init__(self, output, min_pt=200.0):
        self.output = Path(output).resolve()  # workers write here, so they must share this disk
        self.min_pt = min_pt

    def process(self, events):
        parts = jetsym.constituents(events, "FatJet")
        is_selected = (events.FatJet.pt > self.min_pt) & (abs(events.FatJet.eta) < 2.4) & (ak.num(parts, axis=2) > 0)
        jets, parts = events.FatJet[is_selected], ak.flatten(parts[is_selected])
        labels = ak.to_numpy(ak.flatten(match_truth_labels(jets, events.GenPart)))

        # The event's identity lets training keep all of an event's jets in the same split.
        event_branches = {"run": "run", "luminosityBlock": "luminosityBlock", "event": "event", "weight": "genWeight"}
        columns = {name: np.repeat(np.asarray(events[branch]), ak.num(jets)) for name, branch in event_branches.items()}
        columns |= {f"jet_{name}": ak.to_numpy(ak.flatten(jets[name])) for name in ("pt", "eta", "phi", "mass")}
        columns |= {"label": labels, "part": ak.without_parameters(ak.to_packed(parts))}

        # The Runner may repeat a chunk. A fixed name and an atomic rename make that harmless.
        metadata = events.metadata
        chunk_id = f"{metadata['fileuuid']}-{metadata['entrystart']}-{metadata['entrystop']}"
        name = f"{Path(metadata['filename']).stem}-{chunk_id}.root"
        temporary_path = self.output / f".{name}.{secrets.token_hex(4)}.part"
        self.output.mkdir(parents=True, exist_ok=True)
        with uproot.recreate(temporary_path) as file:
            file.mktree("jets", {name: ak.type(values).content for name, values in columns.items()}).extend(columns)
        temporary_path.replace(self.output / name)

        jet_counts = {label: int((labels == label).sum()) for label in (0, *LABELS)}
        sum_weights = float(np.sum(np.asarray(events.genWeight), dtype=np.float64))
        return {metadata["dataset"]: {"sum_weights": sum_weights, "jets": jet_counts}}

    def postprocess(self, accumulator):
        return accumulator


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="simulated PFNano or NanoAOD v15 files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new directory")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists, and two skims in one directory could repeat jets")

    NanoAODSchema.warn_missing_crossrefs = False
    runner = processor.Runner(processor.IterativeExecutor())
    print(runner({"sample": arguments.files}, TrainingSkim(arguments.output), treename="Events")["sample"])


if __name__ == "__main__":
    main()
