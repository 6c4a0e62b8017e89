"""The flags of the commands that read labelled jets or train a network."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import JetsymError, require_extra
from .common_options import (
    INPUTS_HELP,
    ChargedOnlyFlag,
    DeviceFlag,
    FeaturesFlag,
    MinPtFlag,
    add_common_flags,
    define_flag,
)
from .config import parse_pairs

if TYPE_CHECKING:
    from ..datasets.source import Source
    from ..execution import ExecutionOptions
    from ..ntuples import ReadOptions
    from ..workflows.plan import TrainingOptions

CacheFlag = Annotated[Path | None, define_flag("DIR", "The sample cache. By default, $JETSYM_CACHE or .jetsym-cache.")]


def _create_source(
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help=f"{INPUTS_HELP} Not with --class.")
    ] = None,
    label: Annotated[
        str | None, define_flag("BRANCH", "A branch of integers or names, or one-hot branches: a,b or 'label_*'.")
    ] = None,
    classes: Annotated[
        list[str] | None, define_flag("NAME=GLOB", "The files of one class. Repeatable.", "--class")
    ] = None,
    class_cut: Annotated[
        list[str] | None, define_flag("NAME=EXPRESSION", "The jets of one class, instead of --label. Repeatable.")
    ] = None,
    rename: Annotated[
        list[str] | None, define_flag("VALUE=NAME", "The class name of a label value. Repeatable.")
    ] = None,
    weight: Annotated[str | None, define_flag("EXPRESSION", "Such as 'genWeight * xsec / sum_weights'.")] = None,
    cut: Annotated[
        list[str] | None, define_flag("EXPRESSION", "Such as 'pt > 400'. If repeated, a jet must pass every cut.")
    ] = None,
    mass: Annotated[
        str | None, define_flag("EXPRESSION", "The mass for decorrelation and the report, such as msoftdrop.")
    ] = None,
    event_weight: Annotated[
        str | None, define_flag("BRANCH", "The event weight that sum_weights sums. By default, the layout's.")
    ] = None,
    cache: CacheFlag = None,
    *,
    read_options: ReadOptions,
    execution: ExecutionOptions,
) -> Source:
    from ..datasets.labels import LabelOptions
    from ..datasets.source import Source, get_default_cache
    from ..expressions import split_name

    files_by_class: dict[str, list[str]] = {}
    for name, pattern in parse_pairs(classes or [], "--class"):
        files_by_class.setdefault(name, []).append(pattern)
    renaming = dict(parse_pairs(rename or [], "--rename"))
    class_cuts = dict(map(split_name, class_cut or []))
    if None in class_cuts:
        raise JetsymError(f"--class-cut takes NAME=EXPRESSION, not {class_cuts[None]!r}.")
    label_options = LabelOptions(
        label=label or (),
        class_cuts=class_cuts,
        rename=renaming,
        weight=weight,
        event_weight=event_weight,
        cut=_join_cuts(cut),
        mass=mass,
    )
    return Source(inputs, files_by_class, label_options, read_options, execution, cache or get_default_cache())


def _join_cuts(cuts: list[str] | None) -> str | None:
    if not cuts:
        return None
    return cuts[0] if len(cuts) == 1 else " and ".join(f"({cut})" for cut in cuts)


def _create_training_options(
    features: FeaturesFlag = None,
    jet_inputs: Annotated[
        list[str] | None,
        define_flag("[NAME=]EXPRESSION", "An input from per-jet branches. Repeatable.", "--jet-input"),
    ] = None,
    particle_inputs: Annotated[
        list[str] | None,
        define_flag("[NAME=]EXPRESSION", "An input from per-particle branches. Repeatable.", "--particle-input"),
    ] = None,
    min_pt: MinPtFlag = None,
    charged_only: ChargedOnlyFlag = None,
    epochs: Annotated[int | None, define_flag("N", "The number of epochs. The default depends on --arch.")] = None,
    batch_size: Annotated[
        int | None, define_flag("N", "The number of jets per step and process. The default depends on --arch.")
    ] = None,
    learning_rate: Annotated[
        float | None, define_flag("RATE", "The peak learning rate. The default depends on --arch.")
    ] = None,
    patience: Annotated[
        int | None, define_flag("N", "Stop after N epochs without improvement; 0 disables early stopping.")
    ] = None,
    validation: Annotated[
        float | None, define_flag("FRACTION", "The fraction of events used for validation. By default, 0.1.")
    ] = None,
    balance: Annotated[bool | None, define_flag("", "Give each class the same total weight. On by default.")] = None,
    reweight: Annotated[str | None, define_flag("pt,mass", "Give all classes the same spectrum in these.")] = None,
    disco: Annotated[
        float | None, define_flag("LAMBDA", "Penalise the distance correlation of the background's score and mass.")
    ] = None,
    background: Annotated[str | None, define_flag("CLASS", "The class that rejections refer to.")] = None,
    seed: Annotated[int | None, define_flag("N", "The seed of the split, initial weights and shuffling.")] = None,
    settings: Annotated[
        list[str] | None, define_flag("NAME=VALUE", "Any other setting of the model or recipe. Repeatable.", "--set")
    ] = None,
    device: DeviceFlag = "auto",
    devices: Annotated[int | None, define_flag("N", "The number of GPUs, or CPU processes, on each node.")] = None,
    nodes: Annotated[int | None, define_flag("N", "The number of nodes, under Slurm or torchrun.")] = None,
    precision: Annotated[
        str | None, define_flag("auto|32|bf16|16", "The training precision. auto is mixed where that is faster.")
    ] = None,
    memory: Annotated[
        float | None, define_flag("GB", "A larger sample is streamed from disk. By default, 0.5.")
    ] = None,
) -> TrainingOptions:
    flags = {name: value for name, value in locals().items() if value is not None and name != "settings"}
    with require_extra("train"):
        from ..workflows.plan import TrainingOptions

    return TrainingOptions.from_keywords(dict(parse_pairs(settings or [], "--set")) | flags)


add_training_flags = partial(add_common_flags, source=_create_source, training=_create_training_options)
