"""The one-line description of a sample that log messages and reports show."""

from .sample import Sample

_DROP_CAUSES = {"cut": "fail the cut", "unlabelled": "have no label", "nan": "are NaN"}


def describe_sample(sample: Sample) -> str:
    """Return the numbers of jets by class, and of dropped, negatively weighted and duplicate jets."""
    class_counts = ", ".join(f"{name}: {count:,}" for name, count in sample.class_counts.items())
    clauses = [f"{len(sample):,} jets" + (f" ({class_counts})" if class_counts else "")]
    if dropped_counts := [f"{count:,} that {_DROP_CAUSES[cause]}" for cause, count in sample.dropped.items() if count]:
        clauses.append(f"left out {', '.join(dropped_counts)}")
    if negative_count := int((sample.weight < 0).sum()):
        clauses.append(f"{negative_count:,} have negative weights")
    if sample.duplicate_count:
        clauses.append(f"{sample.duplicate_count:,} are duplicates of other jets")
    return "; ".join(clauses)
