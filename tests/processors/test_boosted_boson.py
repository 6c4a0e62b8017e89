"""processors/boosted_boson.py, against the same selection on explicitly groomed particles."""

import runpy
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema
from ntuple_files import write_pfnano

import coffea_jetsym as jetsym

SCRIPT = Path(__file__).parents[2] / "processors" / "boosted_boson.py"


def test_cut_flow_matches_selection_on_groomed_particles(tmp_path, monkeypatch):
    path, output = write_pfnano(tmp_path / "nano.root", 150), tmp_path / "histograms.root"
    events = uproot.open(path)["Events"].arrays()
    is_boosted = (events.FatJet_pt > 300) & (abs(events.FatJet_eta) < 2.4)
    groomed = ak.flatten(jetsym.apply_soft_drop(jetsym.constituents(events, "FatJet"))[is_boosted])
    weights = ak.flatten(ak.broadcast_arrays(events.genWeight, is_boosted)[0][is_boosted])
    values, mass = jetsym.Features("n2_b1 jrm2_k1_b1")(groomed), ak.sum(groomed, axis=-1).mass
    masks = {"mass": (mass > 20) & (mass < 200)}
    max_n2 = 1.001 * np.nanmedian(values.n2_b1[masks["mass"]].to_numpy())
    masks["n2"] = masks["mass"] & (values.n2_b1 < max_n2)
    max_jrm = 1.001 * np.median(values.jrm2_k1_b1[masks["n2"]].to_numpy())
    masks["jrm"] = masks["n2"] & (values.jrm2_k1_b1 < max_jrm)
    assert 0 < ak.sum(masks["jrm"]) < ak.sum(masks["n2"]) < ak.sum(masks["mass"])

    arguments = [SCRIPT, path, "-o", output, "--mass-window", 20, 200, "--max-n2", max_n2, "--max-jrm", max_jrm]
    monkeypatch.setattr(NanoAODSchema, "warn_missing_crossrefs", False)
    monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
    runpy.run_path(str(SCRIPT), run_name="__main__")
    with uproot.open(output) as file:
        for cut_name, mask in masks.items():
            actual = file[f"{cut_name}/jrm3_k1_b1_sd"].values(flow=True).sum()
            assert actual == pytest.approx(ak.sum(weights[mask]), rel=1e-5)
