"""The tagger: a trained classifier that scores jets."""

import json
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from .._utils.hashing import compute_digest
from .._utils.plugins import Plugin, compute_plugin_digests
from ..datasets.branch_inputs import flatten_jet_columns
from ..datasets.events import hash_event_numbers, hash_jets
from ..datasets.inputs import Inputs
from ..datasets.sample import Sample
from ..datasets.statistics import validate_sample
from ..datasets.tables import Table
from ..errors import JetsymError, make_unknown_name_error
from ..evaluation.thresholds import ThresholdMap, compute_log_ratio
from ..ntuples.options import TrainingCollection
from ..observables import Jets, get_radius_parameter, map_jets
from ..observables.adapter import is_dask
from ..observables.validation import validate_integer
from . import tagger_files
from .devices import find_device
from .folds import FOLD_TABLE, FoldNetworks, find_event_columns
from .formats import downgrade_settings
from .metadata import TaggerMetadata
from .models import Architecture, Network, architecture
from .plugin_records import resolve_plugins, validate_plugins
from .torch_state import isolate_torch

_CHUNK_JET_COUNT = 16_384  # bounds the memory of the input tables


class Tagger:
    """A trained classifier. Create one with `train`, `fit` or `Tagger.load`, and call it on particles.

    It stores the particle selection, radius, features and input scaling, so scoring cannot differ from training.

    Attributes:
        card: The metadata: architecture, inputs, classes, threshold maps and training record.
        network: The torch module, in evaluation mode.

    Examples:
        >>> tagger.classes, tagger.radius
        (('gluon', 'quark'), 0.4)
    """

    def __init__(self, card: TaggerMetadata, network: Network | FoldNetworks, *, device: str = "auto") -> None:
        self.card, self.network, self._device = card, network.to(find_device(device)).eval(), device

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the scores."""
        return self.card.classes

    @property
    def inputs(self) -> Inputs:
        """The specification of the network's inputs."""
        return self.card.inputs

    @property
    def radius(self) -> float:
        """The jet radius of the training jets."""
        return self.inputs.radius

    @property
    def particle_fields(self) -> tuple[str, ...]:
        """The particle fields that scoring reads in addition to the momentum."""
        return self.inputs.particle_fields

    @property
    def jet_fields(self) -> tuple[str, ...]:
        """The per-jet branches that scoring reads from `jets`."""
        return self.inputs.jet_fields

    @property
    def trained_on(self) -> TrainingCollection | None:
        """The jet collection of the training files, or None if it was not recorded."""
        return self.card.collection

    @property
    def mass(self) -> str | None:
        """The expression for the mass that the threshold maps refer to, or None for the ungroomed jet mass."""
        return self.card.labelling.get("mass")

    @property
    def architecture(self) -> Architecture:
        """The model type and its settings."""
        return architecture(self.card.architecture, **self.card.settings)

    @property
    def fold_count(self) -> int | None:
        """The number of models of a tagger that was trained with `keep_folds`, or None."""
        return self.card.fold_count

    @property
    def single_network(self) -> Network:
        """`network`, for uses that a tagger with several folds does not support."""
        if isinstance(self.network, FoldNetworks):
            raise JetsymError(
                f"This tagger holds the models of {self.fold_count} folds. Use one of them: "
                "tagger.select_fold(0) returns a tagger that you can save and export."
            )
        return self.network

    @property
    def history(self) -> list[dict[str, float]]:
        """One row per epoch: `epoch`, `seconds`, `training_loss`, and the validation `auc`, `accuracy` and `loss`."""
        return self.card.training.history if self.card.training else []

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that determines the scores."""
        card = self.card
        settings, inputs = downgrade_settings(card.settings), card.inputs.but(statistics=None)
        checksum = tagger_files.compute_checksum(self._weights)
        plugin_digests = compute_plugin_digests(resolve_plugins(card.plugins)).values()
        return compute_digest(card.architecture, settings, inputs, card.classes, checksum, *plugin_digests)

    def __repr__(self) -> str:
        return f"<Tagger {self.card.architecture}, R = {self.radius:g}, classes {', '.join(self.classes)}>"

    def __call__(self, parts: ak.Array, jets: Any = None, *, events: Any = None) -> ak.Array:
        """Score jets.

        Args:
            parts: The particles of each jet, with any outer axes, and with the fields of any particle inputs.
            jets: For a tagger with jet inputs: the same jets, such as `events.FatJet`, or their events, or a dict of
                arrays.
            events: For a tagger with folds: the events of the jets, or a dict of their `run`, `luminosityBlock` and
                `event` numbers. Pass `{}` if the jets have no event numbers.

        Returns:
            One record per jet with one probability per class. The probabilities are NaN for an unusable jet.

        Raises:
            JetsymError: If `parts` or `jets` lacks a field, or the radius or conventions differ from the training's.

        Examples:
            >>> jets = uproot.open("examples/data/quark_gluon_test.root")["jets"].arrays(entry_stop=100)
            >>> tagger(jetsym.constituents(jets)).fields
            ['gluon', 'quark']
        """
        self.inputs.validate_radius_parameter(parts)
        validate_plugins(self.card.plugins, self.radius)
        columns = self.inputs.find_jet_columns(parts, jets, self.trained_on.jets if self.trained_on else None)
        event_columns = find_event_columns(events) if self.fold_count else {}
        arrays = [*columns.values(), *event_columns.values()]
        if any(is_dask(array) != is_dask(parts) for array in arrays):
            raise JetsymError("Either parts, jets and events are all dask-awkward arrays, or none is.")
        score = partial(self._score_array, tuple(event_columns))
        if is_dask(parts) and (self.inputs.jet_inputs or self.fold_count):
            return parts.map_partitions(score, *arrays, label="jetsym")
        return score(parts, *arrays)

    def _score_array(self, event_fields: tuple[str, ...], parts: ak.Array, *columns: Any) -> ak.Array:
        """`columns` are those of `jet_fields`, followed by those of `event_fields`."""
        jet_table = self.inputs.compute_jet_table(parts, dict(zip(self.jet_fields, columns, strict=False)))
        folds = self._assign_folds(parts, dict(zip(event_fields, columns[len(self.jet_fields) :], strict=True)))
        has_radius_parameter = get_radius_parameter(parts) is not None
        score = partial(self._score_jets, jet_table, folds, has_radius_parameter=has_radius_parameter)
        return map_jets(parts, score, **self.inputs.selection_options)

    def _assign_folds(self, parts: ak.Array, event_columns: dict[str, Any]) -> np.ndarray | None:
        if not isinstance(self.network, FoldNetworks):
            return None
        numbers, jet_count = flatten_jet_columns(event_columns, parts)
        jet_hashes = hash_jets(parts) if jet_count else np.empty(0, np.uint64)
        return self.network.assign_folds(jet_hashes, hash_event_numbers(numbers, jet_count) if numbers else jet_hashes)

    @isolate_torch()
    def _score_jets(
        self, jet_table: np.ndarray | None, folds: np.ndarray | None, jets: Jets, *, has_radius_parameter: bool
    ) -> ak.Array:
        self.inputs.validate_jets(jets, has_radius_parameter=has_radius_parameter)
        scores = np.full((len(jets), len(self.classes)), np.nan, np.float32)
        for start in range(0, len(jets), _CHUNK_JET_COUNT):
            chunk = slice(start, start + _CHUNK_JET_COUNT)
            tables, is_usable = self.inputs.compute_tables(jets[chunk], None if jet_table is None else jet_table[chunk])
            if folds is not None:
                tables[FOLD_TABLE] = Table(folds[chunk])
            rows = np.flatnonzero(is_usable)
            scores[start + rows] = self.network.predict_probabilities(
                {name: table[rows] for name, table in tables.items()}
            )
        return ak.zip(dict(zip(self.classes, np.ascontiguousarray(scores.T), strict=True)))

    @isolate_torch()
    def predict(self, sample: Sample) -> np.ndarray:
        """Score a sample.

        Args:
            sample: A sample that holds the tagger's inputs.

        Returns:
            The probabilities, with shape (jets, classes).

        Raises:
            JetsymError: If the sample's inputs differ from the tagger's.

        Examples:
            >>> from coffea_jetsym.training import Sample
            >>> jets = uproot.open("examples/data/quark_gluon_test.root")["jets"].arrays(entry_stop=100)
            >>> tagger.predict(Sample.of(jetsym.constituents(jets), tagger.inputs, jets.label, tagger.classes)).shape
            (100, 2)
        """
        requirements = replace(self.architecture.needs, features=self.inputs.columns.get("features", ()))
        inputs = sample.inputs.restrict_to(requirements, self.inputs.features)
        columns = {kind: getattr(self.inputs, kind) for kind in ("particles", "jet_inputs", "particle_inputs")}
        if (
            any(not set(names) <= set(getattr(inputs, kind)) for kind, names in columns.items())
            or inputs.but(**columns, statistics=self.inputs.statistics) != self.inputs
        ):
            raise JetsymError(
                "The sample's radius, particle selection, particle fields or inputs are not those of the tagger."
            )
        validate_sample(sample, self.inputs)
        validate_plugins(self.card.plugins, self.radius)
        tables = sample.restrict_to(self.inputs).tables
        if isinstance(self.network, FoldNetworks):
            tables[FOLD_TABLE] = Table(self.network.assign_folds(sample.get_jet_hashes(), sample.event))
        return self.network.predict_probabilities(tables)

    def select_fold(self, fold_index: int) -> Tagger:
        """Return one model of a tagger that was trained with `keep_folds`, for example to export it.

        Args:
            fold_index: The fold that the model was trained without, counted from 0.

        Returns:
            An ordinary tagger, with the threshold maps of all folds and no training record.

        Raises:
            JetsymError: If the tagger has no folds, or `fold_index` is out of range.

        Examples:
            >>> options = {"label": "label", "radius": 0.4, "widths": (8,), "epochs": 1, "progress": False}
            >>> folded = jetsym.train("examples/data/quark_gluon_test.root", folds=2, keep_folds=True, **options)
            >>> folded.fold_count, folded.select_fold(1).fold_count
            (2, None)
        """
        if not isinstance(self.network, FoldNetworks):
            raise JetsymError("This tagger has no folds. Train it with --folds K --keep-folds.")
        member = self.network.members[validate_integer("fold_index", fold_index, 0, len(self.network.members) - 1)]
        return Tagger(self.card.but(fold_count=None, training=None), member, device=self._device)

    def passes(self, scores: ak.Array, *, mass: Any, pt: Any, efficiency: float, signal: str | None = None) -> ak.Array:
        """Apply the decorrelated cut, which has the same background efficiency at every mass and pT.

        Args:
            scores: The result of calling the tagger.
            mass: The jets' masses, as `Tagger.mass` defines them, with the same axes as `scores`.
            pt: The jets' transverse momenta, with the same axes as `scores`.
            efficiency: The background efficiency. The tagger must have a threshold map for this value.
            signal: The signal class. It is required if there are more than two classes.

        Returns:
            A boolean mask with the axes of `scores`.

        Raises:
            JetsymError: If `signal` is unknown, there is no map for `efficiency`, or the arrays' axes differ.

        Examples:
            >>> path = "examples/data/quark_gluon_test.root"
            >>> decorrelated = jetsym.decorrelate(tagger, path, efficiencies=[0.5])
            >>> parts = jetsym.constituents(uproot.open(path)["jets"].arrays(entry_stop=100))
            >>> sums = jetsym.Features("sum_mass, sum_pt")(parts)
            >>> print(decorrelated.passes(decorrelated(parts), mass=sums.sum_mass, pt=sums.sum_pt, efficiency=0.5).type)
            100 * bool
        """
        signals = [name for name in self.classes if name != self.card.background]
        signal = signals[0] if signal is None and len(signals) == 1 else signal
        if signal not in signals:
            raise make_unknown_name_error("signal class", signal, signals)
        maps = {
            threshold_map.efficiency: threshold_map
            for threshold_map in self.card.thresholds
            if threshold_map.signal == signal
        }
        if efficiency not in maps:
            raise JetsymError(
                f"{make_unknown_name_error('threshold map for the efficiency', efficiency, maps)} "
                "jetsym.decorrelate fits others, given enough background jets."
            )
        apply_cut = partial(_apply_threshold, maps[efficiency])
        arrays = scores[signal], scores[self.card.background], mass, pt
        try:
            if any(map(is_dask, arrays)):
                import dask_awkward

                return dask_awkward.map_partitions(apply_cut, *arrays, label="jetsym-passes")
            return apply_cut(*arrays)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise JetsymError(f"scores, mass and pt must describe the same jets, with the same axes: {cause}") from None

    def but(self, **changes: Any) -> Tagger:
        """Return a tagger with the same network and modified metadata.

        Args:
            **changes: New values for fields of `card`, such as `thresholds`.

        Returns:
            The new tagger.

        Raises:
            JetsymError: If a field is unknown or a value is invalid.

        Examples:
            >>> tagger.but(thresholds=()).card.thresholds
            ()
        """
        return Tagger(self.card.but(**changes), self.network, device=self._device)

    @cached_property
    def _weights(self) -> bytes:
        return tagger_files.serialise_weights(self.network)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write tagger.json and the weights, atomically replacing any tagger in the directory.

        Args:
            folder: The output directory. It is created if necessary.

        Raises:
            JetsymError: If the metadata exceeds the size limit, or the directory is not writable.

        Examples:
            >>> tagger.save("saved_tagger")
        """
        tagger_files.write_tagger(Path(folder), self.card, self._weights)

    @classmethod
    @isolate_torch()
    def load(cls, folder: str | PathLike[str], *, device: str = "auto") -> Tagger:
        """Read a saved tagger. No stored code is run.

        Args:
            folder: The directory that `save` or `train` wrote.
            device: `auto` (a GPU if there is one), `cpu`, `cuda`, `cuda:N` or `mps`.

        Returns:
            The tagger, on `device`.

        Raises:
            JetsymError: If the tagger is missing, damaged or of a newer format, or `device` is unavailable.

        Examples:
            >>> tagger.save("saved_tagger")
            >>> jetsym.Tagger.load("saved_tagger", device="cpu").fingerprint == tagger.fingerprint
            True
        """
        find_device(device)
        return _create_tagger(*tagger_files.read_tagger(Path(folder)), device)

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers receive the serialised weights, so they need no shared disk. Each selects its device.
        metadata_text = tagger_files.serialise_metadata(self.card, self._weights)
        device = "cpu" if self._device == "cpu" else "auto"
        return _unpickle_tagger, (metadata_text, self._weights, device, resolve_plugins(self.card.plugins))


