"""The available samples, and the validated arguments of `generate`."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from .._utils.files import validate_path
from .._utils.options import Options
from ..errors import JetsymError, make_unknown_name_error
from . import multiprong, quark_gluon

SAMPLES = {"quark-gluon": quark_gluon, "multiprong": multiprong}
SHARD_JET_COUNT = 500
# Pythia's largest seed is 900 million. Each sample seed gets a disjoint range, so no two shards have the same one.
MAX_SHARD_COUNT, _SEED_COUNT = 100_000, 9000


class GenerationOptions(Options):
    """`generate` documents the fields."""

    sample: str
    count: int
    output: Path
    seed: int = Field(ge=0, lt=_SEED_COUNT)
    workers: int = Field(ge=1, le=1024)
    overwrite: bool
    progress: bool

    @field_validator("output", mode="before")
    @classmethod
    def _validate_output(cls, output: Any) -> Path:
        path = Path(validate_path("output", output))
        if path.suffix != ".root" or path.is_dir():
            raise JetsymError(f"output={path} is not the name of a ROOT file. Use a file name that ends in .root.")
        return path

    @model_validator(mode="after")
    def _validate_sample_and_count(self) -> Self:
        if self.sample not in SAMPLES:
            raise make_unknown_name_error("sample", self.sample, SAMPLES)
        class_count = len(SAMPLES[self.sample].CLASSES)
        max_jet_count = MAX_SHARD_COUNT // class_count * class_count * SHARD_JET_COUNT
        if not class_count <= self.count <= max_jet_count:
            raise JetsymError(f"--count must be from {class_count} to {max_jet_count:,}, not {self.count:,}.")
        return self
