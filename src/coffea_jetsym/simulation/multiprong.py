"""An approximation of the JRM paper's sample: calorimeter jets of 1 to 8 prongs, with equal mass and pT spectra."""

import awkward as ak
import numpy as np
import vector

from .events import (
    cluster_anti_kt,
    generate_event_batches,
    quantize_kinematics,
    select_hard_quarks,
    select_visible_particles,
)

RADIUS = 1.2
CLASSES = ("N1", "N2", "N3", "N4b", "N4q", "N6", "N8")
MASS_EDGES, PT_EDGES = np.linspace(380, 700, 9), np.linspace(1000, 1200, 5)
_MASS_SLOPE, _PT_SLOPE = 110, 250  # e-folding scales in GeV, close to QCD's so that few jets are rejected
_MAX_JET_ETA = 2.0
_CELL_SIZE, _MIN_CELL_PT, _MAX_CELL_ETA = 0.025, 0.5, 4.0

_SETTINGS = ("Beams:eCM = 13000", "PhaseSpace:pTHatMin = 950", "PhaseSpace:pTHatMax = 1280")
_W_TO_QUARKS = ("24:onMode = off", "24:onIfAny = 1 2 3 4")
_TOP_TO_QUARKS = ("6:onMode = off", "6:onIfAny = 5", *_W_TO_QUARKS)


def _make_broad_resonance_settings(pdg_id: int) -> list[str]:
    """Return the Pythia settings for one broad resonance, which replaces a scan over masses."""
    values = {"m0": 420, "mWidth": 300, "mMin": 350, "mMax": 690, "doForceWidth": "on"}
    return [f"{pdg_id}:{name} = {value}" for name, value in values.items()]


def _make_scalar_decay_settings(first_pdg_id: int, second_pdg_id: int) -> list[str]:
    """Return the Pythia settings for a broad scalar that recoils against a gluon and decays to the two particles."""
    production = ["Higgs:useBSM = on", "Higgs:clipWings = off", "HiggsBSM:gg2H2g(l:t) = on"]
    return [
        *production,
        *_make_broad_resonance_settings(35),
        "35:onMode = off",
        f"35:addChannel = 1 1 100 {first_pdg_id} {second_pdg_id}",
    ]


