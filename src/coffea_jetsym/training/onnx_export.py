"""Export of a tagger to ONNX, verified with onnxruntime."""

import copy
import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from .._utils.files import write_atomically
from .._utils.logging import silence_loggers
from .._utils.staleness import can_reuse
from ..datasets.inputs import Inputs
from ..errors import JetsymError
from ..observables import Features, centre_particles
from .batches import Batch, iterate_batches
from .models import Network
from .tagger import Tagger
from .torch_state import full_float32, isolate_torch

FORMAT = 1
TOLERANCE = 1e-4
_OPSET = 18
_IR_VERSION = 8  # the lowest that has this opset; onnxruntime 1.14 to 1.17 (CMSSW 13 and 14) reject 10
_AXES = {"features": ("jets",), "particles": ("jets", "particles"), "pixels": ("jets", "pixels")}
_AXES |= {"jet_inputs": ("jets",), "particle_inputs": ("jets", "particles")}


@isolate_torch()
def export(tagger: Tagger, path: str | PathLike[str], *, overwrite: bool = False) -> float:
    """Write a tagger as an ONNX model, after verifying that onnxruntime reproduces its scores.

    Args:
        tagger: The tagger to export.
        path: NAME.onnx. The description NAME.onnx.json, and NAME.reference.npz with example inputs and their outputs,
            are written beside it.
        overwrite: Replace existing files that are not an export of this tagger.

    Returns:
        The largest absolute difference between onnxruntime's scores and the tagger's.

    Raises:
        JetsymError: If `path` does not end in .onnx, an output exists, the network cannot be converted, or the scores
            differ by more than 1e-4. Nothing is written in these cases.

    Examples:
        >>> from coffea_jetsym.training import export
        >>> export(tagger, "tagger.onnx") < 1e-4
        True
    """
    path = Path(path)
    if path.suffix != ".onnx":
        raise JetsymError(f"The name of an exported model ends in .onnx, and {path} does not.")
    sidecar_paths = path.with_suffix(".onnx.json"), path.with_suffix(".reference.npz")
    description = json.dumps(_describe_tagger(tagger), indent=1, ensure_ascii=False)
    stored_description = sidecar_paths[0].read_bytes() if sidecar_paths[0].is_file() else None
    for output_path in (path, *sidecar_paths):  # a current export is written again, since it may be incomplete
        can_reuse(output_path, stored_key=stored_description, key=description.encode(), overwrite=overwrite)

    inputs = tagger.inputs
    parts, jet_columns = _create_example_jets(inputs)
    jets, jet_table = centre_particles(parts, **inputs.selection_options), inputs.compute_jet_table(parts, jet_columns)
    tables, is_usable = inputs.compute_tables(jets, jet_table)
    parts, tables = parts[is_usable], {name: table[is_usable] for name, table in tables.items()}
    network, cpu = copy.deepcopy(tagger.single_network).cpu(), torch.device("cpu")
    expected = network.predict_probabilities(tables)
    full_batch = next(iterate_batches(tables, len(expected), cpu))
    # Trace and verify with different sizes, to detect an axis that the exporter made static.
    example = next(iterate_batches({name: table[:3] for name, table in tables.items()}, 3, cpu))
    try:
        model = _convert_to_onnx(_ScoringModule(network, tagger.inputs.features), example, description)
        runtime = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # the exporter, protobuf and onnxruntime have no common error type
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise JetsymError(f"This {tagger.card.architecture} tagger cannot be exported to ONNX: {cause}") from error
    onnx_scores = [
        np.concatenate(
            [runtime.run(None, _convert_to_numpy(batch))[0] for batch in iterate_batches(tables, batch_size, cpu)]
        )
        for batch_size in (len(expected), 1)
    ]
    difference = float(np.abs(np.array(onnx_scores) - expected).max())
    if not difference <= TOLERANCE:
        raise JetsymError(f"onnxruntime's scores differ from the tagger's by {difference:.2g}, so nothing was written.")

    particle_arrays: dict[str, Any] = {f"part_{name}": _pad_with_zeros(parts[name]) for name in parts.fields}
    particle_arrays |= {f"jets_{name}": values[is_usable] for name, values in jet_columns.items()}
    with (
        write_atomically(path) as model_file,
        write_atomically(sidecar_paths[0]) as description_file,
        write_atomically(sidecar_paths[1]) as reference_file,
    ):
        model_file.write_bytes(model)
        description_file.write_bytes(description.encode())
        with reference_file.open("wb") as stream:
            np.savez_compressed(stream, **particle_arrays, **_convert_to_numpy(full_batch), probabilities=expected)
    return difference


