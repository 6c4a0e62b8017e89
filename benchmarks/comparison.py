"""Compare W taggers on JetClass: the dense network on mass, τ and N2, with and without JRMs, and with DisCo.

    python benchmarks/comparison.py JETCLASS [-o DIRECTORY] [--scan]

JETCLASS holds train/ and test/, each with WToQQ_*.root and ZJetsToNuNu_*.root. The script trains four taggers on
train/ and writes one `jetsym compare` report on test/. With --scan, it reads only train/, and cross-validates the DisCo
strength there.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import coffea_jetsym as jetsym
from coffea_jetsym.evaluation.discriminants import compare_discriminants
from coffea_jetsym.training import architecture, fit
from coffea_jetsym.workflows import Source

FEATURES = "invariant_mass_sd,invariant_mass,tau21_cms,tau32_cms,tau1_b1,tau2_b1,tau3_b1,n2_b1,n2_b1_sd"
MASS = "jet_sdmass"
MODEL = {"widths": (64, 64), "dropout": 0.1}  # the default network is too large for 2,000 jets
RECIPE = {"epochs": 30, "patience": 0, "validation": 0.2, "best_by": "loss"}
DISCO_STRENGTHS = 10, 30  # docs/comparison.md says how they were chosen
TAGGERS = {
    "baseline": {"features": FEATURES},
    "with JRMs": {"features": f"{FEATURES},jrm"},
    **{f"DisCo {strength}": {"features": FEATURES, "disco": strength} for strength in DISCO_STRENGTHS},
}
SCANNED_STRENGTHS = 0, 3, 7, 10, 30
FOLD_COUNT = 3


def get_class_files(directory):
    return {"QCD": str(directory / "ZJetsToNuNu_*.root"), "W": str(directory / "WToQQ_*.root")}


def scan_strengths(directory):
    """Print the out-of-fold rejection and divergence on the files in `directory` for each DisCo strength."""
    model = architecture("dense", **MODEL)
    source = Source.of(None, {"classes": get_class_files(directory), "mass": MASS, "progress": False})
    sample = source.sample(model.needs, jetsym.Features(FEATURES))
    fold, is_signal = sample.assign_folds(FOLD_COUNT), sample.label == 1
    for strength in SCANNED_STRENGTHS:
        score = np.empty(len(sample))
        for mask in (fold == index for index in range(FOLD_COUNT)):
            tagger = fit(sample[~mask], model, model.recipe.but(**RECIPE, disco=strength))
            values = tagger.predict(sample[mask])[:, 1]
            # As quantiles of the fold's signal, the scores of different networks can be pooled.
            score[mask] = np.searchsorted(np.sort(values[is_signal[mask]]), values) / is_signal[mask].sum()
        result = compare_discriminants({"tagger": score}, is_signal, sample)["taggers"]["tagger"]
        divergence, floor = (result["mass_dependence"][name] for name in ("divergence", "floor"))
        print(f"λ = {strength}: rejection {result['rejection_50']:.1f}, divergence {divergence:.3f}, floor {floor:.3f}")


def compare_on_test_files(directory, output):
    """Train `TAGGERS`, run `jetsym compare`, and print its table and the mass sculpting."""
    command = [Path(sys.executable).with_name("jetsym"), "compare", "-o", output / "comparison", "--quiet"]
    command += [f"--class={name}={files}" for name, files in get_class_files(directory / "test").items()]
    for name, options in TAGGERS.items():
        classes = get_class_files(directory / "train")
        jetsym.train(classes=classes, mass=MASS, output=output / name, progress=False, **MODEL, **RECIPE, **options)
        command.append(f"--tagger={name}={output / name}")
    subprocess.run([*command, "--discriminant=stored τ21=-jet_tau2/jet_tau1"], check=True)
    results = json.loads((output / "comparison" / "metrics.json").read_bytes())["signals"]["W"]["taggers"]
    sculpting = {name: result["mass_dependence"] for name, result in results.items()}
    for name, values in sculpting.items():
        print(f"{name}: divergence {values['divergence']:.4f} bits, statistical floor {values['floor']:.4f}")
    for strength in DISCO_STRENGTHS:
        factor = sculpting["baseline"]["divergence"] / sculpting[f"DisCo {strength}"]["divergence"]
        print(f"DisCo with λ = {strength} reduces the divergence by a factor of {factor:.1f} (target: 5)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jetclass", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="Keep the taggers and the report here.")
    parser.add_argument("--scan", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["JETSYM_CACHE"] = str(Path(temporary_directory, "cache"))
        if arguments.scan:
            scan_strengths(arguments.jetclass / "train")
        else:
            compare_on_test_files(arguments.jetclass, arguments.output or Path(temporary_directory))


if __name__ == "__main__":
    main()
