import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from toy_jets import CPU, create_quick_recipe, create_small_architecture, get_toy_tagger, make_toy_jets, make_toy_sample

from coffea_jetsym import Features, JetsymError, Tagger
from coffea_jetsym.evaluation.thresholds import fit_thresholds
from coffea_jetsym.training import fit

FORMAT_1_TAGGERS = Path(__file__).parent.parent / "format_1" / "taggers"


@pytest.mark.parametrize("name", ["dense", "pfn"])
def test_scores_keep_outer_axes_and_are_nan_for_unusable_jets(name):
    tagger, (parts, _) = get_toy_tagger(name), make_toy_jets(4)
    flat, jets = tagger(parts).wide.tolist(), parts.tolist()
    non_finite_jet = [{**jets[3][0], "eta": np.nan}, *jets[3][1:]]
    nested = tagger(ak.Array([[jets[0], None, []], [], [non_finite_jet, jets[1]]])).wide.tolist()
    nan = pytest.approx(np.nan, nan_ok=True)
    assert nested == [[pytest.approx(flat[0], abs=1e-5), None, nan], [], [nan, pytest.approx(flat[1], abs=1e-5)]]
    assert tagger(parts[2]).wide == pytest.approx(flat[2], abs=1e-5)
    assert str(tagger(parts[:0]).type) == "0 * {narrow: float32, wide: float32}"
    assert tagger(ak.to_backend(parts, "typetracer")).fields == ["narrow", "wide"]


def test_scoring_applies_the_particle_selection_of_training():
    model = create_small_architecture("pfn")
    sample = make_toy_sample(model, features=Features("jrm", min_pt=5, charged_only=True))
    tagger, (parts, _) = fit(sample, model, create_quick_recipe(model, epochs=1), CPU), make_toy_jets()
    scores = ak.to_numpy(tagger(parts).wide)
    np.testing.assert_allclose(scores[sample.event], tagger.predict(sample)[:, 1], atol=1e-6)
    np.testing.assert_allclose(scores, tagger(parts[(parts.pt >= 5) & (parts.charge != 0)]).wide, atol=1e-6)
    with pytest.raises(JetsymError, match="particle selection"):
        tagger.predict(make_toy_sample(model, jet_count=10))


def test_different_radius_or_missing_field_raises():
    parts, _ = make_toy_jets(5)
    with pytest.raises(JetsymError, match=r"radius 0\.8, and these have 0\.4"):
        get_toy_tagger()(ak.zip({name: parts[name] for name in parts.fields}, parameters={"radius": 0.4}))
    with pytest.raises(JetsymError, match="pdgId"):
        get_toy_tagger("pfn")(parts[["pt", "eta", "phi", "charge"]])


def test_pickle_is_self_contained_and_unpickling_is_cached(tmp_path):
    get_toy_tagger().save(tmp_path / "model")
    pickled = pickle.dumps(Tagger.load(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert pickle.loads(pickled) is pickle.loads(pickled)
    assert pickle.loads(pickled).fingerprint == get_toy_tagger().fingerprint != get_toy_tagger("pfn").fingerprint


def test_save_replaces_only_tagger_files(tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    get_toy_tagger("pfn").save(tmp_path)
    get_toy_tagger().save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]
    assert Tagger.load(tmp_path).card == get_toy_tagger().card


def test_passes_has_requested_background_efficiency_on_nested_axes():
    tagger, (parts, label) = get_toy_tagger(), make_toy_jets(2000, seed=3)
    jets = ak.unflatten(Features("sum_pt, sum_mass")(parts), 2)
    scores, cut = tagger(ak.unflatten(parts, 2)), {"mass": jets.sum_mass, "pt": jets.sum_pt}
    sample = make_toy_sample(jet_count=4000, seed=4)
    tagger = tagger.but(thresholds=fit_thresholds(tagger.predict(sample), sample, "narrow", (0.3,)))
    passes = tagger.passes(scores, efficiency=0.3, **cut)
    assert str(passes.type) == "1000 * 2 * bool"
    assert ak.mean(ak.flatten(passes)[label == 0]) == pytest.approx(0.3, abs=0.05)
    assert tagger.passes(ak.mask(scores, np.arange(1000) > 0), efficiency=0.3, **cut)[:2].tolist() == [
        None,
        passes[1].tolist(),
    ]
    with pytest.raises(JetsymError, match=r"efficiency 0\.2\. Available: 0\.3"):
        tagger.passes(scores, efficiency=0.2, **cut)


def test_passes_raises_for_mismatched_arrays():
    tagger, (parts, _) = get_toy_tagger(), make_toy_jets(10)
    sample = make_toy_sample(jet_count=4000, seed=4)
    tagger = tagger.but(thresholds=fit_thresholds(tagger.predict(sample), sample, "narrow", (0.3,)))
    with pytest.raises(JetsymError, match="same jets"):
        tagger.passes(tagger(parts), mass=np.ones(7), pt=np.ones(10), efficiency=0.3)


def edit_metadata(**changes):
    def edit(metadata_path, weights_path):
        metadata_path.write_text(json.dumps(json.loads(metadata_path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda metadata_path, weights_path: metadata_path.unlink(), "no tagger in"),
        (lambda metadata_path, weights_path: metadata_path.write_text(metadata_path.read_text()[:99]), "damaged"),
        (lambda metadata_path, weights_path: metadata_path.write_text("[]"), "damaged"),
        (lambda metadata_path, weights_path: weights_path.unlink(), "damaged.*safetensors"),
        (
            lambda metadata_path, weights_path: weights_path.write_bytes(weights_path.read_bytes()[:-4] + b"flip"),
            "checksum",
        ),
        (edit_metadata(format=3, future=1), "format 3.*Upgrade"),
        (edit_metadata(classes=["a", "b", "c"]), "do not fit"),
        (edit_metadata(settings={"widths": [20_000] * 3}), "do not fit"),
        (edit_metadata(settings={"widths": [10**9]}), "widths"),
        (edit_metadata(version="x" * 2**24), "bytes, and the limit"),
        (lambda metadata_path, weights_path: metadata_path.write_text("[" * 10**6), "damaged"),
        (lambda metadata_path, weights_path: weights_path.write_bytes(weights_path.read_bytes()[:-4]), "damaged"),
        (edit_metadata(inputs=None), "damaged.*inputs"),
        (edit_metadata(architecture="other"), "no architecture 'other'"),
    ],
)
def test_damaged_or_newer_tagger_raises(damage, message, tmp_path):
    get_toy_tagger().save(tmp_path)
    damage(tmp_path / "tagger.json", next(tmp_path.glob("*.safetensors")))
    with pytest.raises(JetsymError, match=message) as caught:
        Tagger.load(tmp_path)
    assert str(tmp_path) in str(caught.value)


def test_scoring_imports_neither_coffea_nor_dask_nor_lightning():
    directory = str(FORMAT_1_TAGGERS / "dense")
    code = f"import sys, coffea_jetsym; coffea_jetsym.Tagger.load({directory!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"coffea", "dask", "lightning", "timm"} & set(modules)
