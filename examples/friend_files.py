"""Write features for a directory of files on a local dask cluster, then join them to the input's branches."""

from pathlib import Path

import awkward as ak
from coffea.nanoevents import BaseSchema, NanoEventsFactory

import coffea_jetsym as jetsym

if __name__ == "__main__":
    report = jetsym.run(Path(__file__).parent / "data", ["jrm", "tau2_b1"], radius=0.4, output="friends", workers=2)
    for file in report["files"]:
        jets = NanoEventsFactory.from_root({file["input"]: "jets"}, schemaclass=BaseSchema).events()
        jets = jetsym.attach_friends(jets, "friends")
        quark_mean, gluon_mean = (ak.mean(jets.jet_jrm2_k1_b1[jets.label == label]) for label in (1, 0))
        print(f"{file['output']}: the mean JRM₂ is {quark_mean:.3f} for quarks and {gluon_mean:.3f} for gluons")
