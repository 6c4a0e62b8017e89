"""From files to figures. This module needs no torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from matplotlib.figure import Figure

from .. import plots
from .._utils.files import write_atomically
from ..datasets.files import inspect_nonempty_files, report_skipped_files
from ..datasets.labels import UNLABELLED, LabelOptions, RenameMatches
from ..datasets.source import Source
from ..errors import JetsymError, make_unknown_name_error
from ..execution import ChunkRunner, InputFile
from ..execution.variables import JetVariables, list_observable_fields
from ..ntuples import Chunk
from ..observables import Features
from ..plots.images import plot_class_averages, sum_images_by_class
from ..plots.substructure import plot_lund_densities, sum_lund_planes_by_class

type Summariser[Result] = Callable[[ak.Array, np.ndarray, np.ndarray], Result]
_OPTIONAL_FIELDS = ("charge", "mass", "pdgId")


def save_figure(draw: Callable[[], Figure], path: Path) -> None:
    """Call `draw` and save its figure in the format of the suffix of `path`, which is validated first."""
    formats = Figure().canvas.get_supported_filetypes()
    if (suffix := path.suffix[1:].lower()) not in formats:
        raise make_unknown_name_error("image format", suffix, formats, where=str(path))
    figure = draw()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=suffix)


def read_selected_jets(source: Source, indices: Sequence[int]) -> tuple[ak.Array, list[str]]:
    """Return the particles and classes of the jets at `indices` among those that pass the cut."""
    type State = tuple[int, dict[int, tuple[ak.Array, str]]]  # the number of jets read, and the chosen ones by index

    def add_chunk(state: State, chunk: tuple[ak.Array, np.ndarray]) -> State:
        (start, jets), (particles, values) = state, chunk
        rows = {index: index - start for index in indices if start <= index < start + len(particles)}
        new_jets = {index: (ak.to_packed(particles[[row]]), str(values[row])) for index, row in rows.items()}
        return start + len(particles), jets | new_jets

    initial: State = 0, {}
    (jet_count, jets), names = _reduce_chunks(
        source,
        _get_particles_and_labels,
        _OPTIONAL_FIELDS,
        add_chunk,
        initial,
        is_complete=lambda state: state[1].keys() == set(indices),
    )
    if missing := set(indices) - jets.keys():
        raise JetsymError(f"There is no jet {min(missing)}: the input has {jet_count}, counted from 0.")
    return ak.concatenate([jets[index][0] for index in indices]), [names[jets[index][1]] for index in indices]


def plot_distributions(source: Source, features: Features) -> Figure:
    initial: list[tuple[Any, ...]] = []
    chunks, names = _reduce_chunks(
        source,
        partial(_compute_features, features),
        features.particle_fields,
        lambda state, chunk: [*state, chunk],
        initial,
    )
    tables, values, weights = zip(*chunks, strict=True)
    fields = [field for field in tables[0].fields if all(field in table.fields for table in tables)]
    columns = {field: ak.concatenate([table[field] for table in tables]) for field in fields}
    distinct_values, index = np.unique(np.concatenate(values), return_inverse=True)
    classes = np.array([names[value] for value in distinct_values], str)[index]
    return plots.distributions(columns, classes, weights=np.concatenate(weights))


def plot_average_images(source: Source) -> Figure:
    type State = tuple[dict[str, Any], dict[str, float], float]  # the result of `sum_images_by_class`

    def add_chunk(state: State, chunk: State) -> State:
        if not chunk[0]:
            return state
        if len({(width, image.shape) for sums, _, width in (state, chunk) for image in sums.values()}) > 1:
            raise JetsymError(
                "These files differ in their jets' radius, or only some have charges. Plot them separately."
            )
        sums = _sum_by_key([*state[0].items(), *chunk[0].items()])
        return sums, _sum_by_key([*state[1].items(), *chunk[1].items()]), chunk[2]

    initial: State = {}, {}, 0.0
    (sums, totals, width), names = _reduce_chunks(
        source, partial(sum_images_by_class, radius=None), ("charge",), add_chunk, initial
    )
    sums, totals = (_sum_by_key((names[value], term) for value, term in terms.items()) for terms in (sums, totals))
    return plot_class_averages(dict(sorted(sums.items())), totals, width)


def plot_lund_planes(source: Source) -> Figure:
    """Plot the mean primary Lund plane of each class."""
    type State = tuple[dict[str, Any], ...]  # the result of `sum_lund_planes_by_class`

    def update(state: State, chunk: State) -> State:
        return tuple(_sum_by_key([*old.items(), *new.items()]) for old, new in zip(state, chunk, strict=True))

    initial: State = {}, {}
    state, names = _reduce_chunks(source, sum_lund_planes_by_class, ("mass",), update, initial)
    sums, totals = (_sum_by_key((names[value], term) for value, term in terms.items()) for terms in state)
    return plot_lund_densities(dict(sorted(sums.items())), totals)


def _sum_by_key(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    for key, term in items:
        sums[key] = sums.get(key, 0) + term
    return sums


def _reduce_chunks[Result, State](
    source: Source,
    summarise: Summariser[Result],
    fields: Iterable[str],
    update: Callable[[State, Result], State],
    state: State,
    is_complete: Callable[[State], bool] = lambda _: False,
) -> tuple[State, dict[str, str]]:
    """Fold `summarise(particles, label values, weights)` of each chunk into `state`, which `update` must not mutate.

    A skipped file contributes nothing. Reading stops early once `is_complete(state)` and every renaming has matched.
    Returns the final state and the class name of each label value.
    """
    inputs, class_by_url = source.find_files_and_classes()
    label_options, values = source.label_options, set(class_by_url.values())
    matches = label_options.match_rename(values)

    def is_finished(state: State, matches: RenameMatches) -> bool:
        return is_complete(state) and label_options.find_unused_key(matches) is None

    def consume_file(_: InputFile, results: Iterator[tuple[Result, list[str], RenameMatches]]) -> None:
        nonlocal state, values, matches
        new_state, new_values, new_matches = state, values, matches
        for result, chunk_values, chunk_matches in results:
            new_values, new_matches = new_values.union(chunk_values), new_matches | chunk_matches
            label_options.validate_value_count(len(new_values))
            new_state = update(new_state, result)
            # If bad files are skipped, only the end of the file decides whether its jets count.
            if is_finished(new_state, new_matches) and not source.execution.skip_bad_files:
                break
        state, values, matches = new_state, new_values, new_matches

    with ChunkRunner(source.execution) as runner:
        files = inspect_nonempty_files(runner, inputs, source.read_options)
        compute = partial(_summarise_chunk, summarise, label_options, class_by_url)
        runner.process_files(
            compute,
            files,
            consume_file,
            fields=(*fields, *list_observable_fields(label_options.expressions)),
            is_finished=lambda: is_finished(state, matches),
        )
        runner.raise_if_all_skipped(files)
        report_skipped_files(runner.skip_reasons)
    return state, label_options.resolve_names(values, matches)


def _summarise_chunk[Result](
    summarise: Summariser[Result], label_options: LabelOptions, class_by_url: dict[str, str], chunk: Chunk
) -> tuple[Result, list[str], RenameMatches]:
    variables = JetVariables(chunk, constants=chunk.metadata)
    rows = np.flatnonzero(label_options.evaluate_cut(variables))
    values, index, matches = label_options.read_labels(variables, rows)
    if not label_options.has_labels:
        values = [class_by_url.get(chunk.url, "all jets")]
    rows, index = rows[index != UNLABELLED], index[index != UNLABELLED]
    result = summarise(
        chunk.particles[rows], np.array(values, str)[index], label_options.evaluate_weight(variables)[rows]
    )
    return result, values, matches


def _get_particles_and_labels(particles: ak.Array, labels: np.ndarray, _: np.ndarray) -> tuple[ak.Array, np.ndarray]:
    return particles, labels


def _compute_features(features: Features, particles: ak.Array, *per_jet: np.ndarray) -> tuple[Any, ...]:
    return features(particles), *per_jet
