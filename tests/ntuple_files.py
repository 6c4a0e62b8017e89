"""Write small files in every layout from random jets with known particles.

`make_events` returns the expected events * jets * particles. Each `write_*` function stores those jets in one layout.
"""

import awkward as ak
import h5py
import numpy as np
import uproot

_PDG_IDS = np.array([211, -211, 22, 130, 11, -13])
_CHARGES = np.array([1, -1, 0, 0, -1, 1])
_MASSES = np.array([0.1396, 0.1396, 0, 0, 0.0005, 0.1057])


def make_events(events=40, seed=0, *, radius=0.8, jets_per_event=None):
    """Return events with up to three well-separated jets. `pt` is unweighted; `weight` is a PUPPI weight."""
    rng = np.random.default_rng([seed, int(radius * 10)])
    counts = rng.integers(0, 4, events) if jets_per_event is None else np.full(events, jets_per_event)
    jet_indices = np.concatenate([np.arange(count) for count in counts] + [[]])
    jet_phi = np.repeat(rng.uniform(-np.pi, np.pi, events), counts) + jet_indices * 2 * np.pi / 3
    particle_counts = rng.integers(8, 40, len(jet_indices))
    particle_count = particle_counts.sum()
    type_indices = rng.choice(len(_PDG_IDS), particle_count, p=[0.3, 0.3, 0.25, 0.1, 0.03, 0.02])
    spread = np.repeat(rng.uniform(0.1, 0.3, len(jet_indices)), particle_counts) * radius
    fields = {
        "pt": 0.5
        + rng.exponential(1, particle_count) ** 2
        * np.repeat(rng.uniform(250, 400, len(jet_indices)) / particle_counts, particle_counts),
        "eta": np.repeat(rng.uniform(-2, 2, len(jet_indices)), particle_counts)
        + spread * rng.normal(size=particle_count),
        "phi": (np.repeat(jet_phi, particle_counts) + spread * rng.normal(size=particle_count) + np.pi) % (2 * np.pi)
        - np.pi,
        "mass": _MASSES[type_indices],
        "weight": np.where(_CHARGES[type_indices] == 0, rng.uniform(0.3, 1, particle_count), 1),
    }
    fields = {name: values.astype(np.float32) for name, values in fields.items()}
    fields |= {"charge": _CHARGES[type_indices].astype(np.int32), "pdgId": _PDG_IDS[type_indices].astype(np.int32)}
    return ak.unflatten(ak.unflatten(ak.zip(fields), particle_counts), counts)


def make_jets(jets=200, seed=0, *, radius=0.4):
    """Return an array of jets * particles."""
    return ak.flatten(make_events(jets, seed, radius=radius, jets_per_event=1))


def apply_weights(particles):
    """Return `particles` with their pT and mass multiplied by their `weight`."""
    return ak.with_field(
        ak.with_field(particles, particles.pt * particles.weight, "pt"), particles.mass * particles.weight, "mass"
    )


def compute_four_momenta(particles):
    """Return px, py, pz and the energy in float64."""
    pt, eta, phi, mass = (ak.values_astype(particles[name], np.float64) for name in ("pt", "eta", "phi", "mass"))
    return pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), np.hypot(pt * np.cosh(eta), mass)


def compute_jet_sums(particles, scale=1.0):
    """Return the sum of each jet's particles, with the pT and mass multiplied by `scale`."""
    px, py, pz, energy = (ak.sum(values, axis=-1) for values in compute_four_momenta(particles))
    pt = np.hypot(px, py)
    mass = np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0))
    jets = {"pt": pt * scale, "eta": np.arcsinh(pz / pt), "phi": np.arctan2(py, px), "mass": mass * scale}
    return ak.values_astype(ak.zip(jets), np.float32)


def write_tree(path, columns, tree="Events", *, kind="ttree", basket=None):
    """Write the mapping `columns` of names to arrays. A list of records becomes `nName` and `Name_field`."""
    columns = {name: ak.to_packed(ak.Array(values)) for name, values in columns.items()}
    flat_columns = {}
    for name, values in columns.items():
        if values.fields:
            flat_columns[f"n{name}"] = ak.values_astype(ak.num(values), np.int32)
        flat_columns |= {f"{name}_{field}": values[field] for field in values.fields} or {name: values}
    if kind in ("parquet", "nested parquet"):
        ak.to_parquet(ak.Array(flat_columns if kind == "parquet" else columns), path, row_group_size=basket)
        return path
    entry_count = len(next(iter(columns.values())))
    with uproot.recreate(path) as file:
        if kind == "ttree":
            output_tree = file.mktree(tree, {name: values.type.content for name, values in columns.items()})
        else:
            columns = flat_columns if kind == "rntuple" else columns
            output_tree = file.mkrntuple(tree, ak.Array(columns).layout.form)
        for start in range(0, entry_count, basket or max(entry_count, 1)):
            output_tree.extend(
                {name: values[start : start + (basket or entry_count)] for name, values in columns.items()}
            )
    return path


