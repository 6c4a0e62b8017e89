import json

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from toy_jets import SMALL_SETTINGS, get_toy_tagger, make_toy_jets

from coffea_jetsym import JetsymError
from coffea_jetsym.training import export, onnx_export
from coffea_jetsym.training.batches import iterate_batches


@pytest.mark.parametrize("name", SMALL_SETTINGS)
def test_onnx_scores_equal_tagger_scores(name, tmp_path):
    tagger = get_toy_tagger(name)
    assert export(tagger, tmp_path / "tagger.onnx") < 1e-4
    runtime = onnxruntime.InferenceSession(tmp_path / "tagger.onnx")
    model = onnx.load(tmp_path / "tagger.onnx")
    onnx.checker.check_model(model, full_check=True)
    graph = model.graph
    assert model.ir_version == 8 == onnx.helper.find_min_ir_version_for(model.opset_import)
    items = graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer
    assert not any(item.metadata_props for item in items)  # these fields were added in IR version 10
    description = json.loads((tmp_path / "tagger.onnx.json").read_text())
    assert description["classes"] == ["narrow", "wide"]
    assert description["inputs"]["radius"] == 0.8
    assert [graph_input.name for graph_input in runtime.get_inputs()] == list(description["tensors"])

    parts, _ = make_toy_jets(37, seed=5)
    batch = next(
        iterate_batches(tagger.inputs.compute_tables(tagger.inputs.centre_particles(parts))[0], 37, torch.device("cpu"))
    )
    arrays = {tensor_name: values.numpy() for tensor_name, values in batch.items()}
    np.testing.assert_allclose(runtime.run(None, arrays)[0][:, 1], tagger(parts).wide, atol=1e-4)

    padded = {
        tensor_name: np.pad(array, [(0, 0), (0, 300), (0, 0)]) if array.ndim == 3 else array
        for tensor_name, array in arrays.items()
    }
    next(iter(padded.values()))[0].flat[0] = np.nan
    scores = runtime.run(None, padded)[0]
    assert np.isnan(scores[0]).all()
    np.testing.assert_allclose(scores[1:, 1], tagger(parts).wide[1:], atol=1e-4)

    reference = np.load(tmp_path / "tagger.reference.npz")
    reference_scores = runtime.run(
        None, {tensor_name: reference[tensor_name] for tensor_name in description["tensors"]}
    )[0]
    np.testing.assert_allclose(reference_scores, reference["probabilities"], atol=1e-4)
    reference_particles = ak.zip(
        {key.removeprefix("part_"): reference[key] for key in reference if key.startswith("part_")}
    )
    np.testing.assert_allclose(tagger(reference_particles).wide, reference["probabilities"][:, 1], atol=1e-4)


def test_score_mismatch_raises_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(
        onnx_export._ScoringModule, "forward", lambda self, batch: (2 * self.network(batch)).softmax(dim=1)
    )
    with pytest.raises(JetsymError, match="differ"):
        export(get_toy_tagger(), tmp_path / "tagger.onnx")
    assert not list(tmp_path.iterdir())


def test_existing_file_or_wrong_suffix_raises(tmp_path):
    (tmp_path / "other.onnx").write_text("user data")
    with pytest.raises(JetsymError, match=r"other\.onnx exists"):
        export(get_toy_tagger(), tmp_path / "other.onnx")
    with pytest.raises(JetsymError, match=r"ends in \.onnx"):
        export(get_toy_tagger(), tmp_path / "tagger.pt")
