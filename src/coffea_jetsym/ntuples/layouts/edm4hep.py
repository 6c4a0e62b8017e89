"""EDM4hep: a jet is a `ReconstructedParticle` whose `particles` are a range in a list of indices."""

from collections.abc import Iterator

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.ranged import RangedCollection
from .radii import parse_radius

# The links name their target only by an id, whose table is outside the tree. The closure test checks this choice.
_STANDARD_TARGETS = ("ReconstructedParticles", "PandoraPFOs", "CyberPFO")


def find_collections(columns: Columns) -> Iterator[Collection]:
    names = [name.removesuffix("_particles_begin") for name in columns.names if name.endswith("_particles_begin")]
    target = next((name for name in _STANDARD_TARGETS if name in names), None)
    for name in names if target else ():
        # Before 2023, podio numbered the relations: clusters, tracks, particles.
        index_branch = columns.find_first(f"_{name}_particles_index", f"{name}#2_index", f"{name}idx2_index")
        if "jet" not in name.lower() or index_branch is None:
            continue
        prefix = "p" if f"{name}_px" in columns else "momentum_"  # coffea's FCCSchema renames the components
        branch_names: dict[str, str | None] = {f"p{axis}": f"{target}_{prefix}{axis}" for axis in "xyz"}
        branch_names |= {f"jet_p{axis}": f"{name}_{prefix}{axis}" for axis in "xyz"}
        branch_names |= {
            "mass": columns.find_first(f"{target}_mass"),
            "charge": columns.find_first(f"{target}_charge"),
            "pdgId": columns.find_first(f"{target}_PDG"),  # not the older `type`, which is 0 for charged particles
            "jet_mass": columns.find_first(f"{name}_mass"),
            "particle_index": index_branch,
        }
        yield RangedCollection(
            name=name,
            layout="EDM4hep",
            branches=Branches.model_validate(branch_names),
            radius=parse_radius(name),
            start_branch=f"{name}_particles_begin",
            stop_branch=f"{name}_particles_end",
        )
