"""Options for the jet selection, labels and weights, and the conversion of label values to class names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from pydantic import field_validator

from .._utils.options import Options
from ..errors import JetsymError, make_unknown_name_error
from ..execution.variables import JetVariables
from ..expressions import parse_expression
from ..ntuples import Chunk

MAX_CLASS_COUNT = 500
UNLABELLED = -1
ARRAY_COLUMNS = {keyword: f"{keyword}_array" for keyword in ("label", "weight", "cut", "mass")}
"""The name by which `LabelOptions` refers to the values of a keyword that is an array."""
_MAX_LABEL_MAGNITUDE = 2**63 - 1
_INTEGER_SPELLING = re.compile(r"(?:(?P<minus>[-−m])|[+p])?(?P<digits>[0-9]{1,20})(?:\.0*)?")

type RenameMatches = set[tuple[str, str]]
"""Pairs of a key of `rename` and a label value that the key can refer to."""


class LabelOptions(Options):
    """The label, renaming, weight, cut and mass of a sample's jets."""

    label: tuple[str, ...] = ()
    """A branch of integers, strings or one-hot rows; or several one-hot branches, as names or a glob pattern."""
    class_cuts: dict[str, str] = {}  # noqa: RUF012
    """Instead of `label`, an expression for each class, such as `{"top": "15 <= label < 20"}`. None may overlap."""
    rename: dict[str, str] = {}  # noqa: RUF012
    """Class names for the label's values. Values that get the same name become one class."""
    allow_unused_rename: bool = False
    """Accept keys of `rename` that match no label value, as when the mapping is inherited from a tagger."""
    weight: str | None = None
    """Each jet's weight: an expression of branches, fileset metadata and its dataset's `sum_weights`."""
    event_weight: str | None = None
    """The per-event branch that `sum_weights` sums. By default, the layout's, such as `genWeight`."""
    cut: str | None = None
    """An expression that a jet must pass, such as `pt > 400 and abs(eta) < 2.4`."""
    mass: str | None = None
    """The mass for decorrelation, reweighting and the report, such as `msoftdrop`. By default, the ungroomed mass."""

    @field_validator("class_cuts", "rename", mode="before")
    @classmethod
    def _convert_keys_to_text(cls, rename: Any) -> Any:
        return {str(value): name for value, name in rename.items()} if isinstance(rename, Mapping) else rename

    def model_post_init(self, context: Any) -> None:
        if self.label and self.class_cuts:
            raise JetsymError("Define the classes with --label or with --class-cut, not both.")
        for text in self.expressions:
            parse_expression(text)

    @property
    def expressions(self) -> list[str]:
        """The per-jet expressions that are set."""
        return [text for text in (self.weight, self.cut, self.mass) if text] + list(self.class_cuts.values())

    @property
    def has_labels(self) -> bool:
        """Whether each jet's class is read from its file."""
        return bool(self.label or self.class_cuts)

    def evaluate_cut(self, variables: JetVariables) -> np.ndarray:
        """Return a mask of the jets that pass `cut`. A NaN result fails it."""
        return variables.evaluate_cuts([self.cut] if self.cut else [])

    def evaluate_weight(self, variables: JetVariables) -> np.ndarray:
        return variables.evaluate(self.weight or "1").astype(np.float64)

    def evaluate_mass(self, variables: JetVariables) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (variables.evaluate(self.mass) if self.mass else variables.chunk.kinematics["mass"]).astype(
                np.float32
            )

    def read_labels(self, variables: JetVariables, rows: np.ndarray) -> tuple[list[str], np.ndarray, RenameMatches]:
        """Read the labels of the jets at the indices `rows`.

        Returns:
            The distinct label values, each jet's index into them or `UNLABELLED`, and the matches of `rename` among
            all jets of the chunk. Unless `has_labels`, there are no values and every index is 0.
        """
        if names := list(self.class_cuts):
            return names, self._apply_class_cuts(variables, rows), self.match_rename(names)
        if not self.label:
            return [], np.zeros(len(rows), int), set()
        chunk = variables.chunk
        branches = [name for pattern in self.label for name in _expand_branch_pattern(pattern, chunk)]
        columns, subject = [chunk.read_per_jet(name) for name in branches], f"The label {', '.join(branches)}"
        if len(columns) > 1:
            if any(column.ndim > 1 for column in columns):
                raise JetsymError(f"{subject} names several branches, so each must hold one number per jet.")
            values, index = _remove_common_prefix(branches), _decode_one_hot(np.stack(columns, axis=1)[rows], subject)
            matches = self.match_rename(dict(zip(values, branches, strict=True)))
        elif columns[0].ndim > 1:
            values, index = list(map(str, range(columns[0].shape[1]))), _decode_one_hot(columns[0][rows], subject)
            matches = self.match_rename(values)
        else:
            values, index = _find_distinct_values(columns[0][rows], subject)
            matches = self.match_rename(_list_valid_values(columns[0], subject)) if self.rename else set()
        self.validate_value_count(len(values))
        return values, index, matches

    def _apply_class_cuts(self, variables: JetVariables, rows: np.ndarray) -> np.ndarray:
        """Return the index into `class_cuts` of each jet in `rows`, or `UNLABELLED` if it passes none."""
        index, names = np.full(len(rows), UNLABELLED), list(self.class_cuts)
        for class_index, (name, text) in enumerate(self.class_cuts.items()):
            passes = variables.evaluate_cuts([text])[rows]
            if (has_two_classes := passes & (index != UNLABELLED)).any():
                row = has_two_classes.argmax()
                raise JetsymError(
                    f"A jet of entry {variables.chunk.entry_indices[rows[row]]} is in both the classes "
                    f"{names[index[row]]} and {name}. Make the class cuts exclusive, or remove such jets with --cut."
                )
            index[passes] = class_index
        return index

    def validate_value_count(self, value_count: int) -> None:
        """Raise if `rename` cannot merge `value_count` label values into at most `MAX_CLASS_COUNT` classes."""
        if value_count > MAX_CLASS_COUNT + len(self.rename):
            raise self._make_class_count_error()

    def match_rename(self, values: Collection[str]) -> RenameMatches:
        """Find the keys of `rename` that spell one of `values`. A mapping gives each value's full branch name."""
        keys_by_spelling = defaultdict(list)
        for key in self.rename:
            for spelling in (key.strip(), _normalise_integer(key.strip())):
                keys_by_spelling[spelling].append(key)
        return {
            (key, value)
            for value in values
            for spelling in (value, format_class_name(value), values[value] if isinstance(values, Mapping) else value)
            for key in keys_by_spelling.get(spelling, ())
        }

    def resolve_names(self, values: Collection[str], matches: RenameMatches) -> dict[str, str]:
        """Return the name of each of `values` after `rename`, given the `matches` in all inputs."""
        if (unused_key := self.find_unused_key(matches)) is not None:
            error = make_unknown_name_error("label value or class", unused_key, sort_naturally(list(values)))
            raise JetsymError(f"--rename {unused_key}={self.rename[unused_key]} matches nothing. {error}")
        key_by_value: dict[str, str] = {}
        for key, value in sorted(matches):
            if key != value and (key, key) in matches:  # the key is another value's exact spelling
                continue
            if self.rename[other_key := key_by_value.setdefault(value, key)] != self.rename[key]:
                raise JetsymError(f"--rename {other_key} and {key} give the value {value} two names. Remove one.")
        names = {value: self.rename[key_by_value[value]] if value in key_by_value else value for value in values}
        if len(set(names.values())) > MAX_CLASS_COUNT:
            raise self._make_class_count_error()
        return names

    def find_unused_key(self, matches: RenameMatches) -> str | None:
        """Return the first key of `rename` that requires a match and has none."""
        matched_keys = {key for key, _ in matches}
        return None if self.allow_unused_rename else next((key for key in self.rename if key not in matched_keys), None)

    def _make_class_count_error(self) -> JetsymError:
        subject = f"The label {', '.join(self.label)}" if self.label else "--class"
        return JetsymError(f"{subject} gives over {MAX_CLASS_COUNT} classes. Check it, or merge classes with --rename.")


