"""model.json and its shards, for today's TensorFlow.js."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unfreeze.formats.graph_writer import encode_graph, encode_shape, graph_to_json, message_to_json
from unfreeze.graph.bundle import TensorInfo
from unfreeze.graph.dtypes import DType
from unfreeze.graph.tensor import Tensor
from unfreeze_export import marks
from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings
from unfreeze_export.writers.shards import write_json, write_shards


def write(artifact: Artifact, folder: Path, settings: Settings) -> list[str]:
    weights: dict[str, Tensor] = {}
    model: dict[str, Any] = {
        "format": "graph-model",
        "generatedBy": None,
        "convertedBy": "unfreeze",
        marks.JSON_MARK: marks.FORMAT_VERSION,
        "signature": {
            "inputs": _side(artifact.signature.inputs),
            "outputs": _side(artifact.signature.outputs),
        },
        "modelTopology": graph_to_json(encode_graph(artifact.graph, weights=weights)),
    }
    if artifact.initializer is not None:
        initializer = encode_graph(artifact.initializer, weights=weights, reserved=artifact.graph.nodes)
        model["modelInitializer"] = graph_to_json(initializer)
    metadata = dict(artifact.metadata)
    if settings.structured_outputs:
        metadata["structuredOutputKeys"] = list(artifact.signature.outputs)
    if metadata:
        model["userDefinedMetadata"] = metadata
    model["weightsManifest"], notes = write_shards(weights, folder, ".bin", settings)
    write_json(model, folder / marks.MODEL_JSON)
    return notes


def _side(infos: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {key: _tensor_info(info) for key, info in infos.items()}


def _tensor_info(info: TensorInfo) -> dict[str, Any]:
    dtype = {"dtype": DType.of(info.dtype).enum_name} if info.dtype else {}
    return {"name": f"{info.name}:0", **dtype, "tensorShape": message_to_json(encode_shape(info.shape))}
