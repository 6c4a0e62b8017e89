"""From files of unlabelled jets to a pretrained encoder."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from .._utils.files import validate_path, write_json
from .._utils.logging import logger
from .._utils.staleness import can_reuse, require_writable
from ..datasets.source import Source
from ..datasets.summary import describe_sample
from ..errors import JetsymError
from ..training import (
    ENCODER_FILE,
    Architecture,
    Encoder,
    MoCo,
    architecture,
    compute_pretraining_key,
    is_first_process,
    list_architecture_plugins,
    pretrain_with_moco,
    run_linear_probe,
)
from .keywords import expand_keywords
from .plan import TRAINING_KEYWORDS, TrainingOptions, TrainingPlan
from .source_keywords import SOURCE_KEYWORDS

RECORD_FORMAT = 1


def pretrain_encoder(
    source: Source,
    options: TrainingOptions,
    *,
    arch: str | Architecture = "swin-custom",
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Encoder:
    """Pretrain an image or particle model with MoCo. If a pretraining was killed, the same call resumes it.

    Labels are optional, and only a linear probe uses them. The settings include those of MoCo, such as `queue`.

    Args:
        source: The jets.
        arch: An image or particle architecture.
        output: A directory for encoder.safetensors, and for pretraining.json with the history and the probe's AUC.
        overwrite: Replace an encoder in `output`. Otherwise, an encoder of the same jets and settings is returned,
            and any other raises.
        options: The recipe, the hardware, and the settings of MoCo and the architecture.

    Returns:
        The encoder, for `train(..., start=encoder)`.

    Raises:
        JetsymError: If an option or an input is invalid, `output` holds another encoder, or the encoder collapses.

    Examples:
        >>> encoder = jetsym.pretrain(
        ...     "examples/data/quark_gluon_test.root", radius=0.4, arch="pfn", particle_widths=(16,), jet_widths=(16,),
        ...     epochs=1, progress=False,
        ... )
        >>> len(encoder.history)
        1
    """
    if options.jet_inputs or options.particle_inputs:
        raise JetsymError("Pretraining takes no jet or particle inputs. Jet inputs can be added with train --start.")
    settings = MoCo(**MoCo.select_fields(options.overrides))
    model = arch if isinstance(arch, Architecture) else architecture(arch)
    list_architecture_plugins(model)  # raises for an unregistered class, before any file is read
    plan = TrainingPlan.resolve(source, options, model, default_recipe=MoCo.recipe, other_names=MoCo.model_fields)
    path = None if output is None else Path(validate_path("output", output), ENCODER_FILE)
    with plan.lock_output(path):
        return _reuse_or_pretrain_encoder(plan, settings, path, overwrite=overwrite)


pretrain = expand_keywords(pretrain_encoder, "pretrain", source=SOURCE_KEYWORDS, options=TRAINING_KEYWORDS)


def _reuse_or_pretrain_encoder(plan: TrainingPlan, settings: MoCo, path: Path | None, *, overwrite: bool) -> Encoder:
    needs, stored = MoCo.needs(plan.architecture), None
    if path and not overwrite:
        with suppress(JetsymError):
            stored = Encoder.load(path)
        require_writable(path, overwrite=stored is not None)
    sample = plan.source.sample(needs, plan.features, labelled=False)
    if is_labelled := bool(plan.source.classes or plan.source.label_options.has_labels):
        sample.require_classes()
    if plan.progress:
        logger.info(describe_sample(sample))

    arguments = sample, plan.architecture, settings, plan.recipe
    if (
        path
        and stored
        and can_reuse(path, stored_key=stored.key, key=compute_pretraining_key(*arguments), overwrite=False)
    ):
        logger.info("%s already holds the encoder of these jets and settings.", path.parent)
    encoder = stored or pretrain_with_moco(
        *arguments, plan.hardware, checkpoints=plan.checkpoint_directory, progress=plan.progress
    )
    if not is_first_process():
        return encoder
    if path and not stored:
        encoder.save(path.parent)
    probe_aucs = run_linear_probe(encoder, sample, plan.hardware, seed=plan.recipe.seed) if is_labelled else None
    if probe_aucs:
        logger.info("Linear probe: AUC %(pretrained).4f, against %(random).4f before pretraining.", probe_aucs)
    if path:
        record = {
            "format": RECORD_FORMAT,
            "jets": len(sample),
            "moco": settings.model_dump(mode="json"),
            "recipe": plan.recipe.model_dump(mode="json"),
            "history": encoder.history,
            "probe": probe_aucs,
        }
        write_json(path.with_name("pretraining.json"), record)
    return encoder
