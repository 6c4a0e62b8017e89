"""Stable hashes of options and plain values."""

import hashlib
import json
from typing import Any


def compute_digest(*values: Any) -> str:
    """Return 16 hexadecimal digits that identify `values`, which are JSON values or pydantic models."""
    text = json.dumps(values, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
