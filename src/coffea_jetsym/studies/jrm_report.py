"""The tables and plots of the JRM study's report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from .. import plots
from ..datasets.sample import Sample
from ..datasets.summary import describe_sample
from ..reports.html import Section, format_measurement
from .formatting import NOT_RUN, compute_mean_and_std, format_hardware, write_report_files
from .papers import JRM_CLASSES, JRM_ROWS, JRM_SELECTED_FEATURES
from .results import TrialResult

PLOTTED_FEATURES = ("jrm", "tau2_b0p5", "tau2_b1", "tau2_b2")
_MAX_PLOTTED_JET_COUNT = 100_000
_CLAIMS = (
    ("κ = ½ adds accuracy", "jrm", "jrm-safe"),
    ("κ = ½ adds accuracy beside τ and EFPs", "all", "all-safe"),
    ("JRMs with κ = 1 add to τ and EFPs", "all-safe", "nsub-efp"),
    ("All JRMs add to τ and EFPs", "all", "nsub-efp"),
    ("The fitted ring matters", "jrm", "edge"),
    ("The rotation matters", "jrm", "unrotated"),
    ("The EMD measure adds to the simple one", "emd-jrm", "jrm"),
    ("The selected features come close to all", "selected", "all-safe"),
)
_SELECTION_TOLERANCE = 1.0  # percentage points of accuracy

type ResultsByFold = dict[int, TrialResult]
type ResultsByRow = dict[str, ResultsByFold]


def write_report(output_directory: Path, sample: Sample, results: Sequence[TrialResult]) -> None:
    sections = [
        Section("Sample", f"{describe_sample(sample)}."),
        *create_table_sections(results),
        *_create_distribution_sections(sample),
    ]
    write_report_files(output_directory, "Jet Rotational Metrics", sections)


def create_table_sections(results: Sequence[TrialResult]) -> list[Section]:
    results_by_row = {name: {result.fold: result for result in results if result.name == name} for name in JRM_ROWS}
    return [
        _create_accuracy_section(results_by_row),
        _create_claims_section(results_by_row),
        _create_class_section(results_by_row),
        _create_selection_section(results_by_row["selected"].values()),
    ]


def _create_accuracy_section(results_by_row: ResultsByRow) -> Section:
    table = [["Row", "Input", "Inputs", "Accuracy (%)", "Paper (%)", "Folds", "Jets", "Epochs", "Hardware"]]
    for name, row in JRM_ROWS.items():
        published, results = format_measurement(*row.accuracies[0], digits=2), list(results_by_row[name].values())
        if not results:
            table.append([name, row.title, "", NOT_RUN, published, "", "", "", ""])
            continue
        accuracy = format_measurement(
            *compute_mean_and_std([100 * result.scores["accuracy"][0] for result in results]), digits=2
        )
        epochs = "–".join(map(str, sorted({extreme(result.epochs for result in results) for extreme in (min, max)})))
        training_cells = [
            f"{len(results)} of {results[0].folds}",
            f"{results[0].jets:,}",
            epochs,
            format_hardware(results),
        ]
        table.append([name, row.title, str(results[0].inputs or "particles"), accuracy, published, *training_cells])
    text = "The paper's Tables 1, 2, 4 and 5: the mean over the folds and their standard deviation."
    return Section("Accuracy", f"{text} The paper's figures are for its own sample of 108,359 jets.", table)


def compute_accuracy_difference(first: ResultsByFold, second: ResultsByFold) -> tuple[float, float]:
    """Return the mean paired difference in percentage points, and the half-width of its 95% confidence interval.

    Only folds in both `first` and `second` are used. Folds share most of their training jets, so the variance has the
    correction of Nadeau and Bengio (2003).
    """
    common_folds = sorted(first.keys() & second.keys())
    mean, std = compute_mean_and_std(
        [100 * (first[fold].scores["accuracy"][0] - second[fold].scores["accuracy"][0]) for fold in common_folds]
    )
    if len(common_folds) < 3:  # two folds can agree by chance
        return mean, np.nan
    standard_error = std * np.sqrt(1 / len(common_folds) + 1 / (first[common_folds[0]].folds - 1))
    return mean, float(stats.t.ppf(0.975, len(common_folds) - 1) * standard_error)


def _create_claims_section(results_by_row: ResultsByRow) -> Section:
    table = [["Claim", "Rows", "Difference (points)", "Paper", "Verdict"]]
    for claim, first, second in _CLAIMS:
        mean, error = compute_accuracy_difference(results_by_row[first], results_by_row[second])
        margin = mean + _SELECTION_TOLERANCE * (first == "selected")
        verdict = "holds" if margin > error else "fails" if margin < -error else "undecided"
        published = JRM_ROWS[first].accuracies[0][0] - JRM_ROWS[second].accuracies[0][0]
        cells = [
            format_measurement(mean, error, digits=2),
            format_measurement(published, digits=2),
            NOT_RUN if np.isnan(mean) else verdict,
        ]
        table.append([claim, f"{first} − {second}", *cells])
    text = (
        "Differences are taken fold by fold, and ± is their 95% interval. A claim holds if all of the interval is "
        "above zero, and fails if all is below; that takes three folds. "
        f'"Close" allows a loss of {_SELECTION_TOLERANCE:g} point.'
    )
    return Section("Claims", text, table)


def _create_class_section(results_by_row: ResultsByRow) -> Section:
    classes = list(
        dict.fromkeys(
            name for results in results_by_row.values() for result in results.values() for name in result.per_class
        )
    )
    if set(classes) == set(JRM_CLASSES):
        classes = list(JRM_CLASSES)  # the order of the paper's rows
    has_paper_classes = len(classes) == len(JRM_CLASSES)
    table = [["Row", *classes]]
    for name, results in results_by_row.items():
        if results:
            accuracies = [[100 * result.per_class[class_name] for result in results.values()] for class_name in classes]
            table.append(
                [name, *(format_measurement(*compute_mean_and_std(values), digits=1) for values in accuracies)]
            )
        if results and has_paper_classes and (published := JRM_ROWS[name].accuracies[1:]):
            table.append(
                [f"{name} (paper)", *(format_measurement(*measurement, digits=1) for measurement in published)]
            )
    order_note = f" The paper's classes are N = {', '.join(JRM_CLASSES)}, in that order." * has_paper_classes
    return Section(
        "Accuracy by class", f"The paper's Tables 6 and 7, in percent.{order_note}", table if classes else ()
    )


def _create_selection_section(results: Iterable[TrialResult]) -> Section:
    selections = [result.selected for result in results]
    selection_counts = Counter(name for selection in selections for name in selection)
    table = [["Family", "Mean number", "Selected in at least half of the folds"]]
    for title, prefix in (("N-subjettiness", "tau"), ("JRMs", "jrm"), ("EFPs", "efp")):
        family = {name: count for name, count in selection_counts.most_common() if name.startswith(prefix)}
        frequent_names = [
            name + "†" * (name in JRM_SELECTED_FEATURES)
            for name, count in family.items()
            if 2 * count >= len(selections)
        ]
        table.append(
            [title, f"{sum(family.values()) / max(1, len(selections)):.1f}", ", ".join(frequent_names) or "none"]
        )
    text = "The paper's Table 3. Each fold selects for itself, from its training jets. † is in the paper's list too."
    return Section("Selected features", text if selections else f"This was {NOT_RUN}.", table if selections else ())


def _create_distribution_sections(sample: Sample) -> list[Section]:
    sample = sample.at_most(_MAX_PLOTTED_JET_COUNT)
    columns = dict(zip(sample.inputs.columns["features"], sample.tables["features"].load()[0].T, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = {
            f"jrm{n}_k1_b1_over_jrm{m}_k1_b1": columns[f"jrm{n}_k1_b1"] / columns[f"jrm{m}_k1_b1"]
            for n, m in ((3, 2), (8, 3))
        }

    def select_columns(*prefixes: str) -> dict[str, np.ndarray]:
        return {f"{prefix}_b{beta}": columns[f"{prefix}_b{beta}"] for prefix in prefixes for beta in ("0p5", "1", "2")}

    groups = {
        "JRM₂ (Fig. 5)": select_columns("jrm2_k0p5", "jrm2_k1"),
        "τ₂ (Fig. 6)": select_columns("tau2"),
        "Ratios (Fig. 7)": ratios,
        "JRMs with κ = ½ (Fig. 8)": select_columns(*(f"jrm{n}_k0p5" for n in (2, 3, 4, 6, 8))),
        "JRMs with κ = 1 (Fig. 9)": select_columns(*(f"jrm{n}_k1" for n in (2, 3, 4, 6, 8))),
    }
    labels = np.array(sample.classes)[sample.label]
    figure_by_title = {title: plots.distributions(values, labels) for title, values in groups.items()}
    for title, figure in figure_by_title.items():
        figure.set_label(f"Distributions of {title} in each class")
    return [Section(title, figures=[figure]) for title, figure in figure_by_title.items()]
