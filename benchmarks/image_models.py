"""The accuracy, speed and memory use of the image models.

    python benchmarks/image_models.py ROW... [--train FILE --test FILE] [--device cuda]

The files hold R = 0.4 jets in a tree `jets`, with `label` and `part_{pt,eta,phi,charge,pdgId}`. Without them, the
repository's small sample is split in two. Every AUC is on the test jets, which training and validation do not use.

    cnn       The paper's preset on 20,000 jets, split 8:2.
    models    Each model on a few jets: its AUC after saving and loading, and the error of its ONNX export.
    sparse    `sparse-image` with its defaults, timed from the ROOT file.
    fusion    `fusion` and each of its branches, with their defaults.
    tokens    Jets per second of `sparse-image` and the custom Swin. Scoring starts from the particles.
    reuse     Two-block fine-tuning against a plain timm loop: the same initial weights, batches, rate and precision.
    memory    The size of 200,000 images, and NumPy's peak memory while they are loaded and batched for an epoch.
    loops     Jets per second in training against a plain loop, in float32 and in our precision. Meant for a GPU.
    probe     MoCo, then the linear probe on the test jets.

Training speeds are those of the epochs after the first, with their validation, on random weights. The plain loop
takes precomputed dense images from a DataLoader, upsamples them on the device, and uses torch's Adam.
"""

import argparse
import copy
import json
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import torch
import uproot
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from coffea_jetsym.datasets.tables import Table
from coffea_jetsym.evaluation.curves import compute_mean_auc
from coffea_jetsym.training import (
    Hardware,
    Inputs,
    MoCo,
    Sample,
    Tagger,
    architecture,
    export,
    fit,
    pretrain_with_moco,
    run_linear_probe,
)
from coffea_jetsym.training.batches import ShuffledLoader, iterate_batches
from coffea_jetsym.training.devices import find_device, find_precision
from coffea_jetsym.training.fitting import create_calibrated_network

SMALL_SAMPLE = Path(__file__).parent.parent / "examples" / "data" / "quark_gluon.root"
CPU = torch.device("cpu")
PRETRAINED = ("vit-tiny", "swin-tiny")


@cache
def read_jets(split):
    path = getattr(args, split)
    arrays = uproot.open(path or SMALL_SAMPLE)["jets"].arrays()
    if not path:
        split_index = len(arrays) * 3 // 4
        arrays = arrays[:split_index] if split == "train" else arrays[split_index:]
    parts = ak.zip({name: arrays[f"part_{name}"] for name in ("pt", "eta", "phi", "charge", "pdgId")})
    return parts, ak.to_numpy(arrays.label)


def create_sample(needs, jet_count=None, split="train"):
    parts, label = read_jets(split)
    return Sample.of(
        parts[:jet_count], Inputs.of(needs, parts.fields, radius=0.4), label[:jet_count], ["gluon", "quark"]
    )


def score_test_jets(tagger, jet_count=None):
    return np.column_stack([column.to_numpy() for column in ak.unzip(tagger(read_jets("test")[0][:jet_count]))])


def compute_test_auc(scores, index=slice(None)):
    label = read_jets("test")[1][: len(scores)][index]
    return compute_mean_auc(scores[index], label, np.ones(len(label)))


def fit_tagger(model, jet_count=None, **changes):
    changes |= {"epochs": args.epochs} if args.epochs else {}
    return fit(
        create_sample(model.needs, args.jets or jet_count), model, model.get_default_recipe().but(**changes), hardware
    )


def start_table(*header):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    return lambda *cells: print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_accuracy_table(runs):
    print_row, scores = start_table("Model", "Jets", "Epochs", "Best epoch", "Seconds", "Test AUC"), {}
    for name, run_training in runs.items():
        read_jets.cache_clear()
        start = time.perf_counter()
        tagger = run_training()
        seconds, record = time.perf_counter() - start, tagger.card.training
        scores[name] = score_test_jets(tagger)
        jet_count = sum(record.jets.values()) + sum(record.validation_jets.values())
        print_row(
            name,
            f"{jet_count:,}",
            len(record.history),
            record.best_epoch,
            f"{seconds:.0f}",
            f"{compute_test_auc(scores[name]):.4f}",
        )
    return scores


