"""Both papers' samples, simulated with Pythia and clustered with FastJet. Requires the `simulate` extra."""

from ..errors import require_extra

with require_extra("simulate"):
    from .generation import generate

__all__ = ["generate"]