def _make_link_table(particles, first_index, index_name):
    """Return a table of (jet, candidate) indices, for candidates stored in reverse after `first_index` others."""
    jet = ak.flatten(ak.broadcast_arrays(ak.local_index(particles, axis=1), particles.pt)[0], axis=2)
    index = first_index + ak.num(jet) - 1 - ak.local_index(jet)
    return ak.values_astype(ak.zip({"jetIdx": jet, index_name: index}), np.int32)


def _flatten_in_reverse(particles):
    return ak.flatten(particles, axis=2)[:, ::-1]


def _make_event_columns(events, seed):
    rng = np.random.default_rng(seed)
    return {
        "run": np.ones(events, np.uint32),
        "luminosityBlock": np.full(events, 1 + seed, np.uint32),
        "event": np.arange(events, dtype=np.uint64) + np.uint64(2**40 + 10**6 * seed),
        "genWeight": rng.choice([2.5, -2.5], events, p=[0.9, 0.1]).astype(np.float32),
    }


def _make_corrected_jets(particles):
    jets = compute_jet_sums(particles, scale=1.1)
    return ak.with_field(jets, ak.full_like(jets.pt, 1 - 1 / 1.1), "rawFactor")


def make_pfnano_columns(events=40, seed=0):
    """FatJet is PUPPI, Jet is CHS, GenJetAK8 has FatJet's particles unweighted, and GenPart a W or top in some."""
    ak8_particles, ak4_particles = make_events(events, seed), make_events(events, seed, radius=0.4)
    candidates = ak.concatenate([_flatten_in_reverse(ak8_particles), _flatten_in_reverse(ak4_particles)], axis=1)
    fields = ["pt", "eta", "phi", "mass", "charge", "pdgId"]
    fat_jets = _make_corrected_jets(apply_weights(ak8_particles))
    gen_particles = fat_jets[:, :2][["pt", "eta", "phi", "mass"]]
    gen_particles["pdgId"] = ak.values_astype(ak.where(ak.local_index(gen_particles) == 0, 24, -6), np.int32)
    gen_particles["statusFlags"] = ak.full_like(gen_particles.pdgId, 1 << 8 | 1 << 13)  # fromHardProcess, isLastCopy
    gen_particles["genPartIdxMother"] = ak.full_like(gen_particles.pdgId, -1)
    return _make_event_columns(events, seed) | {
        "FatJet": ak.with_field(fat_jets, fat_jets.mass * np.float32(0.9), "msoftdrop"),
        "Jet": _make_corrected_jets(ak4_particles),
        "GenJetAK8": compute_jet_sums(ak8_particles),
        "GenPart": gen_particles,
        "PFCands": ak.with_field(candidates[fields], candidates.weight, "puppiWeight"),
        "GenCands": _flatten_in_reverse(ak8_particles)[fields],
        "FatJetPFCands": _make_link_table(ak8_particles, 0, "pFCandsIdx"),
        "JetPFCands": _make_link_table(ak4_particles, ak.num(_flatten_in_reverse(ak8_particles)), "pFCandsIdx"),
        "GenFatJetCands": _make_link_table(ak8_particles, 0, "pFCandsIdx"),
    }


def write_pfnano(path, events=40, seed=0, **write_options):
    return write_tree(path, make_pfnano_columns(events, seed), **write_options)


def write_nano_v15(path, events=40, seed=0, **write_options):
    ak8_particles = apply_weights(make_events(events, seed))
    columns = {
        "FatJet": _make_corrected_jets(ak8_particles),
        "PFCand": _flatten_in_reverse(ak8_particles)[["pt", "eta", "phi", "mass", "pdgId"]],
        "FatJetPFCand": _make_link_table(ak8_particles, 0, "pfCandIdx"),
    }
    return write_tree(path, _make_event_columns(events, seed) | columns, **write_options)


def write_flat(path, jets=200, seed=0, **write_options):
    """Write R = 0.4 jets to the tree `jets`. `label` is 1 for jets with fewer than 24 particles."""
    particles = make_jets(jets, seed)
    label = ak.values_astype(ak.num(particles) < 24, np.int32)
    return write_tree(
        path, {"label": label, "part": particles[["pt", "eta", "phi", "charge", "pdgId"]]}, "jets", **write_options
    )


