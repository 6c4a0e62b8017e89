"""Simulate a sample of any size in independently seeded shards, and merge them into a ROOT file."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from .._utils.files import lock_output, remove_temporary_files, write_atomically
from .._utils.processes import map_as_completed
from .._utils.progress import show_progress
from .._utils.staleness import can_reuse
from .events import get_pythia_version
from .options import MAX_SHARD_COUNT, SAMPLES, SHARD_JET_COUNT, GenerationOptions

_SAMPLE_FORMAT = 1
"""Increment this when a change makes the same seed give different jets."""
_TREE_NAME, _METADATA_KEY = "jets", "generator"
_ROUNDS_PER_BASKET = 10  # baskets that are large enough to read quickly


@dataclass(frozen=True)
class Shard:
    """Jets of one class, simulated with one Pythia seed and stored in a temporary Parquet file."""

    sample: str
    label: int
    jet_count: int
    pythia_seed: int
    round_index: int
    """A round has one shard per class. Its shards are shuffled together."""
    directory: Path

    @property
    def path(self) -> Path:
        return self.directory / f"{self.sample}.{self.label}.{self.pythia_seed}.{self.jet_count}.parquet"

    def simulate_jets(self) -> None:
        """Write the jets to `path`, with their particles in descending order of pT."""
        sample_module = SAMPLES[self.sample]
        jets = sample_module.simulate_jets(sample_module.CLASSES[self.label], self.jet_count, self.pythia_seed)
        with write_atomically(self.path) as temporary_path:
            ak.to_parquet(jets[ak.argsort(-jets.pt)], temporary_path, extensionarray=False)


def generate(
    sample: str,
    *,
    count: int,
    output: str | PathLike[str],
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Simulate a sample into a ROOT file. Repeating the call resumes an interrupted simulation.

    Args:
        sample: "quark-gluon" or "multiprong".
        count: The total number of jets. The class sizes differ by at most one.
        output: The path of the ROOT file.
        seed: From 0 to 8,999. Samples with different seeds share no event.
        workers: The number of processes. The jets do not depend on it.
        overwrite: Whether to replace an existing `output`. If false, a file with the same settings is kept.
        progress: Whether to show a progress bar.

    Returns:
        The metadata that is stored in the file: `format`, `sample`, `jets`, `seed`, `pythia`, `radius` and `classes`.

    Raises:
        JetsymError: If an argument is invalid, `output` cannot be written, or `output` exists with other settings
            and `overwrite` is false.

    Examples:
        >>> metadata = jetsym.generate("quark-gluon", count=2, output="simulated.root", progress=False)
        >>> metadata["jets"], metadata["classes"]
        (2, ['gluon', 'quark'])
    """
    options = GenerationOptions(
        sample=sample, count=count, output=output, seed=seed, workers=workers, overwrite=overwrite, progress=progress
    )
    path, sample_module = options.output, SAMPLES[options.sample]
    metadata = {
        "format": _SAMPLE_FORMAT,
        "sample": options.sample,
        "jets": options.count,
        "seed": options.seed,
        "pythia": get_pythia_version(),
        "radius": sample_module.RADIUS,
        "classes": list(sample_module.CLASSES),
    }

    def is_output_reusable() -> bool:
        return path.exists() and can_reuse(
            path, stored_key=_read_metadata(path), key=metadata, overwrite=options.overwrite
        )

    if not is_output_reusable():
        with lock_output(path.parent, name=path.name):
            if not is_output_reusable():  # another process may have written it since the first check
                remove_temporary_files(path.parent, {path.name})
                _simulate_sample(options, metadata)
    return metadata


def _simulate_sample(options: GenerationOptions, metadata: dict[str, Any]) -> None:
    """Simulate the shards that are not on disk yet, merge all shards into the output, and delete them."""
    # The name is that of earlier releases, so that their interrupted simulations resume.
    shard_directory = options.output.with_name(f".{options.output.name}.pieces-{_SAMPLE_FORMAT}-{metadata['pythia']}")
    shards = _plan_shards(options, shard_directory)
    missing_shards = [shard for shard in shards if not shard.path.exists()]
    with write_atomically(shard_directory / "generator.json") as temporary_path:  # raises early if it is not writable
        temporary_path.write_text(json.dumps(metadata), encoding="utf-8")
    missing_jet_count = sum(shard.jet_count for shard in missing_shards)
    worker_count = min(options.workers, len(missing_shards)) or 1
    with (
        show_progress("Simulating", missing_jet_count, unit="jets", enabled=options.progress) as advance,
        closing(map_as_completed(Shard.simulate_jets, missing_shards, worker_count)) as results,
    ):
        for shard, get_result in results:
            get_result()
            advance(shard.jet_count)
    _merge_shards(options.output, shards, metadata)
    for path in shard_directory.iterdir():
        path.unlink()
    shard_directory.rmdir()


def _plan_shards(options: GenerationOptions, directory: Path) -> list[Shard]:
    class_count = len(SAMPLES[options.sample].CLASSES)
    class_sizes = [len(range(label, options.count, class_count)) for label in range(class_count)]
    first_seed = 1 + options.seed * MAX_SHARD_COUNT
    return [
        Shard(
            sample=options.sample,
            label=label,
            jet_count=min(SHARD_JET_COUNT, class_size - start),
            pythia_seed=first_seed + round_index * class_count + label,
            round_index=round_index,
            directory=directory,
        )
        for round_index, start in enumerate(range(0, class_sizes[0], SHARD_JET_COUNT))
        for label, class_size in enumerate(class_sizes)
        if start < class_size
    ]


def _merge_shards(path: Path, shards: list[Shard], metadata: dict[str, Any]) -> None:
    """Write the jets of `shards` to `path`, shuffled within each basket."""
    with write_atomically(path) as temporary_path, uproot.recreate(temporary_path, compression=uproot.ZSTD(15)) as file:
        for _, group in groupby(shards, lambda shard: shard.round_index // _ROUNDS_PER_BASKET):
            basket_shards = list(group)
            particles = ak.concatenate([ak.from_parquet(shard.path) for shard in basket_shards])
            labels = np.concatenate([np.full(shard.jet_count, shard.label, np.int32) for shard in basket_shards])
            permutation = np.random.default_rng(basket_shards[0].pythia_seed).permutation(len(labels))
            branches = {"label": labels[permutation], "part": ak.to_packed(particles[permutation])}
            if _TREE_NAME in file:
                file[_TREE_NAME].extend(branches)
            else:
                file.mktree(_TREE_NAME, branches)
        file[_METADATA_KEY] = json.dumps(metadata)


def _read_metadata(path: Path) -> object:
    """Return None if `path` is not a readable simulated sample."""
    with suppress(OSError, ValueError, LookupError), uproot.open({path: None}) as file:
        return json.loads(file[_METADATA_KEY])
    return None
