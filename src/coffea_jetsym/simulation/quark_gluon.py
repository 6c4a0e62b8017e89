"""The image paper's sample: a light quark or a gluon recoils against an invisible Z, with no detector."""

import awkward as ak
import numpy as np
from particle import PDGID

from .events import (
    cluster_anti_kt,
    generate_event_batches,
    quantize_kinematics,
    select_hard_quarks,
    select_visible_particles,
)

RADIUS = 0.4
CLASSES = ("gluon", "quark")
_PT_RANGE, _MAX_RAPIDITY = (500, 550), 1.7
_PROCESSES = {"gluon": "WeakBosonAndParton:qqbar2gmZg = on", "quark": "WeakBosonAndParton:qg2gmZq = on"}
_SETTINGS = (
    "Beams:eCM = 14000",
    "PhaseSpace:pTHatMin = 485",
    "PhaseSpace:pTHatMax = 650",
    "WeakZ0:gmZmode = 2",
    "23:onMode = off",
    "23:onIfAny = 12 14 16",
)


def simulate_jets(class_name: str, jet_count: int, seed: int) -> ak.Array:
    """Return `jet_count` jets of the class `class_name` (jets * particles), at most one per event."""
    selected_batches: list[ak.Array] = []
    event_batches = generate_event_batches([*_SETTINGS, _PROCESSES[class_name]], seed)
    while sum(map(len, selected_batches)) < jet_count:
        events = next(event_batches)
        events = events[ak.all(abs(select_hard_quarks(events).id) <= 3, axis=1)]  # no charm or bottom
        jets, constituents = cluster_anti_kt(select_visible_particles(events), RADIUS, _PT_RANGE[0])
        is_leading = jets.pt == ak.fill_none(ak.max(jets.pt, axis=1), 0)
        is_selected = is_leading & (jets.pt < _PT_RANGE[1]) & (abs(jets.rapidity) < _MAX_RAPIDITY)
        selected_batches.append(ak.to_packed(ak.flatten(constituents[is_selected])))
    constituents = ak.concatenate(selected_batches)[:jet_count]
    particles = ak.flatten(constituents)
    pdg_ids, inverse_indices = np.unique(particles.id.to_numpy(), return_inverse=True)
    charge = np.array([PDGID(int(pdg_id)).charge for pdg_id in pdg_ids], np.int8)[inverse_indices]
    columns = quantize_kinematics(particles.pt.to_numpy(), particles.eta.to_numpy(), particles.phi.to_numpy())
    columns |= {"charge": charge, "pdgId": pdg_ids[inverse_indices].astype(np.int16)}
    return ak.unflatten(ak.zip(columns), ak.num(constituents))
