"""`jetsym plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...errors import JetsymError, make_unknown_name_error
from ..common_options import (
    define_flag,
    define_output_flag,
)
from ..config import FLAGS_KEY
from ..training_options import add_training_flags

if TYPE_CHECKING:
    from ...datasets.source import Source

_FLAGS_BY_KIND = {
    "jet": {"index", "n", "kappa", "beta"},
    "image": {"index"},
    "groomed": {"index", "groomer"},
    "averages": set[str](),
    "lund": set[str](),
    "distributions": {"features"},
    "attention": {"index", "model"},
}


@add_training_flags
def run_command(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(metavar="|".join(_FLAGS_BY_KIND), help="The kind of plot.")],
    *,
    output: Annotated[Path, define_output_flag("FILE", "A .png, .pdf or .svg file.")],
    index: Annotated[
        list[int] | None,
        define_flag("N", "The jet's index among those that pass the cut. Repeatable for attention."),
    ] = None,
    n: Annotated[list[int] | None, define_flag("N", "For jet: the number of ring points. Repeatable.", "--n")] = None,
    kappa: Annotated[float, define_flag("K", "For jet: the exponent κ.")] = 1.0,
    beta: Annotated[float, define_flag("B", "For jet: the exponent β.")] = 1.0,
    groomer: Annotated[str, define_flag("SUFFIX", "For groomed: the groomer, such as sd_z0p2_b1 or trim.")] = "sd",
    features: Annotated[
        list[str] | None, define_flag("NAMES", "For distributions: the features. By default, jrm.")
    ] = None,
    model: Annotated[Path | None, define_flag("MODEL", "For attention: a ViT or Swin tagger.", "--model")] = None,
    source: Source,
) -> None:
    """Plot jets.

    The kinds: a jet with its reference jets, its image, its groomed particles; each class's average image, Lund plane
    or distributions; a tagger's attention.
    """
    if kind not in _FLAGS_BY_KIND:
        raise make_unknown_name_error("kind of plot", kind, _FLAGS_BY_KIND)
    for flag in context.meta[FLAGS_KEY] & set().union(*_FLAGS_BY_KIND.values()) - _FLAGS_BY_KIND[kind]:
        raise JetsymError(f"--{flag} has no effect on `plot {kind}`. Leave it out.")
    if kind in ("jet", "image", "groomed") and len(index or ()) > 1:
        raise JetsymError(f"`plot {kind}` draws one jet. Give --index once.")
    from ... import plots
    from ...observables import Features
    from ...workflows import plotting

    def plot_attention() -> Any:
        from ...training import Tagger, attention_maps

        if model is None:
            raise JetsymError("`plot attention` needs a tagger. Name its directory with --model.")
        tagger = Tagger.load(model)
        parts, classes = plotting.read_selected_jets(source, index or [0])
        return attention_maps(tagger, parts).figure(classes)

    def read_jet() -> Any:
        return plotting.read_selected_jets(source, index or [0])[0]

    plotters = {
        "jet": lambda: plots.reference_jets(read_jet(), n=n or (2, 3, 4, 8), kappa=kappa, beta=beta),
        "image": lambda: plots.image(read_jet()),
        "groomed": lambda: plots.groomed_jet(read_jet(), groomer=groomer),
        "lund": lambda: plotting.plot_lund_planes(source),
        "averages": lambda: plotting.plot_average_images(source),
        "distributions": lambda: plotting.plot_distributions(source, Features(features or "jrm")),
        "attention": plot_attention,
    }
    plotting.save_figure(plotters[kind], output)
    typer.echo(f"Wrote {output}")