def format_class_name(text: str) -> str:
    """Reduce `text` to letters of any script, digits and underscores, so that it can end a branch name."""
    text = re.sub(r"^-(?=\d)", "m", text.strip()).replace("+", "p")
    return "".join(character if character.isalnum() or f"_{character}".isidentifier() else "_" for character in text)


def find_class_index(name: str, classes: Sequence[str]) -> int:
    """Return the index of `name` in a tagger's `classes`. Stored taggers may have `_` for each non-ASCII letter."""
    for spelling in (name, re.sub(r"\W", "_", name, flags=re.ASCII)):
        if spelling in classes:
            return classes.index(spelling)
    raise JetsymError(f"{make_unknown_name_error('class', name, classes, where='the tagger')} Use --rename or --cut.")


def sort_naturally(names: list[str]) -> list[str]:
    """Return `names` with the integers first, in numerical order, and then the others in alphabetical order."""
    return sorted(names, key=lambda name: (0, int(name), "") if re.fullmatch(r"-?\d{1,20}", name) else (1, 0, name))


def _expand_branch_pattern(pattern: str, chunk: Chunk) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    if branches := sorted(name for name in chunk.branch_names if fnmatchcase(name, pattern)):
        return branches
    raise make_unknown_name_error("branch like", pattern, chunk.branch_names)