def benchmark_cnn():
    model = architecture("cnn", preset="paper")
    print_accuracy_table({"cnn": lambda: fit_tagger(model, 20_000, validation=0.2, patience=args.patience)})


def benchmark_sparse():
    print_accuracy_table({"sparse-image": lambda: fit_tagger(architecture("sparse-image"))})


def benchmark_fusion():
    model = architecture("fusion")
    scores = print_accuracy_table(
        {
            model.encoder: lambda: fit_tagger(model.encoder_architecture),
            "dense": lambda: fit(create_sample(model.needs, args.jets), model.dense, None, hardware),
            "fusion": lambda: fit_tagger(model),
        }
    )
    print_row, fusion_scores = (
        start_table("fusion minus", "AUC, with the spread of a paired bootstrap"),
        scores.pop("fusion"),
    )
    draws = np.random.default_rng(0).integers(len(fusion_scores), size=(100, len(fusion_scores)))
    for name, branch_scores in scores.items():
        spread = np.std(
            [compute_test_auc(fusion_scores, draw) - compute_test_auc(branch_scores, draw) for draw in draws]
        )
        print_row(name, f"{compute_test_auc(fusion_scores) - compute_test_auc(branch_scores):+.4f} ± {spread:.4f}")


def benchmark_models():
    print_row = start_table("Model", "Jets", "Seconds", "AUC on 500 test jets", "ONNX difference")
    for name in args.models or ("cnn", *PRETRAINED, "vit-custom", "swin-custom", "timm", "sparse-image", "fusion"):
        settings = {"backbone": "resnet18.a1_in1k", "unfrozen": 2} if name == "timm" else {}
        if args.weights and name in (*PRETRAINED, "timm"):
            settings["folder"] = args.weights / name
        start = time.perf_counter()
        tagger = fit_tagger(architecture(name, **settings), 1000, epochs=3)
        seconds = time.perf_counter() - start
        with tempfile.TemporaryDirectory() as directory:
            tagger.save(directory)
            tagger = Tagger.load(directory, device=args.device)
            difference = export(tagger, Path(directory) / "tagger.onnx")
        print_row(
            name,
            args.jets or 1000,
            f"{seconds:.0f}",
            f"{compute_test_auc(score_test_jets(tagger, 500)):.3f}",
            f"{difference:.1e}",
        )


