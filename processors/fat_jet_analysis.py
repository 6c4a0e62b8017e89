"""A complete analysis: select fat jets, and fill weighted histograms of their JRMs and of a tagger's scores.

python processors/fat_jet_analysis.py nano.root -o histograms.root [--model MODEL] [--workers 4]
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


class FatJetAnalysis(processor.ProcessorABC):
    def __init__(self, tagger=None, min_pt=300.0):
        self.features = jetsym.Features([f"jrm{n}_k1_b1" for n in (2, 3, 4, 6, 8)])
        self.tagger = tagger
        self.min_pt = min_pt

    def process(self, events):
        weights = events.genWeight if "genWeight" in events.fields else np.ones(len(events))
        jets = events.FatJet
        is_selected = (jets.pt > self.min_pt) & (abs(jets.eta) < 2.4)
        # The particles have the same axes as the jets, so the same selection applies.
        jets, parts = jets[is_selected], jetsym.constituents(events, "FatJet")[is_selected]

        values_and_bins = {"pt": (jets.pt, (50, 0, 2000))}
        values = self.features(parts)
        values_and_bins |= {name: (values[name], (50, 0, 0.5)) for name in values.fields}
        if self.tagger is not None:
            scores = self.tagger(parts)
            values_and_bins |= {f"score_{name}": (scores[name], (50, 0, 1)) for name in scores.fields}

        jet_weights = ak.flatten(ak.broadcast_arrays(weights, jets.pt)[0])
        histograms = {}
        for name, (quantity, bins) in values_and_bins.items():
            flat_values = ak.flatten(quantity)
            is_valid = ~np.isnan(flat_values)  # a jet without particles has NaN
            histograms[name] = (
                hist.Hist.new.Reg(*bins, name=name).Weight().fill(flat_values[is_valid], weight=jet_weights[is_valid])
            )
        # The normalisation needs the sum before any selection.
        sum_weights = float(np.sum(np.asarray(weights), dtype=np.float64))
        return {events.metadata["dataset"]: {"sum_weights": sum_weights, "histograms": histograms}}

    def postprocess(self, accumulator):
        return accumulator


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="PFNano or NanoAOD v15 files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new ROOT file for the histograms")
    parser.add_argument("--model", help="a tagger for R = 0.8 jets")
    parser.add_argument("--workers", type=int, help="the number of processes in a local dask cluster")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")

    NanoAODSchema.warn_missing_crossrefs = False
    analysis = FatJetAnalysis(jetsym.Tagger.load(arguments.model) if arguments.model else None)
    fileset = {"sample": arguments.files}
    if arguments.workers:
        from distributed import Client

        with Client(n_workers=arguments.workers, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
            result = processor.Runner(processor.DaskExecutor(client=client))(fileset, analysis, treename="Events")
    else:
        result = processor.Runner(processor.IterativeExecutor())(fileset, analysis, treename="Events")

    with uproot.create(arguments.output) as file:
        file.update(result["sample"]["histograms"])
    print(f"Sum of weights: {result['sample']['sum_weights']:g}. Histograms: {arguments.output}")


if __name__ == "__main__":
    main()
