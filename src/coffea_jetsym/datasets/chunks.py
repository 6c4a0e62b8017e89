"""Compute the model inputs, labels and weights of one chunk. This runs on the workers and needs no torch."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..execution.variables import JetVariables
from ..ntuples import Chunk
from .events import hash_event_numbers, hash_jets, hash_keys
from .inputs import Inputs
from .labels import UNLABELLED, LabelOptions, RenameMatches
from .normalisation import NormalisedWeight
from .storage import flatten_tables


@dataclass
class SampleChunk:
    """The usable jets of one chunk. Nothing in it depends on the file's name or location."""

    arrays: dict[str, np.ndarray]
    label_values: list[str]
    """The values that `arrays["label"]` indexes. Empty if the labels do not come from a branch."""
    rename_matches: RenameMatches
    dropped: Counter[str]
    has_event_numbers: bool
    sum_weights: float = 0.0
    """The sum of the event weights of all entries, if the jets' weight uses it."""


def compute_sample_chunk(
    inputs: Inputs, label_options: LabelOptions, chunk: Chunk, *, spectators: tuple[str, ...] | None = None
) -> SampleChunk:
    """Return the arrays of the jets in `chunk` that pass the cut, have a label and have finite inputs."""
    rows, dropped = np.arange(len(chunk)), Counter[str]()
    variables = JetVariables(chunk, inputs.radius, chunk.metadata)

    def filter_rows(mask: np.ndarray, cause: str) -> None:
        nonlocal rows
        dropped[cause] = len(rows) - int(mask.sum())
        rows = rows[mask]

    filter_rows(label_options.evaluate_cut(variables), "cut")
    label_values, value_index, rename_matches = label_options.read_labels(variables, rows)
    label = np.zeros(len(chunk), np.int32)
    label[rows] = value_index
    if label_options.has_labels:
        filter_rows(value_index != UNLABELLED, "unlabelled")

    per_jet = {"pt": chunk.kinematics["pt"], "mass": label_options.evaluate_mass(variables)}
    # With a provisional sum_weights, this weight shows which jets to drop. The assembler computes the final one.
    per_jet |= {"weight": label_options.evaluate_weight(variables.with_sum_weights(1.0))}
    particles = chunk.particles if len(rows) == len(chunk) else chunk.particles[rows]
    jet_columns = inputs.find_jet_columns(particles, chunk.read_jet_fields(inputs.jet_fields))
    jet_table = inputs.compute_jet_table(particles, {name: values[rows] for name, values in jet_columns.items()})
    tables, is_usable = inputs.compute_tables(inputs.centre_particles(particles), jet_table)
    is_usable &= np.isfinite(sum(per_jet.values(), np.zeros(len(chunk))))[rows]
    filter_rows(is_usable, "nan")
    per_jet |= {"label": label, "entry": chunk.entry_indices, "jet_hash": hash_jets(chunk.particles)}
    per_jet |= {"event": hash_event_numbers(event_ids := chunk.jet_event_ids, len(chunk))}
    if spectators is not None:
        index_in_entry = np.arange(len(chunk)) - np.searchsorted(chunk.entry_indices, chunk.entry_indices)
        per_jet |= {"jet_id": hash_keys(chunk.entry_indices, index_in_entry)}
        per_jet |= {
            f"spectator_{index}": variables.evaluate(text).astype(float) for index, text in enumerate(spectators)
        }
    sum_weights = 0.0
    if normalised_weight := NormalisedWeight.parse(label_options.weight):
        per_jet |= {"weight_terms": normalised_weight.evaluate_terms(variables)}
        sum_weights = float(chunk.read_event_weights().sum())
    arrays = flatten_tables({name: table[is_usable] for name, table in tables.items()})
    arrays |= {name: values[rows] for name, values in per_jet.items()}
    return SampleChunk(arrays, label_values, rename_matches, dropped, "event" in event_ids, sum_weights)