def time_training(model, jet_count, epochs=3):
    """Train on `jet_count` jets and validate on an eighth as many. Return the tagger, jets per second and samples."""
    sample = create_sample(model.needs, jet_count + jet_count // 8)
    split_index = len(sample) * 8 // 9
    training, validation = sample[:split_index], sample[split_index:]
    recipe = model.get_default_recipe().but(epochs=args.epochs or epochs, balance=False)
    tagger = fit(training, model, recipe, hardware, validation=validation)
    seconds = np.median(np.diff([epoch["seconds"] for epoch in tagger.history]))
    return tagger, len(training) / seconds, training, validation


def create_dense_images(network, sample):
    return torch.cat(
        [network.canvas(batch["pixels"]).contiguous() for batch in iterate_batches(sample.tables, 256, CPU)]
    )


def time_plain_loop(tagger, training, validation, is_mixed_precision):
    """Repeat the training with a plain torch loop. Return jets per second, and each epoch's validation scores."""
    recipe = tagger.card.training.recipe
    reference = create_calibrated_network(tagger.architecture, training, recipe.seed)
    if hasattr(reference, "backbone"):
        scaling = (
            nn.Upsample(reference.size, mode="bilinear") if reference.size != reference.canvas.pixels else nn.Identity()
        )
        network = nn.Sequential(scaling, reference.backbone, reference.head)
    else:
        network = nn.Sequential(reference.convolutions, nn.Flatten(), reference.dense, reference.head)
    network = copy.deepcopy(network).to(device)
    images = TensorDataset(create_dense_images(reference, training), torch.from_numpy(training.label).long())
    validation_images = create_dense_images(reference, validation)
    index_sample = replace(training, tables={"jet": Table(np.arange(len(training)))})
    loader = ShuffledLoader(index_sample, recipe.batch_size, CPU, seed=recipe.seed, max_bytes=np.inf)
    optimiser = torch.optim.Adam(
        [parameter for parameter in network.parameters() if parameter.requires_grad], recipe.learning_rate
    )
    precision = torch.autocast(device.type, torch.bfloat16, enabled=is_mixed_precision)
    seconds, scores = [], []
    for loader.epoch in range(recipe.epochs):
        batches = [batch["jet"].tolist() for batch in loader]
        start = time.perf_counter()
        network.train()
        for batch, label in DataLoader(images, batch_sampler=batches, pin_memory=device.type == "cuda"):
            with precision:
                loss = nn.functional.cross_entropy(network(batch.to(device)), label.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        network.eval()
        with torch.no_grad(), precision:
            logits = torch.cat([network(batch.to(device)) for batch in validation_images.split(len(batches[0]))])
        scores.append(logits.float().softmax(dim=1).cpu().numpy())
        seconds.append(time.perf_counter() - start)
    return len(training) / np.median(seconds[1:]), scores


def create_untrained_architecture(name, **settings):
    paper = {} if name in ("sparse-image", "fusion") else {"preset": "paper"}
    return architecture(name, **paper, **settings, **({"pretrained": False} if name in PRETRAINED else {}))


def select_jet_count(cpu_count, gpu_count):
    return args.jets or (cpu_count if device.type == "cpu" else gpu_count)


def benchmark_reuse():
    print_row = start_table(
        "Model", "Jets", "Ours, jets/s", "Plain, jets/s", "Ratio", "Largest score difference", "Score spread"
    )
    for name in args.models or PRETRAINED:
        model = create_untrained_architecture(name, unfrozen=2, arguments={"drop_path_rate": 0.0})
        tagger, speed, training, validation = time_training(model, select_jet_count(320, 2560), epochs=2)
        plain_speed, scores = time_plain_loop(tagger, training, validation, is_mixed_precision)
        scores = scores[tagger.card.training.best_epoch - 1][:, 1]
        difference = np.abs(tagger.predict(validation)[:, 1] - scores).max()
        speeds = f"{speed:,.1f}", f"{plain_speed:,.1f}", f"{speed / plain_speed:.1f}×"
        print_row(name, len(training), *speeds, f"{difference:.1e}", f"{scores.std():.1e}")


def benchmark_loops():
    print_row = start_table("Model", "Ours, jets/s", "Plain float32", "Ratio", "Plain in our precision", "Ratio")
    for name in args.models or ("cnn", *PRETRAINED, "vit-custom", "swin-custom", "sparse-image", "fusion"):
        is_token_model = name in ("sparse-image", "fusion")
        jet_count = (
            select_jet_count(5120, 20_480)
            if is_token_model
            else select_jet_count(320, 2560 if "swin" in name else 5120)
        )
        tagger, speed, training, validation = time_training(create_untrained_architecture(name), jet_count)
        cells = ["–"] * 4
        if not is_token_model:
            plain_speed = [
                time_plain_loop(tagger, training, validation, use_autocast)[0]
                for use_autocast in dict.fromkeys([False, is_mixed_precision])
            ]
            cells = [
                cell
                for value in (plain_speed[0], plain_speed[-1])
                for cell in (f"{value:,.0f}", f"{speed / value:.1f}×")
            ]
        print_row(name, f"{speed:,.0f}", *cells)


def benchmark_tokens():
    print_row, speeds = start_table("Model", "Training, jets/s", "Scoring, jets/s"), []
    for name, jet_count in (("sparse-image", 10_240), ("swin-custom", select_jet_count(320, 2560))):
        tagger, training_speed, *_ = time_training(create_untrained_architecture(name), jet_count, epochs=2)
        parts = read_jets("train")[0][:jet_count]
        tagger(parts[:32])
        start = time.perf_counter()
        tagger(parts)
        speeds.append(np.array([training_speed, len(parts) / (time.perf_counter() - start)]))
        print_row(name, *(f"{value:,.0f}" for value in speeds[-1]))
    print_row("Ratio", *(f"{value:,.0f}×" for value in speeds[0] / speeds[1]))


def benchmark_memory():
    sample = create_sample(architecture("cnn").needs)
    sample = sample[np.arange(200_000) % len(sample)]
    tracemalloc.start()
    jet_count = sum(
        len(batch["pixels"]) for batch in ShuffledLoader(sample, 128, device, seed=0, max_bytes=1e9 * hardware.memory)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print_row = start_table("Images", "Sparse, GB", "Peak, GB", "Dense, GB")
    print_row(f"{jet_count:,}", *(f"{value / 1e9:.2f}" for value in (sample.nbytes, peak, jet_count * 3 * 72 * 72 * 4)))


def benchmark_probe():
    print_row = start_table(
        "Model", "Jets", "Epochs", "Seconds", "Views matched", "Probe AUC, MoCo", "Probe AUC, random"
    )
    for name in args.models or ("swin-custom",):
        model = architecture(name, **args.settings)
        sample = create_sample(MoCo.needs(model), args.jets or 20_000)
        encoder = pretrain_with_moco(sample, model, None, MoCo.recipe.but(epochs=args.epochs or 5), hardware)
        last_epoch, aucs = (
            encoder.history[-1],
            run_linear_probe(encoder, create_sample(model.needs, split="test"), hardware),
        )
        cells = (
            f"{last_epoch['seconds']:.0f}",
            f"{last_epoch['matched']:.0%}",
            *(f"{value:.4f}" for value in aucs.values()),
        )
        print_row(name, f"{len(sample):,}", last_epoch["epoch"], *cells)


BENCHMARKS = {
    "cnn": benchmark_cnn,
    "models": benchmark_models,
    "sparse": benchmark_sparse,
    "fusion": benchmark_fusion,
    "tokens": benchmark_tokens,
    "reuse": benchmark_reuse,
    "memory": benchmark_memory,
    "loops": benchmark_loops,
    "probe": benchmark_probe,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", choices=BENCHMARKS, metavar="ROW")
    parser.add_argument("--train", type=Path)
    parser.add_argument("--test", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", "32", "bf16"])
    parser.add_argument("--models", type=lambda text: text.split(","), help="for models, reuse, loops and probe")
    parser.add_argument("--settings", type=json.loads, default={}, help="for probe: the model's settings, as JSON")
    parser.add_argument("--jets", type=int, help="overrides the row's number of jets")
    parser.add_argument("--epochs", type=int, help="overrides the row's number of epochs")
    parser.add_argument("--patience", type=int, default=0, help="for cnn: epochs without improvement before stopping")
    parser.add_argument("--weights", type=Path, help="for models: a directory with MODEL/model.safetensors")
    args = parser.parse_args()
    if bool(args.train) != bool(args.test):
        parser.error("give both --train and --test, or neither")
    hardware, device = Hardware(device=args.device, precision=args.precision), find_device(args.device)
    is_mixed_precision = find_precision(hardware, device) != "32-true"
    device_name = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    )
    print(f"{device_name}; torch {torch.__version__}; {find_precision(hardware, device)}")
    for name in args.rows:
        BENCHMARKS[name]()