def _create_tagger(metadata: TaggerMetadata, network: Network | FoldNetworks, weights: bytes, device: str) -> Tagger:
    tagger = Tagger(metadata, network, device=device)
    tagger._weights = weights  # the fingerprint hashes the stored bytes
    return tagger


@lru_cache(maxsize=4)
@isolate_torch()
def _unpickle_tagger(metadata_text: str, weights: bytes, device: str, plugins: tuple[Plugin, ...] = ()) -> Tagger:
    """`plugins` were registered when they were unpickled. As an argument, they are part of the cache's key."""
    metadata = tagger_files.parse_metadata(json.loads(metadata_text))
    return _create_tagger(metadata, tagger_files.restore_network(metadata, weights), weights, device)


def _apply_threshold(threshold_map: ThresholdMap, *arrays: Any) -> ak.Array:
    """Apply the cut to `arrays`: the signal score, the background score, the mass and the pT."""

    def apply_to_layouts(layouts: list[Any], **_: Any) -> Any:
        if not all(layout.is_numpy and layout.data.ndim == 1 for layout in layouts):
            return None
        if not layouts[0].backend.nplike.known_data:
            for layout in layouts:
                ak.typetracer.touch_data(layout)
            return ak.contents.NumpyArray(layouts[0].data > 0)
        signal, background, *kinematics = (ak.to_numpy(layout) for layout in layouts)
        return ak.contents.NumpyArray(compute_log_ratio(signal, background) > threshold_map(*kinematics))

    return ak.transform(apply_to_layouts, *arrays)