def write_jetclass(path, jets=200, seed=0, **write_options):
    particles = make_jets(jets, seed, radius=0.8)
    jet_sums, momenta = compute_jet_sums(particles), compute_four_momenta(particles)
    fields = {
        name: ak.values_astype(values, np.float32)
        for name, values in zip(("px", "py", "pz", "energy"), momenta, strict=True)
    }
    ids_by_flag = {"isElectron": 11, "isMuon": 13, "isPhoton": 22, "isChargedHadron": 211, "isNeutralHadron": 130}
    fields |= {"charge": particles.charge} | {flag: abs(particles.pdgId) == kind for flag, kind in ids_by_flag.items()}
    columns = {f"jet_{name}": jet_sums[name] for name in ("pt", "eta", "phi")}
    columns |= {"jet_energy": ak.sum(momenta[3], axis=1), "jet_sdmass": jet_sums.mass, "part": ak.zip(fields)}
    return write_tree(path, columns, "tree", **write_options)


def pad_to_numpy(values, width=45, fill=0):
    return ak.to_numpy(ak.fill_none(ak.pad_none(values, width, clip=True), fill))


def write_atlas(path, jets=200, seed=0):
    particles = make_jets(jets, seed, radius=1.0)
    jet_sums = compute_jet_sums(particles, scale=1.05)
    with h5py.File(path, "w") as file:
        stored = {
            "pt": particles.pt * 1000,
            "eta": particles.eta,
            "phi": particles.phi,
            "E": compute_four_momenta(particles)[3] * 1000,
        }
        for name, values in stored.items():
            file[f"fjet_clus_{name}"] = pad_to_numpy(values).astype(np.float32)
        for name, values in {
            "pt": jet_sums.pt * 1000,
            "eta": jet_sums.eta,
            "phi": jet_sums.phi,
            "m": jet_sums.mass * 1000,
        }.items():
            file[f"fjet_{name}"] = ak.to_numpy(values)
        file["labels"] = np.arange(jets) % 2
        file["weights"] = np.full(jets, 0.5)
    return path


def write_energyflow(path, jets=200, seed=0):
    particles = make_jets(jets, seed)
    table = np.stack(
        [
            pad_to_numpy(values)
            for values in (particles.pt, particles.eta, particles.phi % (2 * np.pi), particles.pdgId)
        ],
        axis=-1,
    )
    np.savez_compressed(path, X=table.astype(np.float64), y=np.arange(jets) % 2)
    return path


def make_delphes_columns(events=40, seed=0, constituents="ParticleFlowCandidate"):
    """`constituents` is "ParticleFlowCandidate", "EFlow" or "Tower". The references of `JetAK15` are dangling."""
    particles = make_events(events, seed)
    flat = ak.flatten(particles, axis=2)
    ids = ak.values_astype(1000 + 3 * ak.local_index(flat), np.int32)  # the same ids in every event
    refs = ak.unflatten(ak.unflatten(ak.flatten(ids), ak.flatten(ak.num(particles, axis=2))), ak.num(particles))
    position = {"fUniqueID": ak.values_astype(ids, np.uint32), "Eta": flat.eta, "Phi": flat.phi}
    tracks = ak.zip(position | {"PT": flat.pt, "Mass": flat.mass, "Charge": flat.charge, "PID": flat.pdgId})
    towers = ak.zip(position | {"ET": flat.pt})
    stored = {
        "ParticleFlowCandidate": {"ParticleFlowCandidate": tracks[:, ::-1]},
        "Tower": {"Tower": towers},
        "EFlow": {
            "Track": ak.with_field(tracks, tracks.PT * 2, "PT")[flat.charge != 0],
            "EFlowTrack": tracks[flat.charge != 0],
            "EFlowPhoton": towers[flat.pdgId == 22],
            "EFlowNeutralHadron": towers[flat.pdgId == 130],
        },
    }[constituents]
    jet_sums = compute_jet_sums(particles, scale=1.12)

    def make_jet_collection(references):
        fields = {"PT": jet_sums.pt, "Eta": jet_sums.eta, "Phi": jet_sums.phi, "Mass": jet_sums.mass}
        return ak.zip(fields | {"Constituents": ak.zip({"refs": references}, depth_limit=2)}, depth_limit=2)

    event = ak.zip({"Number": np.arange(events)[:, None], "Weight": np.full((events, 1), 0.25, np.float32)})
    return {
        "Event": ak.from_regular(event),
        **stored,
        "JetAK8": make_jet_collection(refs),
        "JetAK15": make_jet_collection(refs + 1),
    }


def write_delphes(path, events=40, seed=0, constituents="ParticleFlowCandidate", kind="nested rntuple"):
    """Uproot cannot write a TTree with TRefArrays, so the same structure goes into an RNTuple."""
    return write_tree(path, make_delphes_columns(events, seed, constituents), "Delphes", kind=kind)
