"""Train a Particle Flow Network for a few epochs, save it, and evaluate it on a test sample."""

from pathlib import Path

import coffea_jetsym as jetsym

data_directory = Path(__file__).parent / "data"
tagger = jetsym.train(
    data_directory / "quark_gluon.root",
    arch="pfn",
    radius=0.4,
    label="label",
    rename={0: "gluon", 1: "quark"},
    epochs=2,
)
tagger.save("quark_gluon_pfn")
metrics = jetsym.evaluate(tagger, data_directory / "quark_gluon_test.root", output="quark_gluon_pfn_report")
print(f"AUC {metrics['auc']:.3f}")
