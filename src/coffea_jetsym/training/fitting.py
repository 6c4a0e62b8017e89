"""Training of a tagger on a labelled sample."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger

from .._utils.hashing import compute_digest
from .._utils.plugins import compute_plugin_digests
from ..datasets.sample import Sample
from ..datasets.statistics import compute_statistics
from ..evaluation.distributions import compute_score_distributions, select_stored_jets
from ..evaluation.thresholds import fit_thresholds
from ..observables import Features
from .background import find_background
from .checkpoints import claim_checkpoint
from .encoder import Encoder
from .lightning_module import find_best_epoch, train_network
from .metadata import TaggerMetadata, TrainingRecord
from .models import Architecture, Network, list_architecture_plugins
from .models.branch_inputs import QuantileScaling
from .monitoring import Monitoring
from .plugin_records import create_plugin_records
from .recipe import Hardware, Recipe
from .sizing import validate_network_size
from .tagger import Tagger
from .torch_state import isolate_torch


@isolate_torch()
def fit(
    sample: Sample,
    architecture: Architecture,
    recipe: Recipe | None = None,
    hardware: Hardware | None = None,
    *,
    features: Features | None = None,
    validation: Sample | None = None,
    start: Encoder | None = None,
    checkpoints: Path | None = None,
    progress: bool = False,
    log_directory: str | PathLike[str] | None = None,
    callbacks: Sequence[Callback] = (),
    logger: Logger | Sequence[Logger] | None = None,
) -> Tagger:
    """Train a tagger on a sample.

    Args:
        sample: The labelled jets. It may hold more inputs than `architecture` needs.
        architecture: The model and its settings.
        recipe: The training settings. The default depends on `architecture`.
        hardware: The device and the precision. By default, a GPU is used if there is one.
        features: Train on this subset of the sample's features.
        validation: The validation jets. By default, the fraction `recipe.validation` of the events is held out.
        start: An encoder from `pretrain`. Its weights and input scaling replace the random initialisation.
        checkpoints: A directory for checkpoints. A killed training resumes if the sample and settings are the same.
        progress: Show a progress bar.
        log_directory: A directory for history.csv, curves.png and TensorBoard's files, updated during the training.
        callbacks: Lightning callbacks. After each epoch they can read `training_loss`, `loss`, `auc` and `accuracy`.
        logger: Lightning loggers, which receive the same metrics.

    Returns:
        The tagger of the best epoch. Its `history` has the validation metrics and the time of each epoch.

    Raises:
        JetsymError: If a class has no jets, the network is too large, the device is unavailable, or training diverges.

    Examples:
        >>> from coffea_jetsym.training import Sample, architecture, fit
        >>> jets = uproot.open("examples/data/quark_gluon_test.root")["jets"].arrays(entry_stop=500)
        >>> sample = Sample.of(jetsym.constituents(jets), tagger.inputs, jets.label, ["gluon", "quark"])
        >>> model = architecture("dense", widths=(16,))
        >>> len(fit(sample, model, model.recipe.but(epochs=2)).history)
        2
    """
    recipe, hardware = recipe or architecture.get_default_recipe(), hardware or Hardware()
    monitoring = Monitoring(log_directory=log_directory, callbacks=callbacks, logger=logger)
    inputs = sample.inputs.restrict_to(architecture.needs, features)
    plugins = create_plugin_records(architecture, inputs)
    background = find_background(sample.classes, recipe.background)
    samples = [subset.restrict_to(inputs) for subset in (sample, validation) if subset is not None]
    training, validation = split_train_validation(recipe, *samples)
    network = create_calibrated_network(architecture, training, recipe.seed, start)

    key = compute_training_key(architecture, recipe, *samples, start=start)
    weighted_samples = recipe.apply_weights(training), recipe.apply_weights(validation)
    with claim_checkpoint(checkpoints, key, hardware) as checkpoint:
        history = train_network(
            network,
            *weighted_samples,
            recipe,
            hardware,
            checkpoint=checkpoint,
            progress=progress,
            monitoring=monitoring,
        )

    record = TrainingRecord(
        key=key,
        recipe=recipe,
        jets=training.class_counts,
        validation_jets=validation.class_counts,
        dropped=sample.dropped,
        sources=sample.sources,
        history=history,
        best_epoch=find_best_epoch(history, recipe.selection_metric) + 1,
        start=start.fingerprint if start else None,
    )
    metadata = TaggerMetadata(
        architecture=architecture.name,
        settings=architecture.model_dump(mode="json"),
        inputs=inputs.but(statistics=compute_statistics(sample, uses_generator_ids=architecture.uses_generator_ids)),
        classes=sample.classes,
        background=background,
        training=record,
        plugins=plugins,
    )
    return calibrate_tagger(Tagger(metadata, network, device=hardware.device), training, validation)


def calibrate_tagger(tagger: Tagger, training: Sample, validation: Sample) -> Tagger:
    """Return `tagger` with the discriminants of `training`, and with threshold maps fitted to `validation`."""
    background, record = tagger.card.background, tagger.card.training
    stored_jets = select_stored_jets(training, background)
    distributions = compute_score_distributions(tagger.predict(stored_jets), stored_jets, background)
    thresholds = fit_thresholds(tagger.predict(validation), validation, background)
    return tagger.but(thresholds=thresholds, training=record and record.but(distributions=distributions))


def compute_training_key(
    architecture: Architecture, recipe: Recipe, *samples: Sample, start: Encoder | None = None
) -> str:
    """Return a hash that is equal for trainings on the same jets with the same settings."""
    samples = tuple(sample.restrict_to(sample.inputs.restrict_to(architecture.needs)) for sample in samples)
    fingerprints = [item.fingerprint for item in (*samples, start) if item]
    fingerprints += compute_plugin_digests(list_architecture_plugins(architecture)).values()
    return compute_digest(architecture.name, architecture, recipe, fingerprints)


def split_train_validation(recipe: Recipe, sample: Sample, validation: Sample | None = None) -> tuple[Sample, Sample]:
    """Return the training and validation samples. Raise unless both contain every class."""
    sample.require_classes()
    if validation is None:
        sample, validation = sample.split_for_validation(recipe.validation, seed=recipe.seed)
    sample.require_classes("The training part of the sample (it is split by event)")
    validation.require_classes("The validation part of the sample (it is split by event)")
    return sample, validation


def create_calibrated_network(
    architecture: Architecture, training: Sample, seed: int, start: Encoder | None = None
) -> Network:
    """Build a network, and fit its input scaling to `training` or load the weights of `start`."""
    validate_network_size(architecture, training.inputs, len(training.classes))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = architecture.create_network(training.inputs, len(training.classes))
        if start:
            start.load_into(network, architecture, training.inputs)
        else:
            network.calibrate(training)
    for module in network.modules():
        if isinstance(module, QuantileScaling):
            module.calibrate(training)
    return network
