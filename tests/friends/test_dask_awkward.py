"""`attach_friends` on dask-awkward, which pins an old dask, so these tests run in a separate environment."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoEventsFactory
from ntuple_files import make_pfnano_columns, write_flat, write_pfnano, write_tree
from run_helpers import FIELD, open_nanoevents, read_output, run_features

import coffea_jetsym as jetsym

dak = pytest.importorskip("dask_awkward")

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore:Missing cross-ref", "ignore:You have set steps_per_file"),
]


def read_values(pattern, branch=f"FatJet_{FIELD}"):
    return ak.concatenate([read_output(path, branch) for path in sorted(Path("out").glob(pattern))])


@pytest.mark.parametrize("format", ["root", "parquet"])
def test_only_used_fields_are_read_from_each_file(format):
    paths = [write_pfnano(f"nano{seed}.root", 30 + seed, seed) for seed in range(2)]
    run_features(paths, "out", ["jrm", "images"], jets="FatJet", format=format)
    events = NanoEventsFactory.from_root(dict.fromkeys(paths, "Events"), mode="dask", steps_per_file=3).events()
    jets = jetsym.attach_friends(events, "out").FatJet
    values = jets[jets.eta > 0][FIELD]
    assert values.compute().tolist() == read_values("nano*")[read_values("nano*", "FatJet_eta") > 0].tolist()
    assert set().union(*dak.necessary_columns(values).values()) == {
        *("run", "luminosityBlock", "event", "nFatJet", "FatJet_phi", "FatJet_eta"),
        *("FatJet", f"FatJet_{FIELD}"),
    }
    images = ak.concatenate([jetsym.read_images(path) for path in sorted(Path("out").glob("nano*"))])
    assert jets.image.compute().tolist() == images.tolist()
    assert ak.num(jets.image, axis=2).compute().tolist() == ak.num(images, axis=2).tolist()
    assert len(events.event.compute()) == len(jetsym.attach_friends(events, "out").genWeight.compute())


def test_cross_references_and_a_second_join_have_the_fields():
    columns = make_pfnano_columns()
    jet_index = ak.values_astype(ak.local_index(columns["Jet"])[:, ::-1], np.int32)
    columns["Muon"] = ak.with_field(ak.with_field(columns["Jet"], jet_index, "jetIdx"), jet_index * 0 + 1, "charge")
    run_features(write_tree("nano.root", columns), "out", jets="Jet")
    run_features("nano.root", "second", "n_particles", jets="Jet")
    original = open_nanoevents("nano.root", mode="dask", steps_per_file=2)
    events = jetsym.attach_friends(jetsym.attach_friends(original, "out"), "second")
    assert events.Muon.matched_jet[FIELD].compute().tolist() == read_values("nano*", f"Jet_{FIELD}")[:, ::-1].tolist()
    assert ak.min(events.Jet.n_particles).compute() > 0
    assert FIELD not in original.Muon.matched_jet.fields


@pytest.mark.parametrize("options", [{"step_size": 70}, {"open_files": False, "steps_per_file": 3}])
def test_uproot_dask_array_is_joined(options):
    run_features(write_flat("flat.root"), "out", radius=0.4)
    events = jetsym.attach_friends(uproot.dask({"flat.root": "jets"}, **options), "out")
    assert events[f"jet_{FIELD}"].compute().tolist() == read_values("flat*", f"jet_{FIELD}").tolist()


def test_selected_or_reordered_events_raise():
    run_features(write_pfnano("nano.root"), "out", jets="FatJet")
    events = open_nanoevents("nano.root", mode="dask", steps_per_file=2)
    reordered_jets = ak.with_field(events, events.FatJet[:, ::-1], "FatJet")
    for changed in (events[events.event % 2 == 0], reordered_jets, events.partitions[1], events.partitions[[1, 0]]):
        with pytest.raises(jetsym.JetsymError, match="before any selection"):
            jetsym.attach_friends(changed, "out").FatJet[FIELD].compute()


def test_unreadable_input_is_skipped_but_missing_friend_raises():
    run_features(write_pfnano("nano.root"), "out", jets="FatJet")
    write_pfnano("other.root", seed=1)

    def compute_values(second_path):
        files = {path: {"object_path": "Events", "steps": [[0, 25], [25, 40]]} for path in ("nano.root", second_path)}
        options = {"allow_read_errors_with_report": True}
        events, _ = NanoEventsFactory.from_root(files, mode="dask", uproot_options=options).events()
        return jetsym.attach_friends(events, "out").FatJet[FIELD].compute()

    assert compute_values("absent.root").tolist() == read_values("nano*").tolist()
    with pytest.raises(jetsym.JetsymError, match=r"no friend file for .*other\.root"):
        compute_values("other.root")