class _ScoringModule(nn.Module):
    def __init__(self, network: Network, features: Features | None) -> None:
        super().__init__()
        self.network = network
        self.fill_values = None
        if features and (fill_values := features.fill_values):
            self.fill_values = torch.tensor([fill_values.get(name, torch.nan) for name in features.fields])

    def forward(self, batch: Batch) -> Tensor:
        if self.fill_values is not None:
            batch = {**batch, "features": torch.where(batch["features"].isnan(), self.fill_values, batch["features"])}
        probabilities = self.network(batch).softmax(dim=1)
        for name, values in batch.items():  # as in Python, an unusable jet gets NaN
            if name in ("jet_inputs", "particle_inputs"):  # any value of these is valid
                continue
            total = values.flatten(1).abs().sum(dim=1, keepdim=True)
            is_usable = (total < torch.inf) & (total > 0) if name == "particles" else total < torch.inf
            probabilities = torch.where(is_usable, probabilities, torch.nan)
        return probabilities


def _convert_to_onnx(module: _ScoringModule, batch: Batch, description: str) -> bytes:
    shapes = {name: dict(enumerate(_AXES[name])) for name in batch}
    with silence_loggers("torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings(action="ignore"), full_float32:
        program = torch.onnx.export(
            module.eval(),
            kwargs={"batch": batch},
            dynamic_shapes={"batch": shapes},
            input_names=list(batch),
            output_names=["probabilities"],
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # Metadata below the model level needs IR version 10. It also holds stack traces with local paths.
    for graph in program.model.graphs():
        values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
        for item in (graph, *graph, *values):
            item.metadata_props.clear()
    program.model.ir_version = _IR_VERSION
    program.model.metadata_props["coffea_jetsym"] = description
    return program.model_proto.SerializeToString()


def _describe_tagger(tagger: Tagger) -> dict[str, Any]:
    metadata = tagger.card.model_dump(mode="json", include={"architecture", "classes", "background", "thresholds"})
    tensors = {
        name: {"shape": [*_AXES[name], len(columns)], "columns": columns}
        for name, columns in tagger.inputs.columns.items()
    }
    metadata |= {"mass": tagger.mass} if tagger.mass else {}
    specs = tagger.inputs.model_dump(mode="json", exclude={"statistics"})
    return {"format": FORMAT, "tagger": tagger.fingerprint, "tensors": tensors, "inputs": specs, **metadata}


def _create_example_jets(inputs: Inputs) -> tuple[ak.Array, dict[str, np.ndarray]]:
    """Return the particles and the per-jet branches of synthetic jets of several multiplicities, with three prongs."""
    generator, radius = np.random.default_rng(0), inputs.radius
    counts = np.array([30, 12, 47, 1, 2, 5, 20, 25, 35, 40, 60, 90])
    jet_index, particle_count = np.repeat(np.arange(len(counts)), counts), counts.sum()
    prongs = generator.normal(0, radius / 6, (len(counts), 3, 2))
    eta, phi = (
        prongs[jet_index, generator.integers(3, size=particle_count)]
        + generator.normal(0, radius / 8, (particle_count, 2))
    ).T
    species = np.array([[211, 1], [-211, -1], [22, 0], [22, 0], [130, 0], [11, -1], [-13, 1]])
    pdg_id, charge = species[
        generator.choice(len(species), particle_count, p=[0.25, 0.25, 0.2, 0.2, 0.08, 0.01, 0.01])
    ].T
    pdg_id[:6], charge[:6] = (321, -2212, 2112, 0, 1, 2), (1, -1, 0, 0, 0, 0)  # other conventions' ids
    pt = generator.lognormal(0, 1.2, particle_count) * 250 / counts[jet_index]
    fields = {"pt": pt, "eta": eta, "phi": phi, "mass": 0.14 * abs(charge), "charge": charge, "pdgId": pdg_id}
    fields = {name: values.astype(np.float32) for name, values in fields.items()}

    def draw_branch(size: int) -> np.ndarray:  # integers, which are valid in any expression, over several decades
        return (generator.standard_cauchy(size) * 3).astype(np.int32)

    fields |= {name: draw_branch(particle_count) for name in inputs.particle_fields if name not in fields}
    return ak.unflatten(ak.zip(fields), counts), {name: draw_branch(len(counts)) for name in inputs.jet_fields}


def _pad_with_zeros(values: ak.Array) -> np.ndarray:
    return ak.to_numpy(ak.fill_none(ak.pad_none(values, int(ak.max(ak.num(values))), clip=True), np.float32(0)))


def _convert_to_numpy(batch: Batch) -> dict[str, Any]:
    return {name: values.numpy() for name, values in batch.items()}
