"""Permutation importance: the loss of AUC when one family of a tagger's inputs is shuffled."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..datasets.inputs import Inputs
from ..datasets.sample import Sample
from ..datasets.tables import Table
from ..evaluation.curves import compute_mean_auc
from ..evaluation.labelled_jets import draw_rows_per_class
from .tagger import Tagger

_FEATURE_FAMILIES = {
    r"jrm\d": "JRMs",
    r"tau\d": "N-subjettiness",
    r"efp_": "Energy flow polynomials",
    r"(ecf|[cdmn])\d+_": "Energy correlators",
    r"(invariant|sum)_mass": "Mass",
    r"zg_|rg_|split\d|multiplicity_isd": "Splittings",
    r"angularity_|pt_dispersion|mean_radius": "Angularities",
    r"n_(particles|charged|\w+s)\b": "Multiplicities",
    r"\w+_fraction": "pT fractions",
}
_PARTICLE_FAMILIES = {
    "z": "Particle pT",
    **dict.fromkeys(("x", "y"), "Particle position"),
    **dict.fromkeys(("charge", "pdg_id"), "Particle type and charge"),
}
_MAX_SINGLE_FIELD_COUNT = 32
_MIN_SCORED_JET_COUNT = 20_000  # summed over families
_JET_COUNT_RANGE = 500, 10_000
_GROUP_COUNT = 10

type _Families = dict[tuple[str, str], list[int]]
"""The column indices of each pair of a family's name and its table's name."""


def measure_importance(tagger: Tagger, sample: Sample) -> dict[str, Any]:
    """Measure the importance of each input family of `tagger`. The labels of `sample` index the tagger's classes.

    A subset of the jets is used, so that all families together cost about as much as scoring a large sample once.

    Returns:
        The number of `jets` used and, in descending order, the `families` with their `auc_loss` and its `error`.
        There are no families if the tagger has only one, such as an image.
    """
    families, class_indices = _group_columns(tagger.inputs), np.unique(sample.label).tolist()
    if len(families) < 2:
        return {"jets": 0, "families": {}}
    jet_count = int(np.clip(max(len(sample), _MIN_SCORED_JET_COUNT) // len(families), *_JET_COUNT_RANGE))
    sample = sample[draw_rows_per_class(sample, class_indices, jet_count)].restrict_to(tagger.inputs)
    group_index = sample.assign_folds(_GROUP_COUNT)
    masks = [group_index != index for index in range(-1, _GROUP_COUNT)]  # all jets, then the jackknife's subsets

    def compute_aucs(tables: dict[str, Table]) -> np.ndarray:
        probabilities = tagger.predict(replace(sample, tables=tables))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.array(
                [
                    compute_mean_auc(probabilities[mask], sample.label[mask], sample.weight[mask])
                    if mask.any()
                    else np.nan
                    for mask in masks
                ]
            )

    baseline, generator, results = compute_aucs(sample.tables), np.random.default_rng(0), {}
    for (name, kind), columns in families.items():
        losses = baseline - compute_aucs(_shuffle_columns(sample, kind, columns, generator))
        results[name] = {"auc_loss": float(losses[0]), "error": float(losses[1:].std() * np.sqrt(_GROUP_COUNT - 1))}
    return {"jets": len(sample), "families": dict(sorted(results.items(), key=lambda item: -item[1]["auc_loss"]))}


def _group_columns(inputs: Inputs) -> _Families:
    """Group the input columns. If a few observables are all of one family, each of them is a group."""
    families: _Families = defaultdict(list)
    for kind, names in inputs.columns.items():
        for index, name in enumerate(names):
            families[_get_family_name(kind, name), kind].append(index)
    names = inputs.columns.get("features", ())
    if len(families) == 1 and 0 < len(names) <= _MAX_SINGLE_FIELD_COUNT:
        return {(name, "features"): [index] for index, name in enumerate(names)}
    return families


def _get_family_name(kind: str, name: str) -> str:
    match kind:
        case "features":
            return next((family for pattern, family in _FEATURE_FAMILIES.items() if re.match(pattern, name)), name)
        case "particles":
            return _PARTICLE_FAMILIES.get(name, name)
        case "pixels":
            return "Image"
    return f"{'Jet' if kind == 'jet_inputs' else 'Particle'} input {name}"


def _shuffle_columns(sample: Sample, kind: str, columns: list[int], generator: np.random.Generator) -> dict[str, Table]:
    """Return the tables with `columns` of the table `kind` shuffled together: among all jets, or all particles."""
    if kind == "pixels":
        return sample.tables | {kind: sample.tables[kind][generator.permutation(len(sample))]}
    values, offsets = sample.tables[kind].load()
    values[:, columns] = generator.permutation(values[:, columns])
    return sample.tables | {kind: Table(values, offsets)}
