"""From labelled files to a smaller set of features."""

import json
from os import PathLike
from pathlib import Path

from .._utils.files import validate_path, write_atomically
from .._utils.staleness import require_writable
from ..datasets.source import Source
from ..observables import Features
from ..training import Lasso, Selection, is_first_process, select_with_lasso
from .keywords import expand_keywords
from .plan import TRAINING_KEYWORDS, TrainingOptions, TrainingPlan
from .source_keywords import SOURCE_KEYWORDS

_DEFAULT_CANDIDATES = "jrm,nsub,efp"


def select_features(
    source: Source,
    options: TrainingOptions,
    *,
    count: int | None = None,
    strength: float | None = None,
    threshold: float | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Features:
    """Select the most useful of `features`, by default `jrm,nsub,efp`, with LASSO gates.

    Args:
        source: The labelled jets.
        count: The exact number of features to keep. By default, `threshold` decides.
        strength: The weight λ of the penalty on the gates. By default, 0.01.
        threshold: The smallest gate value that is kept. By default, 0.01.
        output: A TOML file for the result, which `--config` reads.
        overwrite: Replace `output` if it exists.
        options: The candidate features, the recipe, the hardware and the network's settings.

    Returns:
        The selected features, the most important first.

    Raises:
        JetsymError: If an option or an input is invalid, `output` exists, or no gate reaches `threshold`.

    Examples:
        >>> kept = jetsym.select(
        ...     "examples/data/quark_gluon_test.root", label="label", radius=0.4, features="basic", count=2,
        ...     widths=(16,), epochs=2, progress=False,
        ... )
        >>> len(kept.fields)
        2
    """
    gate_settings = {"count": count, "strength": strength, "threshold": threshold}
    lasso = Lasso(**{name: value for name, value in gate_settings.items() if value is not None})
    plan = TrainingPlan.resolve(source, options.but(features=options.features or _DEFAULT_CANDIDATES), lasso)
    assert isinstance(plan.architecture, Lasso)
    path = None if output is None else Path(validate_path("output", output))
    with plan.lock_output(path):
        if path:
            require_writable(path, overwrite=overwrite)
        sample = plan.load_sample()
        result = select_with_lasso(sample, plan.architecture, plan.recipe, plan.hardware, progress=plan.progress)
        if path and is_first_process():
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(_format_config(result, options), "utf-8")
    return result.features


select = expand_keywords(select_features, "select", source=SOURCE_KEYWORDS, options=TRAINING_KEYWORDS)


def _format_config(result: Selection, options: TrainingOptions) -> str:
    kept = result.features
    lines = [f"# {len(kept.fields)} of {len(result.gates)} features, each with its gate. Use this file with --config."]
    lines += ["features = [", *(f"  {json.dumps(name)},  # {result.gates[name]:.3f}" for name in kept.fields), "]"]
    lines += [f"min-pt = {kept.min_pt}"] * bool(kept.min_pt) + ["charged-only = true"] * kept.charged_only
    if options.jet_inputs:
        texts = [text if name == text else f"{name}={text}" for name, text in options.jet_inputs]
        lines.append(f"jet-input = {json.dumps(texts, ensure_ascii=False)}")
    return "\n".join(lines) + "\n"
