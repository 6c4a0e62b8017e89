"""CMS's PFNano and NanoAOD v15, in which a table such as `FatJetPFCands` usually links the jets to the candidates."""

import re
from collections.abc import Iterator
from typing import Any

from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.indexed import IndexedCollection
from ..linking.reclustered import ReclusteredCollection
from .radii import parse_radius

# Some files give every branch a separate counter, such as `nFatJetPFCand_pfCandIdx`.
_LINK_TABLE_PATTERN = re.compile(
    r"(?P<table>(?P<jets>(?!n[A-Z])\w+?)(?P<kind>PF|GenPart)?Cands?(?P<suffix>AK\d+)?)_"
    r"(?P<leaf>(?i:(pf|gen|genPart)?Cands?Idx)|eta)"
)
_COLLECTION_ALIASES = {"GenFatJet": "GenJetAK8", "GenJetAK4": "GenJet", "JetAK8": "FatJet", "JetAK4": "Jet"}
_RADII = {"FatJet": 0.8, "Jet": 0.4, "JetPuppi": 0.4, "GenJet": 0.4}
_RECLUSTERED_TABLES = {
    "FatJet": ("PFCands",),
    "Jet": ("PFCands",),
    "GenJetAK8": ("GenJetAK8Cands", "GenCands"),
    "GenJet": ("GenJetCands", "GenCands"),
}


def find_collections(columns: Columns) -> Iterator[Collection]:
    matches = list(filter(None, map(_LINK_TABLE_PATTERN.fullmatch, columns.names)))
    index_matches = [match for match in matches if match["leaf"] != "eta"]
    collections = list(_find_linked_collections(columns, index_matches or matches))
    yield from collections
    # A table that links point into may hold only the candidates of the linked jets.
    if not index_matches:
        yield from _find_reclustered_collections(columns, {collection.name for collection in collections})


def _find_linked_collections(columns: Columns, matches: list[re.Match[str]]) -> Iterator[Collection]:
    for match in matches:
        jet_name, link_table = match["jets"] + (match["suffix"] or ""), match["table"]
        if f"{jet_name}_pt" not in columns:
            jet_name = _COLLECTION_ALIASES.get(jet_name, jet_name)
        jet_index = columns.find_first(f"{link_table}_jetIdx", f"{link_table}_genJetIdx")
        has_momenta = match["leaf"] == "eta"  # the oldest PFNano has a table of candidates for each collection
        if f"{jet_name}_pt" not in columns or (has_momenta and not jet_index):
            continue
        is_v15 = match["leaf"] == "pfCandIdx" or match["kind"] == "GenPart"
        is_generator_level = jet_name.startswith("Gen")
        if has_momenta:
            table = link_table
        elif match["suffix"] and f"{link_table.removesuffix(match['suffix'])}_eta" in columns:
            table = link_table.removesuffix(match["suffix"])
        elif is_generator_level:
            table = "GenPartCand" if match["kind"] == "GenPart" else "GenCands"
        else:
            table = "PFCand" if is_v15 else "PFCands"
        links = {"jet_index": jet_index or f"{link_table}_jetIdx", "particle_index": None if has_momenta else match[0]}
        settings = _get_settings(columns, jet_name, table, **links)
        if is_v15:
            settings |= {"puppi": None, "is_preweighted": not is_generator_level and not settings["branches"].weight}
        yield IndexedCollection(layout="NanoAOD v15" if is_v15 else "PFNano", **settings)


def _find_reclustered_collections(columns: Columns, linked_names: set[str]) -> Iterator[Collection]:
    for jet_name, tables in _RECLUSTERED_TABLES.items():
        table = next((table for table in tables if f"{table}_eta" in columns), None)
        if table is None or jet_name in linked_names or f"{jet_name}_pt" not in columns:
            continue
        settings = _get_settings(columns, jet_name, table)
        vertex_branch = columns.find_first(f"{table}_fromPV")
        if not vertex_branch and settings["branches"].weight and settings["branches"].charge:
            vertex_branch = columns.find_first(f"{table}_pvAssocQuality")
        yield ReclusteredCollection(
            layout="PFNano, reclustered", is_puppi_clustered=settings["puppi"], vertex_branch=vertex_branch, **settings
        )


def _get_settings(columns: Columns, jet_name: str, table: str, **link_branches: str | None) -> dict[str, Any]:
    """Return the arguments of the `Collection` for the jets `jet_name`, whose candidates are in `table`."""
    branch_names = {field: f"{table}_{field}" for field in ("pt", "eta", "phi")} | link_branches
    branch_names |= {field: columns.find_first(f"{table}_{field}") for field in ("mass", "charge", "pdgId")}
    branch_names |= {f"jet_{field}": f"{jet_name}_{field}" for field in ("pt", "eta", "phi")}
    branch_names |= {
        "weight": columns.find_first(f"{table}_puppiWeight"),
        "jet_mass": columns.find_first(f"{jet_name}_mass"),
        "jet_raw_factor": columns.find_first(f"{jet_name}_rawFactor"),
    }
    return {
        "name": jet_name,
        "branches": Branches.model_validate(branch_names),
        "radius": parse_radius(jet_name) or _RADII.get(jet_name),
        "puppi": _detect_puppi(jet_name, columns.get_title(f"n{jet_name}")),
        "is_exact_sum": True,
        "count_branch": columns.find_first(f"{jet_name}_nConstituents"),
        "default_event_weights": ("genWeight",),
    }


def _detect_puppi(jet_name: str, title: str) -> bool | None:
    """Return whether the jets use PUPPI, or None if unknown. `Jet` is CHS in Run 2 and PUPPI in Run 3.

    The branch's `title` distinguishes the two, unless a skim has dropped it.
    """
    description = f"{jet_name} {title}".lower()
    if "chs" in description:
        return False
    return True if "puppi" in description or "fatjet" in description else None
