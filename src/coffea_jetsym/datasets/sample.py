"""A sample: the model inputs of many jets, with their labels, weights and event keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from .._utils.hashing import compute_digest
from ..errors import JetsymError, make_unknown_name_error
from ..observables import Features
from ..observables.validation import validate_integer
from .events import assign_folds, draw_uniform, hash_jets, resolve_event_keys
from .inputs import Inputs
from .tables import Table

if TYPE_CHECKING:
    import pandas as pd

    from .. import JetDataset

_MAX_COUNT = 2**53


@dataclass(frozen=True)
class Sample:
    """The model inputs, labels, weights and event keys of a set of jets.

    Create one from files with `Source.sample`, or from arrays with `Sample.of`. `sample[index]` selects jets by a
    slice, a mask or an index array, without copying the tables.

    Examples:
        >>> from coffea_jetsym.workflows import Source
        >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
        >>> sample = source.sample(tagger.inputs)
        >>> len(sample), sample.classes, len(sample[:10])
        (2000, ('0', '1'), 10)
    """

    inputs: Inputs
    classes: tuple[str, ...]
    """Empty for unlabelled jets."""
    tables: dict[str, Table]
    """The model inputs. Each table becomes the tensor of the same name in a batch."""
    label: np.ndarray
    """Each jet's index into `classes`."""
    weight: np.ndarray
    event: np.ndarray
    """A key that the jets of one event share. Events that contain identical jets share one key."""
    pt: np.ndarray
    mass: np.ndarray
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of jets that were dropped, by cause."""
    sources: tuple[str, ...] = ()
    """A hash of the content of each file that the jets came from."""
    collections: tuple[tuple[str, bool | None], ...] = ()
    """The name of each jet collection that was read, and whether its PUPPI weights, if it has any, were applied."""
    duplicate_count: int = 0
    """The number of jets that were identical to an earlier jet when the sample was built."""
    jet_hash: np.ndarray | None = None

    PER_JET = ("label", "weight", "event", "pt", "mass")

    @classmethod
    def of(
        cls,
        parts: ak.Array,
        inputs: Inputs,
        label: np.ndarray,
        classes: Sequence[str],
        *,
        jets: Any = None,
        **per_jet: np.ndarray,
    ) -> Sample:
        """Create a sample from arrays in memory. Jets with a non-finite input, weight, pT or mass are dropped.

        Args:
            parts: The particles, with one list per jet and no event axis.
            inputs: The model inputs to compute, from `Inputs.of` or `tagger.inputs`.
            label: Each jet's index into `classes`.
            classes: The class names.
            jets: The per-jet branches of the jet inputs, as records or a dict of arrays.
            **per_jet: The optional arrays `weight`, `event`, `pt` and `mass`. By default, each jet has weight 1, is a
                separate event, and has the pT and mass of the sum of its particles.

        Returns:
            The sample.

        Raises:
            JetsymError: If an argument has an invalid type, length or value.

        Examples:
            >>> from coffea_jetsym.training import Sample
            >>> jets = uproot.open("examples/data/quark_gluon_test.root")["jets"].arrays(entry_stop=100)
            >>> sample = Sample.of(jetsym.constituents(jets), tagger.inputs, jets.label, ["gluon", "quark"])
            >>> len(sample), sample.classes
            (100, ('gluon', 'quark'))
        """
        if not isinstance(inputs, Inputs):
            raise JetsymError(f"inputs must be an Inputs, not {type(inputs).__name__}. Create one with Inputs.of.")
        class_names = tuple(classes) if isinstance(classes, Iterable) else (None,)
        if not all(isinstance(name, str) and name for name in class_names) or len(set(class_names)) < len(class_names):
            raise JetsymError(f"classes must be a sequence of distinct, non-empty strings, not {classes!r}.")
        jet_table = inputs.compute_jet_table(parts, inputs.find_jet_columns(parts, jets))
        jets = inputs.centre_particles(parts)
        pt, mass = Features("sum_pt, sum_mass").compute_table(jets).T
        arrays: dict[str, Any] = {"weight": np.ones(len(jets)), "event": np.arange(len(jets)), "pt": pt, "mass": mass}
        for name, values in {**per_jet, "label": label}.items():
            arrays[name] = _convert_per_jet_array(name, values, len(jets))
        if not np.isin(arrays["label"], range(len(class_names) or 1)).all():
            raise JetsymError(f"label must hold indices into the {len(class_names)} classes, counted from 0.")
        if not np.isfinite(arrays["event"]).all() or (arrays["event"] % 1).any():
            raise JetsymError("event must hold integers.")
        arrays |= {name: arrays[name].astype(np.int64) for name in ("label", "event")}
        tables, is_usable = inputs.compute_tables(jets, jet_table)
        is_usable &= np.isfinite([arrays[name] for name in ("weight", "pt", "mass")]).all(axis=0)
        sample = cls(inputs, class_names, tables, **arrays, dropped={"nan": int((~is_usable).sum())})[is_usable]
        entry, jet_hash = np.flatnonzero(is_usable), hash_jets(parts)[is_usable]
        event, duplicate_count = resolve_event_keys(
            sample.event.view(np.uint64),
            jet_hash,
            sample.label,
            entry,
            0 * entry,
            [np.zeros(1, int)],
        )
        return replace(sample, event=event, duplicate_count=duplicate_count, jet_hash=jet_hash)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, index: np.ndarray | slice) -> Sample:
        tables = {name: table[index] for name, table in self.tables.items()}
        arrays = {name: getattr(self, name)[index] for name in self.PER_JET}
        return replace(self, tables=tables, jet_hash=None if self.jet_hash is None else self.jet_hash[index], **arrays)

    @property
    def class_counts(self) -> dict[str, int]:
        """The number of jets in each class."""
        return dict(zip(self.classes, np.bincount(self.label, minlength=len(self.classes)).tolist(), strict=False))

    @property
    def nbytes(self) -> int:
        """The size in bytes of the tables when they are loaded."""
        return sum(table.nbytes for table in self.tables.values())

    @property
    def fingerprint(self) -> str:
        """A hash of the inputs' settings, the classes and every value of every jet."""
        tables = self.tables | {name: Table(getattr(self, name)) for name in self.PER_JET}
        return compute_digest(
            self.inputs, self.classes, {name: table.compute_checksum() for name, table in tables.items()}
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return a table with one row per jet.

        Returns:
            The features and jet inputs, then `label` and `class_name` if there are classes, `weight`, `pt`, `mass`
            and the `event` key. An input that has the name of another column gets the suffix `_input`.

        Examples:
            >>> sample = jetsym.load_sample("examples/data/quark_gluon_test.root", label="label", radius=0.4)
            >>> sample.to_pandas().shape
            (2000, 36)
        """
        import pandas as pd

        per_jet = {name: getattr(self, name) for name in ("weight", "pt", "mass", "event")}
        if self.classes:
            class_names = pd.Categorical.from_codes(self.label, list(self.classes))
            per_jet = {"label": self.label, "class_name": class_names, **per_jet}
        columns: dict[str, np.ndarray] = {}
        for kind in (kind for kind in ("features", "jet_inputs") if kind in self.inputs.columns):
            for name, values in zip(self.inputs.columns[kind], self.tables[kind].load()[0].T, strict=True):
                while name in columns or name in per_jet:
                    name += "_input"
                columns[name] = values
        return pd.DataFrame(columns | per_jet)

    def to_dataset(self) -> JetDataset:
        """Return the jets as a `torch.utils.data.Dataset`. Its `collate` pads a batch and adds the mask."""
        from .. import JetDataset  # the lazy public name, which imports torch on first use

        return JetDataset(self)

    def with_weights(self, weight: np.ndarray) -> Sample:
        """Return a copy of the sample with the per-jet weights `weight`."""
        return replace(self, weight=weight)

    def restrict_to(self, inputs: Inputs) -> Sample:
        """Return the same jets with only the columns of `inputs`, a result of `self.inputs.restrict_to`."""
        tables = {}
        for kind, names in inputs.columns.items():
            available_names = self.inputs.columns[kind]
            table = self.tables[kind]
            tables[kind] = (
                table
                if names == available_names
                else table.select_columns([available_names.index(name) for name in names])
            )
        return replace(self, inputs=inputs, tables=tables)

    def at_most(self, max_jet_count: int, *, seed: int = 0) -> Sample:
        """Return a random subset of at most `max_jet_count` jets.

        Args:
            max_jet_count: The maximum size of the subset.
            seed: The random seed. For a fixed seed, smaller subsets are contained in larger ones.

        Returns:
            The subset, in the sample's order, or the sample itself if it has no more than `max_jet_count` jets.

        Raises:
            JetsymError: If `max_jet_count` is not a non-negative integer, or `seed` is not an integer.

        Examples:
            >>> from coffea_jetsym.workflows import Source
            >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
            >>> sample = source.sample(tagger.inputs)
            >>> len(sample.at_most(100))
            100
        """
        if isinstance(max_jet_count, Real) and len(self) <= max_jet_count:
            return self
        max_jet_count, seed = validate_integer("max_jet_count", max_jet_count, 0, _MAX_COUNT), _validate_seed(seed)
        return self[np.sort(np.random.default_rng(seed).permutation(len(self))[:max_jet_count])]

    def split(self, fraction: float, *, seed: int = 0) -> tuple[Sample, Sample]:
        """Split the sample in two by event.

        Args:
            fraction: The expected fraction of the events in the second sample.
            seed: The random seed. The split that an event is assigned to depends only on its key and the seed.

        Returns:
            The remaining jets and the held-out jets.

        Raises:
            JetsymError: If `fraction` is outside [0, 1], or `seed` is not an integer.

        Examples:
            >>> from coffea_jetsym.workflows import Source
            >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
            >>> sample = source.sample(tagger.inputs)
            >>> training, test = sample.split(0.2, seed=1)
            >>> round(len(test) / len(sample), 1), set(training.event) & set(test.event)
            (0.2, set())
        """
        if not (isinstance(fraction, Real) and 0 <= fraction <= 1):
            raise JetsymError(f"fraction must be a number from 0 to 1, not {fraction!r}.")
        is_held_out = draw_uniform(self.event, 2 * _validate_seed(seed)) < fraction
        return self[~is_held_out], self[is_held_out]

    def split_for_validation(self, fraction: float, *, seed: int) -> tuple[Sample, Sample]:
        """Like `split`, but hold out at least one event of each class, which a small sample would otherwise miss."""
        draws = draw_uniform(self.event, 2 * _validate_seed(seed))
        is_held_out = draws < fraction
        for class_index in np.setdiff1d(self.label, self.label[is_held_out]):
            if not is_held_out[is_in_class := self.label == class_index].any():
                is_held_out |= draws == draws[is_in_class].min()
        return self[~is_held_out], self[is_held_out]

    def assign_folds(self, fold_count: int, *, seed: int = 0) -> np.ndarray:
        """Return each jet's fold index. Folds are assigned by event, independently of any `split`."""
        fold_count = validate_integer("fold_count", fold_count, 1, _MAX_COUNT)
        return assign_folds(self.event, fold_count, _validate_seed(seed))

    def get_jet_hashes(self) -> np.ndarray:
        """Return a hash of each jet's particles."""
        if self.jet_hash is None:
            raise JetsymError("The sample has no hashes of its jets. Build it with Source.sample or Sample.of.")
        return self.jet_hash

    def require_classes(self, subject: str = "The sample") -> None:
        """Raise unless there are at least two classes, each with jets and a positive total weight."""
        if not len(self):
            dropped_counts = ", ".join(f"{count} {cause}" for cause, count in self.dropped.items() if count)
            details = f" (dropped: {dropped_counts})" if dropped_counts else ""
            raise JetsymError(f"{subject} has no jets{details}. Check the files and the cut.")
        if len(self.classes) < 2:
            raise JetsymError(
                f"{subject} has only the class {', '.join(self.classes)}, and a classifier needs two. "
                "Check the label and the cut, or add files of another class."
            )
        weight_sums = np.bincount(self.label, self.weight, len(self.classes))
        for (name, count), weight_sum in zip(self.class_counts.items(), weight_sums, strict=True):
            if not count:
                raise JetsymError(
                    f"{subject} has no jets of the class {name}. Check the label and the cut, or add jets."
                )
            if weight_sum <= 0:
                raise JetsymError(
                    f"{subject} has a total weight of {weight_sum:g} in the class {name}. It must be positive."
                )


def _validate_seed(seed: object) -> int:
    """Return `seed` as an unsigned 64-bit integer."""
    if not isinstance(seed, Integral):
        raise JetsymError(f"seed must be an integer, not {seed!r}.")
    return int(seed) % 2**64


def _convert_per_jet_array(name: str, values: Any, jet_count: int) -> np.ndarray:
    if name not in Sample.PER_JET:
        raise make_unknown_name_error("per-jet array", name, Sample.PER_JET)
    message = f"There are {jet_count} jets, so {name} must be a flat array of that many numbers."
    try:
        array = np.asarray(values)
    except ValueError:
        raise JetsymError(message) from None
    if array.shape != (jet_count,) or array.dtype.kind not in "biuf":
        raise JetsymError(message)
    return array
