"""Weights that depend on `sum_weights`, which is known only after all files of a dataset have been read.

The parts of the weight expression that do not depend on it are evaluated per chunk and cached. They are combined
with the sums when the sample is assembled, so the files are read once, and a skipped file is in no sum.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..execution.variables import SUM_WEIGHTS, JetVariables
from ..expressions import evaluate_expression, list_names, split_expression


@dataclass(frozen=True)
class NormalisedWeight:
    formula: str
    """An expression of `sum_weights` and the keys of `terms`."""
    terms: dict[str, str]

    @classmethod
    def parse(cls, weight: str | None) -> Self | None:
        """Return None if the expression `weight` does not use `sum_weights`."""
        return cls(*split_expression(weight, SUM_WEIGHTS)) if weight and SUM_WEIGHTS in list_names(weight) else None

    def evaluate_terms(self, variables: JetVariables) -> np.ndarray:
        """Return a column for each of `terms`, then `sum_weights`: NaN unless a branch or the metadata defines it."""
        variables = variables.with_sum_weights(np.nan)
        texts = (*self.terms.values(), SUM_WEIGHTS)
        return np.stack([variables.evaluate(text) for text in texts], axis=1, dtype=np.float64)

    def combine_terms(self, table: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Return the weights, from the result of `evaluate_terms` and the sum of weights of each jet's dataset."""
        values = dict(zip(self.terms, table.T, strict=False))
        values[SUM_WEIGHTS] = np.where(np.isnan(table[:, -1]), sums, table[:, -1])
        return evaluate_expression(self.formula, values.__getitem__, len(table)).astype(np.float64)


def sum_by_dataset(datasets: Sequence[Hashable], file_sums: Sequence[float]) -> np.ndarray:
    """Return, for each file, the total of `file_sums` over the files that have the same item in `datasets`."""
    totals = defaultdict[Hashable, float](float)
    for dataset, file_sum in zip(datasets, file_sums, strict=True):
        totals[dataset] += file_sum
    return np.array([totals[dataset] for dataset in datasets])
