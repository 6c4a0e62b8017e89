"""An analysis with systematic variations.

A jet-energy variation moves jets across the selection but leaves their substructure unchanged, so these share one
computation. A particle-level variation changes the substructure, which is then computed again. The sizes here are
examples: substitute your experiment's.

python processors/systematics.py nano.root -o variations.root
"""

import argparse
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import uproot
from coffea import processor
from coffea.nanoevents import NanoAODSchema

import coffea_jetsym as jetsym

JET_ENERGY_SCALES = {"nominal": 1.0, "jes_up": 1.03, "jes_down": 0.97}
NEUTRAL_SCALES = {"neutral_up": 1.05, "neutral_down": 0.95}
TRACK_LOSS_FRACTION = 0.03


def is_charged(parts):
    """Use the PDG id, since NanoAOD v15 has no charge branch."""
    absolute_id = abs(parts.pdgId)
    return (absolute_id == 211) | (absolute_id == 11) | (absolute_id == 13)


def drop_tracks(parts, event_numbers, fraction=TRACK_LOSS_FRACTION):
    """Drop tracks by a hash of their event number and angles, which is independent of chunking and retries."""
    seeds = (ak.broadcast_arrays(event_numbers, parts.pt)[0], abs(parts.eta) * 2**24, abs(parts.phi) * 2**24)
    state = np.uint64(0)
    for seed in seeds:
        state = (state ^ ak.values_astype(seed, np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        state = state ^ (state >> np.uint64(32))
    return parts[~(is_charged(parts) & (state / 2.0**64 < fraction))]


def scale_neutrals(parts, factor):
    return ak.with_field(parts, ak.where(is_charged(parts), parts.pt, parts.pt * factor), "pt")


class Systematics(processor.ProcessorABC):
    def __init__(self, features=("jrm2_k1_b1", "jrm3_k1_b1", "tau2_b1"), min_pt=300.0):
        self.features = jetsym.Features(features)
        self.min_pt = min_pt

    def process(self, events):
        # Keep every jet that some variation can select.
        jets = events.FatJet
        is_candidate = (jets.pt * max(JET_ENERGY_SCALES.values()) > self.min_pt) & (abs(jets.eta) < 2.4)
        pt, parts = jets.pt[is_candidate], jetsym.constituents(events, "FatJet")[is_candidate]
        weights = ak.broadcast_arrays(events.genWeight, pt)[0]

        nominal = self.features(parts)
        variations = {name: (pt * scale, nominal) for name, scale in JET_ENERGY_SCALES.items()}
        # The jet's own pT stays nominal below: its calibration has the uncertainty above.
        variations["tracking_down"] = pt, self.features(drop_tracks(parts, events.event))
        for name, factor in NEUTRAL_SCALES.items():
            variations[name] = pt, self.features(scale_neutrals(parts, factor))

        histograms = {}
        for field in nominal.fields:
            axes = hist.Hist.new.StrCat(list(variations), name="variation").Reg(50, 0, 0.5, name=field)
            histograms[field] = axes.Weight()
            for name, (varied_pt, values) in variations.items():
                is_selected = (varied_pt > self.min_pt) & ~np.isnan(values[field])
                histograms[field].fill(
                    name, ak.flatten(values[field][is_selected]), weight=ak.flatten(weights[is_selected])
                )
        return {events.metadata["dataset"]: histograms}

    def postprocess(self, accumulator):
        return accumulator


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="simulated PFNano or NanoAOD v15 files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new ROOT file for the histograms")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")

    NanoAODSchema.warn_missing_crossrefs = False
    runner = processor.Runner(processor.IterativeExecutor())
    histograms = runner({"sample": arguments.files}, Systematics(), treename="Events")["sample"]
    with uproot.create(arguments.output) as file:
        for field, histogram in histograms.items():
            for variation in histogram.axes["variation"]:
                file[f"{field}/{variation}"] = histogram[variation, :]
    print(f"Histograms: {arguments.output}")


if __name__ == "__main__":
    main()
