"""The JRM paper's sample: one R = 1.2 jet per row, as zero-padded pT fractions and centred η and φ."""

from collections.abc import Iterator
from dataclasses import replace

import awkward as ak
import numpy as np

from ...errors import JetsymError
from ..branches import Branches
from ..collection import Collection
from ..columns import Columns
from ..linking.nested import NestedCollection
from ..particles import Links
from ..sums import Momenta, compute_sums

_CLASS_BY_TARGET = ("1", "2", "3", "4b", "6", "8", "4q")


class _NormalisedCollection(NestedCollection):
    def link_particles(self, columns: Columns, *, check_weights: bool = True) -> Links:
        """Scale, boost and rotate each jet's particles so that their sum is the stored jet."""
        links = super().link_particles(columns)
        particles, counts = links.particles, links.particles.particle_counts
        pt, eta, phi = momenta = Momenta(*(values.astype(np.float64) for values in particles.momenta))
        sums, jets = compute_sums(particles.offsets, momenta), self.get_stored_jets(columns, None).read_momenta()
        with np.errstate(all="ignore"):
            pt = pt * np.repeat(jets.pt / sums.pt, counts)
            if self.branches.has_jet_direction:
                # A boost shifts the rapidity of the sum, and the η of its massless particles, by the same amount.
                pt_over_mt = sums.pt / np.hypot(sums.pt, sums.mass)
                boost = np.arcsinh(pt_over_mt * np.sinh(jets.eta)) - np.arcsinh(pt_over_mt * np.sinh(sums.eta))
                eta = eta + np.repeat(boost, counts)
                phi = (phi + np.repeat(jets.phi - sums.phi, counts) + np.pi) % (2 * np.pi) - np.pi
        momenta = Momenta(*(values.astype(particles.momenta.pt.dtype) for values in (pt, eta, phi)))
        return replace(links, particles=replace(particles, momenta=momenta))

    def compare_with_jets(self, columns: Columns, links: Links) -> None:
        """There is nothing to test: the sums equal the stored jets by construction."""

    def extend_columns(self, columns: Columns) -> Columns:
        """Add `label`, the class names that the numbers in `target` stand for."""
        if "label" in columns or "target" not in columns:
            return columns

        def read_column(name: str) -> ak.Array:
            if name != "label":
                return columns[name]
            targets = columns.read_aligned("target", "the jets", [])
            if not np.isin(targets, range(len(_CLASS_BY_TARGET))).all():
                raise JetsymError(
                    "target has values other than 0 to 6, so its classes are unknown. Use --label target."
                )
            return ak.Array(np.take(_CLASS_BY_TARGET, targets.astype(int)))

        return Columns(dict.fromkeys([*columns.names, "label"]), read_column, columns.get_title)


def find_collections(columns: Columns) -> Iterator[Collection]:
    if "Constituents_threeM[2]" in columns and "jet_PT" in columns:
        has_direction = "jet_Eta" in columns and "jet_Phi" in columns
        branches = Branches(
            pt="Constituents_threeM[0]",
            eta="Constituents_threeM[1]",
            phi="Constituents_threeM[2]",
            jet_pt="jet_PT",
            jet_eta="jet_Eta" if has_direction else None,
            jet_phi="jet_Phi" if has_direction else None,
            jet_mass=columns.find_first("jet_Mass"),
        )
        yield _NormalisedCollection(name="jet", layout="JRM paper", branches=branches, radius=1.2)
