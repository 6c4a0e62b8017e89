"""The four-vector behaviour of the particles that this package returns. Nothing is registered globally.

vector's own Momentum4D records require exactly four coordinate fields. Particles may lack a mass, and users may add
fields such as `energy`, so they have a record name of their own.
"""

from itertools import product
from typing import Any

import awkward as ak
from vector.backends import awkward as backend

RECORD_NAME = "JetConstituent"
_TEMPORAL_FIELDS = {"t", "E", "e", "energy", "tau", "M", "m", "mass"}


class _ParticleCoordinates:
    """Prefers pt, eta, phi and mass to other coordinate fields, and treats a missing mass as 0."""

    def __awkward_validation__(self) -> None:
        """Accept any fields."""

    @property
    def azimuthal(self: Any) -> Any:
        if {"pt", "phi"} <= set(self.fields):
            return backend.AzimuthalAwkwardRhoPhi(self["pt"], self["phi"])
        return backend.AzimuthalAwkward.from_momentum_fields(self)

    @property
    def longitudinal(self: Any) -> Any:
        if "eta" in self.fields:
            return backend.LongitudinalAwkwardEta(self["eta"])
        return backend.LongitudinalAwkward.from_momentum_fields(self)

    @property
    def temporal(self: Any) -> Any:
        if "mass" in self.fields:
            return backend.TemporalAwkwardTau(self["mass"])
        if _TEMPORAL_FIELDS.isdisjoint(self.fields):
            return backend.TemporalAwkwardTau(0 * self.rho)
        return backend.TemporalAwkward.from_momentum_fields(self)


class JetConstituentArray(_ParticleCoordinates, backend.MomentumArray4D):
    """An array of particles."""


class JetConstituentRecord(_ParticleCoordinates, backend.MomentumRecord4D):
    """One particle."""


class _Behavior(dict[Any, Any]):
    def __reduce__(self) -> str:
        return "BEHAVIOR"  # pickled by reference, because vector's entries include lambdas


def _create_behavior() -> _Behavior:
    """Return vector's behaviour, with each operator and reducer of Momentum4D also defined for `RECORD_NAME`."""
    behavior = _Behavior(backend.behavior)
    for key, function in backend.behavior.items():
        if isinstance(key, tuple) and callable(key[0]):
            alternatives = ((item, RECORD_NAME) if item == "Momentum4D" else (item,) for item in key)
            behavior.update(dict.fromkeys(product(*alternatives), function))
    behavior["*", RECORD_NAME], behavior[RECORD_NAME] = JetConstituentArray, JetConstituentRecord
    return behavior


BEHAVIOR = _create_behavior()


def add_vector_behavior(particles: ak.Array) -> ak.Array:
    """Return `particles` as four-vectors. An array that already has a class of its own, as coffea's do, keeps it."""
    if hasattr(type(particles), "map_partitions"):
        return particles.map_partitions(add_vector_behavior, label="jetsym")
    if type(particles) is not ak.Array:
        return particles
    behavior = BEHAVIOR if particles.behavior is None else {**BEHAVIOR, **particles.behavior}
    return ak.with_name(particles, RECORD_NAME, behavior=behavior)
