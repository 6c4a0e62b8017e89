"""Delphes: a jet's `Constituents` refer to particle-flow candidates, EFlow objects, towers or generated particles."""

from collections.abc import Iterator

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.referenced import ReferencedCollection, ReferenceTarget
from .radii import parse_radius

# In this order because `Track` and `Muon` repeat ids of `EFlowTrack`, and `Particle` is large.
_STANDARD_TARGETS = (
    "ParticleFlowCandidate",
    "EFlowTrack",
    "EFlowPhoton",
    "EFlowNeutralHadron",
    "Tower",
    "Track",
    "Particle",
)
_NEUTRAL_IDS = {"EFlowPhoton": 22, "Photon": 22, "EFlowNeutralHadron": 130}
_IDS_PER_CHARGE = {"Electron": -11, "Muon": -13}
_PARTICLE_LEAVES = ("PID", "ET", "D0", "IsolationVar")
_OPTIONAL_LEAVES = {"mass": "Mass", "charge": "Charge", "pdgId": "PID"}


def find_collections(columns: Columns) -> Iterator[Collection]:
    object_names = [name.removesuffix("_fUniqueID") for name in columns.names if name.endswith("_fUniqueID")]
    jet_names = [name.removesuffix("_Constituents") for name in columns.names if name.endswith("_Constituents")]
    jet_names = [name for name in jet_names if _is_jet_collection(columns, name)]
    target_names = [
        name
        for name in dict.fromkeys([*_STANDARD_TARGETS, *object_names])
        if name in object_names and name not in jet_names
    ]
    targets = [target for name in target_names if (target := _create_target(columns, name))]
    for name in jet_names if targets else ():
        ordered_targets = sorted(targets, key=lambda target: name.startswith("Gen") and target.name != "Particle")
        pt, eta, phi = (str(ordered_targets[0].fields[field]) for field in ("pt", "eta", "phi"))
        yield ReferencedCollection(
            name=name,
            layout="Delphes",
            branches=Branches(
                pt=pt,
                eta=eta,
                phi=phi,
                jet_pt=f"{name}_PT",
                jet_eta=f"{name}_Eta",
                jet_phi=f"{name}_Phi",
                jet_mass=columns.find_first(f"{name}_Mass"),
                unit="GeV",
            ),
            references=f"{name}_Constituents",
            targets=tuple(ordered_targets),
            provided_fields=tuple(field for field in _OPTIONAL_LEAVES if field in ordered_targets[0].fields),
            radius=parse_radius(name),  # the radius of a plain `Jet` depends on the detector card
            default_event_weights=("Event_Weight",),
        )


def _is_jet_collection(columns: Columns, name: str) -> bool:
    """Return whether `name` holds jets. Vertices and particle collections may also have `Constituents`."""
    is_particle = name in (*_STANDARD_TARGETS, *_NEUTRAL_IDS, *_IDS_PER_CHARGE)
    is_particle |= any(f"{name}_{leaf}" in columns for leaf in _PARTICLE_LEAVES)
    return not is_particle and all(f"{name}_{leaf}" in columns for leaf in ("PT", "Eta", "Phi"))


def _create_target(columns: Columns, name: str) -> ReferenceTarget | None:
    """Describe the particle collection `name`, or return None if it has no momentum branches."""
    pt = columns.find_first(f"{name}_PT", f"{name}_ET")
    if pt is None or f"{name}_Eta" not in columns or f"{name}_Phi" not in columns:
        return None
    fields: dict[str, str | int] = {"pt": pt, "eta": f"{name}_Eta", "phi": f"{name}_Phi", "mass": 0}
    if name in _NEUTRAL_IDS:
        fields |= {"charge": 0, "pdgId": _NEUTRAL_IDS[name]}
    fields |= {field: f"{name}_{leaf}" for field, leaf in _OPTIONAL_LEAVES.items() if f"{name}_{leaf}" in columns}
    if name in _IDS_PER_CHARGE and "charge" in fields and "pdgId" not in fields:
        return ReferenceTarget(name, fields | {"pdgId": fields["charge"]}, _IDS_PER_CHARGE[name])
    return ReferenceTarget(name, fields)