def _remove_common_prefix(branches: list[str]) -> list[str]:
    """Remove a shared first word: label_QCD and label_Hbb become QCD and Hbb."""
    prefix = branches[0].partition("_")[0] + "_"
    if all(name.startswith(prefix) for name in branches):
        return [name.removeprefix(prefix) for name in branches]
    return branches


def _normalise_integer(text: str) -> str:
    """Return the plain spelling of an integer written as m1, +1, 1.0 or True. Return other text unchanged."""
    if match := _INTEGER_SPELLING.fullmatch(text):
        return str(int(match["digits"]) * (-1 if match["minus"] else 1))
    return {"false": "0", "true": "1"}.get(text.lower(), text)


def _find_distinct_values(column: np.ndarray, subject: str) -> tuple[list[str], np.ndarray]:
    """Return the distinct values of `column` as text, and each element's index into them or `UNLABELLED`."""
    if column.dtype.kind in "biuf":
        is_labelled = np.isfinite(column)
        if not (is_valid := _is_valid_number(column[is_labelled])).all():
            value = column[is_labelled][~is_valid][0]
            cause = "has fractions" if value % 1 else f"has the value {value}, whose magnitude is 2**63 or more"
            raise JetsymError(f"{subject} {cause}. A label is a 64-bit integer, a name or a one-hot row.")
        column = np.where(is_labelled, column, 0).astype(np.int64)
    else:
        column = np.strings.strip(_decode_text(column, subject))
        is_labelled = column != ""
    values, inverse = np.unique(column[is_labelled], return_inverse=True)
    index = np.full(len(column), UNLABELLED)
    index[is_labelled] = inverse
    return list(map(str, values.tolist())), index


def _list_valid_values(column: np.ndarray, subject: str) -> list[str]:
    """Return the distinct values of `column` that could be labels. Jets that fail the cut may hold others."""
    if column.dtype.kind in "biuf":
        column = column[_is_valid_number(column)]
    return _find_distinct_values(column, subject)[0]


def _is_valid_number(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "f":
        return (np.abs(column) < np.float64(_MAX_LABEL_MAGNITUDE)) & (column == np.trunc(column))
    return (column >= -_MAX_LABEL_MAGNITUDE) & (column <= _MAX_LABEL_MAGNITUDE)


def _decode_text(column: np.ndarray, subject: str) -> np.ndarray:
    try:
        return np.strings.decode(column, "utf-8") if column.dtype.kind == "S" else column.astype(str)
    except UnicodeDecodeError:
        raise JetsymError(f"{subject} is not UTF-8 text. Store it as UTF-8, or use integer labels.") from None


def _decode_one_hot(rows: np.ndarray, subject: str) -> np.ndarray:
    """Return the index of the 1 in each of `rows`, or `UNLABELLED` for a row of zeros."""
    if rows.dtype.kind not in "biuf" or not np.isin(rows, (0, 1)).all():
        raise JetsymError(f"{subject} is not one-hot: it has values other than 0 and 1.")
    if multi_class_count := np.count_nonzero(rows.sum(axis=1) > 1):
        raise JetsymError(
            f"{subject} puts {multi_class_count} jets in several classes. Use exclusive branches or a --cut."
        )
    return np.where(rows.any(axis=1), rows.argmax(axis=1), UNLABELLED)
