"""Measure what the impact parameters add to `pfn` and `transformer` on JetClass's ten classes.

Each row trains on DIRECTORY/train/*.root, and is evaluated once on DIRECTORY/test/*.root. With --validation-only, the
test files are not read: choose settings that way. H→bb against H→cc is judged on the jets of those two classes, by the
ratio of their two scores.

    python benchmarks/jetclass.py DIRECTORY [--rows ROW...] [--validation-only] [--set NAME=VALUE]... [--output DIR]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import coffea_jetsym as jetsym
from coffea_jetsym.workflows import Source

IMPACT_PARAMETERS = {
    "d0": "d0val",
    "dz": "dzval",
    "d0_error": "d0err",
    "dz_error": "dzerr",
    "d0_significance": "abs(d0val) / d0err",
    "dz_significance": "abs(dzval) / dzerr",
}
ROWS = {
    f"{arch}{suffix}": {"arch": arch, "particle_inputs": inputs}
    for arch in ("pfn", "transformer")
    for suffix, inputs in (("", {}), ("+ip", IMPACT_PARAMETERS))
}


def measure_test_metrics(tagger, files, reading):
    """Return the ten-class accuracy with its binomial error, and the accuracy and AUC of H→bb against H→cc."""
    sample = Source.of(files, reading).sample(tagger.inputs)
    assert sample.classes == tagger.classes
    probabilities = tagger.predict(sample)
    accuracy = np.mean(probabilities.argmax(axis=1) == sample.label)
    pair = [tagger.classes.index(name) for name in ("Hbb", "Hcc")]
    is_pair = np.isin(sample.label, pair)
    is_bb, (bb_score, cc_score) = sample.label[is_pair] == pair[0], probabilities[is_pair][:, pair].T
    return {
        "test accuracy": accuracy,
        "±": np.sqrt(accuracy * (1 - accuracy) / len(sample)),
        "bb/cc accuracy": np.mean((bb_score > cc_score) == is_bb),
        "bb/cc AUC": roc_auc_score(is_bb, bb_score / (bb_score + cc_score + 1e-38)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--validation-only", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of every row")
    parser.add_argument("--output", type=Path, help="keep the taggers here, and reuse those with the same settings")
    arguments = parser.parse_args()
    settings = dict(text.split("=", 1) for text in arguments.set)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output = arguments.output or Path(temporary_directory)
        reading = {"label": "label_*", "cache": output / "cache", "progress": False}
        for name in arguments.rows:
            start = time.process_time()
            tagger = jetsym.train(
                arguments.directory / "train", output=output / name, **ROWS[name] | reading | settings
            )
            seconds = time.process_time() - start
            metrics = {"validation accuracy": tagger.history[tagger.card.training.best_epoch - 1]["accuracy"]}
            if not arguments.validation_only:
                metrics |= measure_test_metrics(tagger, arguments.directory / "test", reading)
            columns = "  ".join(f"{key} {value:.4f}" for key, value in metrics.items())
            print(f"{name:15} {columns}  CPU {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