_PROCESSES: dict[str, tuple[int, list[str]]] = {
    "N1": (0, ["HardQCD:all = on"]),
    "N2": (2, _make_scalar_decay_settings(1, -1)),
    "N3": (3, ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on", *_make_broad_resonance_settings(6), *_TOP_TO_QUARKS]),
    "N4b": (4, [*_make_scalar_decay_settings(25, 25), "25:onMode = off", "25:onIfMatch = 5 -5"]),
    "N4q": (4, [*_make_scalar_decay_settings(24, -24), *_W_TO_QUARKS]),
    "N6": (6, [*_make_scalar_decay_settings(6, -6), *_TOP_TO_QUARKS]),
    "N8": (
        8,
        [
            *_make_scalar_decay_settings(36, 36),
            "36:m0 = 170",
            "36:mWidth = 0.1",
            "36:doForceWidth = on",
            "36:oneChannel = 1 1 100 24 -24",
            *_W_TO_QUARKS,
        ],
    ),
}
"""By class, the number of decay quarks that a jet must contain, and the Pythia settings."""


def compute_bin_quotas(jet_count: int) -> np.ndarray:
    """Distribute `jet_count` jets over the (mass, pT) bins. Every class has the same distribution."""
    bin_weights = np.outer(np.exp(-MASS_EDGES[:-1] / _MASS_SLOPE), np.exp(-PT_EDGES[:-1] / _PT_SLOPE))
    exact_quotas = jet_count * bin_weights.ravel() / bin_weights.sum()
    quotas = exact_quotas.astype(np.int64)
    quotas[np.argsort(quotas - exact_quotas, kind="stable")[: jet_count - quotas.sum()]] += 1
    return quotas.reshape(bin_weights.shape)


def simulate_jets(class_name: str, jet_count: int, seed: int) -> ak.Array:
    """Return `jet_count` jets of the class `class_name` (jets * cells), at most one per event."""
    quark_count, process_settings = _PROCESSES[class_name]
    event_batches = generate_event_batches([*_SETTINGS, *process_settings], seed)
    remaining_quotas, selected_batches = compute_bin_quotas(jet_count), []
    while remaining_quotas.any():
        events = next(event_batches)
        event_cells = _compute_calorimeter_cells(select_visible_particles(events))
        jets, constituents = cluster_anti_kt(event_cells, RADIUS, PT_EDGES[0])
        is_selected = (jets.pt < PT_EDGES[-1]) & (abs(jets.eta) < _MAX_JET_ETA) & (jets.mass > MASS_EDGES[0])
        is_selected = is_selected & (jets.mass < MASS_EDGES[-1])
        if quark_count:
            jet, quark = ak.unzip(ak.cartesian([jets, select_hard_quarks(events)], nested=True))
            is_selected = is_selected & (ak.sum(jet.deltaR(quark) < RADIUS, axis=2) == quark_count)
        jets, constituents = (ak.flatten(array[is_selected][:, :1]) for array in (jets, constituents))
        bin_indices = np.digitize(jets.mass.to_numpy(), MASS_EDGES[1:]), np.digitize(jets.pt.to_numpy(), PT_EDGES[1:])
        is_kept = np.zeros(len(jets), bool)
        for jet_index, bin_index in enumerate(zip(*bin_indices, strict=True)):
            is_kept[jet_index] = remaining_quotas[bin_index] > 0
            remaining_quotas[bin_index] -= is_kept[jet_index]
        if is_kept.any():
            cells = constituents[is_kept]
            columns = {field: ak.values_astype(getattr(cells, field), np.float32) for field in ("pt", "eta", "phi")}
            selected_batches.append(ak.Array(ak.to_packed(ak.zip(columns)), behavior={}))
    return ak.concatenate(selected_batches)


def _compute_calorimeter_cells(particles: ak.Array) -> ak.Array:
    """Return every cell above `_MIN_CELL_PT` as a massless particle at the cell's centre."""
    particles = particles[abs(particles.eta) < _MAX_CELL_ETA]
    pt, eta, phi = (getattr(ak.flatten(particles), field).to_numpy() for field in ("pt", "eta", "phi"))
    event_count, phi_cell_count = len(particles), round(2 * np.pi / _CELL_SIZE)
    event_indices = np.repeat(np.arange(event_count), ak.num(particles))
    eta_indices = ((eta + _MAX_CELL_ETA) / _CELL_SIZE).astype(np.int64)
    phi_indices = ((phi + np.pi) / (2 * np.pi) * phi_cell_count).astype(np.int64) % phi_cell_count
    grid_shape = event_count, round(2 * _MAX_CELL_ETA / _CELL_SIZE) + 1, phi_cell_count
    flat_indices = np.ravel_multi_index((event_indices, eta_indices, phi_indices), grid_shape)
    cell_indices, inverse_indices = np.unique(flat_indices, return_inverse=True)
    cell_pt = np.bincount(inverse_indices, pt)
    is_above_threshold = cell_pt > _MIN_CELL_PT
    event_indices, eta_indices, phi_indices = np.unravel_index(cell_indices[is_above_threshold], grid_shape)
    cell_eta = (eta_indices + 0.5) * _CELL_SIZE - _MAX_CELL_ETA
    cell_phi = (phi_indices + 0.5) * 2 * np.pi / phi_cell_count - np.pi
    # Quantize before clustering, so that the binned mass and pT are those of the stored jet.
    kinematics = quantize_kinematics(cell_pt[is_above_threshold], cell_eta, cell_phi)
    columns = {name: values.astype(float) for name, values in kinematics.items()}
    cells = vector.zip(columns | {"mass": np.zeros(len(event_indices))})
    return ak.unflatten(cells, np.bincount(event_indices, minlength=event_count))
