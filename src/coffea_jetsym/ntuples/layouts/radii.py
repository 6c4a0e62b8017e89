"""Parse the jet radius from a collection's name."""

import re


def parse_radius(name: str) -> float | None:
    """Return 0.8 for `GenJetAK8`, 1.5 for `JetPUPPIAK15`, and None for a `name` without a radius."""
    match = re.search(r"AK(\d{1,2})(?!\d)", name, re.IGNORECASE)
    return int(match[1]) / 10 if match else None
