"""The branch names that describe a jet collection."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AllowInfNan, ConfigDict, model_validator

from .._utils.options import Options
from ..errors import JetsymError

Unit = Literal["GeV", "MeV"]


class Branches(Options):
    """The branch name for each role. Only `pt`, `eta` and `phi`, or `px`, `py` and `pz`, are required."""

    model_config = ConfigDict(ser_json_inf_nan="strings")  # by default, padding=nan would be saved as null
    field_description: ClassVar[str] = "branch role"

    pt: str | None = None
    eta: str | None = None
    phi: str | None = None
    px: str | None = None
    py: str | None = None
    pz: str | None = None
    mass: str | None = None
    energy: str | None = None
    charge: str | None = None
    pdgId: str | None = None
    weight: str | None = None
    """Multiplies each particle's momentum, as PUPPI weights do."""

    jet_pt: str | None = None
    jet_eta: str | None = None
    jet_phi: str | None = None
    jet_px: str | None = None
    jet_py: str | None = None
    jet_pz: str | None = None
    jet_mass: str | None = None
    jet_energy: str | None = None
    jet_raw_factor: str | None = None
    """The particles sum to the jet times (1 − raw factor)."""

    jet_index: str | None = None
    """In an index table, the jet index of each link."""
    particle_index: str | None = None
    """The particle index of each link, or a list of particle indices for each jet."""

    unit: Unit | None = None
    jet_unit: Unit | None = None
    """The jets' unit, if it differs from `unit`."""
    padding: Annotated[float, AllowInfNan()] | None = None
    """The pT (or px) that marks an empty slot, if it is not 0."""

    @model_validator(mode="after")
    def _validate_roles(self) -> Self:
        if not (self.pt and self.eta and self.phi) and not (self.px and self.py and self.pz):
            raise JetsymError("Name the particles' branches for pt, eta and phi, or for px, py and pz.")
        if bool(self.jet_eta) != bool(self.jet_phi) or (self.jet_eta and not self.jet_pt):
            raise JetsymError("Name the jets' branches for all of jet_pt, jet_eta and jet_phi, or for jet_pt alone.")
        cartesian_names = (self.jet_px, self.jet_py, self.jet_pz)
        if any(cartesian_names) and (self.jet_pt or not all(cartesian_names)):
            raise JetsymError("Name the jets' branches for all of jet_px, jet_py and jet_pz, without jet_pt.")
        if self.jet_index and not self.has_jet_direction:
            raise JetsymError("An index table needs the jets too: name jet_pt, jet_eta and jet_phi.")
        return self

    @property
    def momentum(self) -> tuple[str, ...]:
        """The names of the particles' three momentum branches."""
        polar_names = (self.pt, self.eta, self.phi)
        return tuple(str(name) for name in (polar_names if all(polar_names) else (self.px, self.py, self.pz)))

    @property
    def jet_momentum(self) -> tuple[str, ...]:
        """The names of the jets' momentum branches: three, only that of the pT, or none."""
        return tuple(filter(None, (self.jet_pt, self.jet_eta, self.jet_phi, self.jet_px, self.jet_py, self.jet_pz)))

    @property
    def has_jet_direction(self) -> bool:
        return len(self.jet_momentum) == 3

    @property
    def is_cartesian(self) -> bool:
        return self.momentum[0] != self.pt
