"""`constituents(..., fields=)` reads further per-particle branches in every layout."""

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory, PFNanoAODSchema
from ntuple_files import make_delphes_columns, make_jets, make_pfnano_columns, pad_to_numpy, write_tree

import coffea_jetsym as jetsym
from coffea_jetsym import JetsymError


def make_columns_with_fields():
    """`d0` is twice a candidate's η. The link table's `tag` and `pt` are its candidate's φ."""
    columns = make_pfnano_columns()
    candidates, links = columns["PFCands"], columns["FatJetPFCands"]
    columns["PFCands"] = ak.with_field(candidates, 2 * candidates.eta, "d0")
    linked_phi = candidates.phi[links.pFCandsIdx]
    columns["FatJetPFCands"] = ak.with_field(ak.with_field(links, linked_phi, "tag"), linked_phi, "pt")[:, ::-1]
    return columns


def test_cms_fields_follow_the_links_of_selected_jets():
    events = ak.Array(make_columns_with_fields())
    events["FatJet"] = events.FatJet[:, ::-1][:, :2]
    parts = jetsym.constituents(events, "FatJet", fields=["d0", "PFCands_d0", "tag", "FatJetPFCands_pt"])
    assert ak.count(parts.d0) > 500
    assert parts.d0.tolist() == parts.PFCands_d0.tolist() == (2 * parts.eta).tolist()
    assert parts.tag.tolist() == parts.FatJetPFCands_pt.tolist() == parts.phi.tolist()


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_fields_are_read_only_when_used(tmp_path):
    path, accesses = write_tree(tmp_path / "nano.root", make_columns_with_fields()), []
    factory = NanoEventsFactory.from_root({path: "Events"}, schemaclass=PFNanoAODSchema, access_log=accesses)
    parts = jetsym.constituents(factory.events(), "FatJet", fields=["d0", "tag"])
    jetsym.Features("mean_radius")(parts)
    assert parts.tag.tolist() == parts.phi.tolist()
    assert {"PFCands_d0", "FatJetPFCands_tag"} & {access.branch for access in accesses} == {"FatJetPFCands_tag"}


def test_padded_field_keeps_its_stored_unit():
    jets = make_jets(30, radius=1.0)
    stored = {"pt": jets.pt * 1000, "eta": jets.eta, "phi": jets.phi, "taste": jets.pdgId}
    events = ak.Array({f"fjet_clus_{name}": pad_to_numpy(values) for name, values in stored.items()})
    assert jetsym.constituents(events, fields="taste").taste.tolist() == jets.pdgId.tolist()


def test_delphes_field_is_zero_for_targets_without_it():
    columns = make_delphes_columns(constituents="EFlow")
    columns["EFlowTrack"] = ak.with_field(columns["EFlowTrack"], columns["EFlowTrack"].Phi, "D0")
    parts = jetsym.constituents(ak.Array(columns), "JetAK8", fields=["D0", "EFlowTrack.D0"])
    assert parts.D0.tolist() == parts["EFlowTrack.D0"].tolist() == ak.where(parts.charge != 0, parts.phi, 0).tolist()


def test_missing_fields_are_all_listed():
    with pytest.raises(JetsymError, match=r"lack dxy, GenCands_pt\..*Available:.*d0"):
        jetsym.constituents(ak.Array(make_columns_with_fields()), "FatJet", fields=["dxy", "d0", "GenCands_pt"])


def test_link_table_pt_of_a_real_file_is_the_unweighted_pt(public_file):
    events = uproot.open(public_file("pfnano.root"))["Events"].arrays(filter_name=["FatJet*", "PFCands_*"])
    parts = jetsym.constituents(events, "FatJet", fields=["FatJetPFCands_pt", "puppiWeight"])
    np.testing.assert_allclose(
        ak.ravel(parts.FatJetPFCands_pt * parts.puppiWeight), ak.ravel(parts.pt), rtol=0.01, atol=0.01
    )


def test_edm4hep_field_is_named_relative_to_the_collection(public_file):
    factory = NanoEventsFactory.from_root({public_file("test_FCC_Winter2023.root"): "events"}, schemaclass=BaseSchema)
    parts = jetsym.constituents(factory.events(), fields=["momentum_z"])
    np.testing.assert_allclose(ak.ravel(parts.momentum_z), ak.ravel(parts.pt * np.sinh(parts.eta)), rtol=1e-4)
