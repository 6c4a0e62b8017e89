"""Select boosted W, Z and H candidates by soft-drop mass, N2 and a groomed JRM, and print the weighted cut flow.

python processors/boosted_boson.py nano.root -o histograms.root [--max-n2 0.3] [--max-jrm 0.1]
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

AXES = {
    "invariant_mass_sd": (50, 0, 250),
    "n2_b1_sd": (50, 0, 0.5),
    "jrm2_k1_b1_sd": (50, 0, 0.25),
    "jrm3_k1_b1_sd": (50, 0, 0.25),
}


class BoostedBosonSelection(processor.ProcessorABC):
    def __init__(self, mass_window=(60.0, 140.0), max_n2=0.3, max_jrm=0.1):
        self.features = jetsym.Features(list(AXES))  # one request, so that each jet is groomed once
        self.mass_window, self.max_n2, self.max_jrm = mass_window, max_n2, max_jrm

    def process(self, events):
        jets = events.FatJet
        is_boosted = (jets.pt > 300) & (abs(jets.eta) < 2.4)
        values = ak.flatten(self.features(jetsym.constituents(events, "FatJet")[is_boosted]))
        event_weights = events.genWeight if "genWeight" in events.fields else np.ones(len(events))
        weights = np.repeat(np.asarray(event_weights, np.float64), ak.sum(is_boosted, axis=1))

        # NaN fails every comparison, so a jet that is groomed down to one particle is rejected.
        mass = values.invariant_mass_sd
        cuts = {
            "boosted": np.ones(len(values), bool),
            "mass": (mass > self.mass_window[0]) & (mass < self.mass_window[1]),
            "n2": values.n2_b1_sd < self.max_n2,
            "jrm": values.jrm2_k1_b1_sd < self.max_jrm,  # small if the jet resembles two opposite prongs
        }
        mask, cut_flow, histograms = np.ones(len(values), bool), {}, {}
        for cut_name, passes in cuts.items():
            mask &= np.asarray(passes)
            cut_flow[cut_name] = float(weights[mask].sum())
            for name, bins in AXES.items():
                is_filled = mask & ~np.isnan(values[name])
                histogram = hist.Hist.new.Reg(*bins, name=name).Weight()
                histograms[f"{cut_name}/{name}"] = histogram.fill(values[name][is_filled], weight=weights[is_filled])
        return {events.metadata["dataset"]: {"cut_flow": cut_flow, "histograms": histograms}}

    def postprocess(self, accumulator):
        return accumulator


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="PFNano or NanoAOD v15 files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new ROOT file for the histograms")
    parser.add_argument("--mass-window", type=float, nargs=2, default=(60, 140), help="soft-drop mass limits in GeV")
    parser.add_argument("--max-n2", type=float, default=0.3, help="the upper limit on n2_b1_sd")
    parser.add_argument("--max-jrm", type=float, default=0.1, help="the upper limit on jrm2_k1_b1_sd")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")

    NanoAODSchema.warn_missing_crossrefs = False
    selection = BoostedBosonSelection(arguments.mass_window, arguments.max_n2, arguments.max_jrm)
    runner = processor.Runner(processor.IterativeExecutor())
    result = runner({"sample": arguments.files}, selection, treename="Events")["sample"]
    with uproot.create(arguments.output) as file:
        file.update(result["histograms"])
    for cut_name, weight in result["cut_flow"].items():
        print(f"{cut_name:>8}: {weight:g}")


if __name__ == "__main__":
    main()
