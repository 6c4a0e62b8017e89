"""The sections and explanations that evaluation and comparison reports share."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from ..evaluation.discriminants import CUT_PERCENTAGE, REJECTION_PERCENTAGES
from ..evaluation.limits import CONFIDENCE_LEVEL, MIN_PASSING_COUNT
from ..plots.discriminants import Results, plot_distribution, plot_efficiency_by_pt, plot_importance
from .html import Section

REJECTION_TITLES = {name: f"Rejection at {percentage}%" for name, percentage in REJECTION_PERCENTAGES.items()}
CUT_TITLE = f"Fixed cut at {CUT_PERCENTAGE}% signal efficiency"
REJECTION_TEXT = (
    "A rejection is 1 / the background efficiency at the given signal efficiency. If fewer than "
    f"{MIN_PASSING_COUNT} background jets pass (the effective number, with weights), or the error exceeds half of the "
    f"value, a lower limit at {CONFIDENCE_LEVEL:.0%} confidence is shown. Errors and the 68% bands come from a "
    "bootstrap over events, and the curves are dotted where too few jets pass."
)


def plot_discriminant(
    name: str, result: Mapping[str, Any], signal: str, background: str, expression: str = ""
) -> Figure:
    """Plot the distribution of a tagger's discriminant, or of `expression`."""
    return plot_distribution(
        result["distribution"],
        result["training_distribution"],
        name=name,
        class_names=(signal, background),
        axis_label=expression or f"p({signal}) / (p({signal}) + p({background}))",
    )


def create_distribution_section(figures: list[Figure]) -> Section:
    text = (
        "Each class is normalised to 1, and the bands are statistical errors. Points show training jets, if the tagger "
        "stores them: where they separate better than the test jets, the tagger is overtrained or the samples differ."
    )
    return Section("Discriminants", text, figures=figures)


def create_pt_section(results: Results) -> Section:
    figures = [plot_efficiency_by_pt(results, kind, CUT_TITLE) for kind in ("signal", "background")]
    text = "One threshold applies at every pT. The bins hold equal numbers of jets, and the bars are 68% intervals."
    return Section("Efficiency against pT", text, figures=figures)


def create_importance_sections(importances: Mapping[str, Mapping[str, Any]]) -> list[Section]:
    """Return one section with a figure for each named tagger that has several input families, or no section."""
    figures = [plot_importance(result["families"], name) for name, result in importances.items() if result["families"]]
    jet_count = max((result["jets"] for result in importances.values()), default=0)
    text = (
        f"The loss of AUC on up to {jet_count:,} jets when one family of inputs is shuffled among them. It shows what "
        "the trained network relies on. Retrained without a family, it may recover the loss from correlated inputs."
    )
    return [Section("Permutation importance", text, figures=figures)] if figures else []
