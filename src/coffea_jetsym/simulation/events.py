"""Generate batches of events with Pythia, and cluster them with FastJet."""

from collections.abc import Iterable, Iterator

import awkward as ak
import fastjet
import numpy as np
import pythia8mc
import vector

_BATCH_EVENT_COUNT = 50
_NEUTRINO_PDG_IDS = (12, 14, 16)
_HARD_PROCESS_STATUS = 23
_PT_MANTISSA_BITS, _ANGLE_STEP = 11, 2.0**-14


def generate_event_batches(settings: Iterable[str], seed: int) -> Iterator[ak.Array]:
    """Yield batches indefinitely. Each is the full event record, events * particles, with `id` and `status`."""
    pythia = pythia8mc.Pythia("", False)
    settings = ["Print:quiet = on", "Random:setSeed = on", f"Random:seed = {seed}", *settings]
    if not (all(map(pythia.readString, settings)) and pythia.init()):
        raise RuntimeError(f"Pythia {get_pythia_version()} failed to initialise with the settings {settings}.")
    while True:
        record = pythia.nextBatch(_BATCH_EVENT_COUNT).prt
        momenta = {name: record.p[name] for name in ("px", "py", "pz")} | {"E": record.p["e"]}
        yield vector.zip(momenta | {"id": record.id, "status": record.status})


def get_pythia_version() -> str:
    return f"{pythia8mc.Pythia('', False).settings.parm('Pythia:versionNumber'):.3f}"


def select_visible_particles(events: ak.Array) -> ak.Array:
    """Return the final-state particles other than neutrinos."""
    is_visible = events.status > 0
    for pdg_id in _NEUTRINO_PDG_IDS:
        is_visible = is_visible & (abs(events.id) != pdg_id)
    return events[is_visible]


def select_hard_quarks(events: ak.Array) -> ak.Array:
    """Return the outgoing quarks of the hard process and of resonance decays, before the parton shower."""
    return events[(abs(events.status) == _HARD_PROCESS_STATUS) & (abs(events.id) <= 5)]


def cluster_anti_kt(particles: ak.Array, radius: float, min_pt: float) -> tuple[ak.Array, ak.Array]:
    """Return the jets above `min_pt` (events * jets) and their constituents (events * jets * particles)."""
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)  # every worker would print it
    momenta = vector.zip({"px": particles.px, "py": particles.py, "pz": particles.pz, "E": particles.E})
    cluster_sequence = fastjet.ClusterSequence(momenta, fastjet.JetDefinition(fastjet.antikt_algorithm, radius))
    indices = cluster_sequence.constituent_index(min_pt)
    constituents = ak.unflatten(particles[ak.flatten(indices, axis=2)], ak.flatten(ak.num(indices, axis=2)), axis=1)
    jet_momenta = {name: ak.sum(getattr(constituents, name), axis=2) for name in ("px", "py", "pz", "E")}
    return vector.zip(jet_momenta), constituents


def quantize_kinematics(pt: np.ndarray, eta: np.ndarray, phi: np.ndarray) -> dict[str, np.ndarray]:
    """Round to float32 values that compress well and still have far more precision than a detector."""
    mantissa, exponent = np.frexp(pt)
    pt = np.ldexp(np.round(np.ldexp(mantissa, _PT_MANTISSA_BITS + 1)), exponent - _PT_MANTISSA_BITS - 1)
    eta, phi = (np.round(angle / _ANGLE_STEP) * _ANGLE_STEP for angle in (eta, phi))
    return {"pt": pt.astype(np.float32), "eta": eta.astype(np.float32), "phi": phi.astype(np.float32)}
