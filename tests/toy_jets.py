"""Synthetic jets that a network learns to classify in a second, and small settings for every architecture."""

from functools import cache

import awkward as ak
import numpy as np

from coffea_jetsym import Features
from coffea_jetsym.training import Hardware, Inputs, Sample, architecture, fit

RADIUS = 0.8
FEATURES = Features("jrm2_k1_b1, jrm3_k1_b1, jrm2_k0p5_b2, n_particles, mean_radius, pt_dispersion")
CPU = Hardware(device="cpu", precision="32")
SMALL_SETTINGS = {
    "dense": {"widths": (32, 16)},
    "pfn": {"particle_widths": (16, 16), "jet_widths": (16,)},
    "transformer": {"width": 16, "depth": 1, "heads": 2},
    "cnn": {"pixels": 16, "filters": 8, "kernels": (3, 3), "width": 16, "dropout": 0.0},
    "sparse-image": {"encoder_settings": {"particle_widths": (16, 16), "jet_widths": (16,)}},
    "fusion": {
        "encoder_settings": {"particle_widths": (16,), "jet_widths": (16,)},
        "dense_settings": {"widths": (16,)},
    },
    "swin-custom": {"pixels": 12, "image_width": 0.6, "width": 16, "depths": (2,)},
    "vit-tiny": {
        "pixels": 12,
        "size": 24,
        "pretrained": False,
        "unfrozen": 1,
        "arguments": {"patch_size": 8, "embed_dim": 24, "depth": 2},
    },
}


def make_toy_jets(jet_count=600, seed=0, class_count=2):
    """Return particles and labels. Each class is wider and has more particles than the previous one, with overlap."""
    generator = np.random.default_rng(seed)
    label = np.arange(jet_count) % class_count
    counts = 3 + generator.poisson(8 + 4 * label)
    width = np.repeat(generator.lognormal(np.log(0.08) + 0.5 * label, 0.3), counts)
    pdg_id = generator.choice([211, -211, 22, 130], counts.sum())
    fields = {
        "pt": generator.exponential(30, counts.sum()) + 0.5,
        "eta": generator.normal(0.3, width),
        "phi": generator.normal(1.0, width),
        "charge": np.sign(pdg_id) * (abs(pdg_id) == 211),
        "pdgId": pdg_id,
    }
    return ak.unflatten(ak.zip(fields), counts), label


def make_toy_sample(model=None, jet_count=600, seed=0, class_count=2, features=FEATURES, **jet_columns):
    parts, label = make_toy_jets(jet_count, seed, class_count)
    inputs = Inputs.of(
        (model or create_small_architecture("dense")).needs, parts.fields, radius=RADIUS, features=features
    )
    return Sample.of(parts, inputs, label, ["narrow", "wide", "wider"][:class_count], **jet_columns)


def create_small_architecture(name, **settings):
    return architecture(name, **SMALL_SETTINGS[name] | settings)


def create_quick_recipe(model, **changes):
    return model.get_default_recipe().but(**{"epochs": 3, "learning_rate": 1e-2, "validation": 0.25, **changes})


@cache
def get_toy_tagger(name="dense", class_count=2):
    """Return a tagger that is trained once per process. Callers must not modify it."""
    model = create_small_architecture(name)
    return fit(make_toy_sample(model, class_count=class_count), model, create_quick_recipe(model), CPU)


def write_toy_file(path, jet_count=600, seed=0, class_count=2, **columns):
    """Write a ROOT file with one jet per entry. `columns` adds branches, and may replace `label`."""
    from ntuple_files import write_tree

    parts, label = make_toy_jets(jet_count, seed, class_count)
    return write_tree(path, {"label": label, "part": parts, **columns}, "jets")
