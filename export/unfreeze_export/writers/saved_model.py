"""A SavedModel with one signature and no variables, which TensorFlow 1 and 2 load and TFLite converts."""

from pathlib import Path

from unfreeze.formats.graph_writer import encode_graph, encode_shape
from unfreeze.graph.bundle import TensorInfo
from unfreeze.graph.dtypes import DType
from unfreeze.graph.protos import saved_model_pb2
from unfreeze_export import marks
from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings
from unfreeze_export.writers.graph_def import write_message


def write(artifact: Artifact, folder: Path, settings: Settings) -> list[str]:
    model = saved_model_pb2.SavedModel(saved_model_schema_version=1)
    meta = model.meta_graphs.add()
    meta.meta_info_def.tags.append("serve")
    meta.graph_def.CopyFrom(encode_graph(artifact.graph))
    signature = meta.signature_def["serving_default"]
    signature.method_name = "tensorflow/serving/predict"
    for side, infos in (
        (signature.inputs, artifact.signature.inputs),
        (signature.outputs, artifact.signature.outputs),
    ):
        for key, info in infos.items():
            _describe(side[key], info)
    write_message(model, folder / marks.SAVED_MODEL)
    return []


def _describe(message: saved_model_pb2.TensorInfo, info: TensorInfo) -> None:
    message.name = f"{info.name}:0"
    if info.dtype:
        message.dtype = DType.of(info.dtype).number  # type: ignore[assignment]
    message.tensor_shape.CopyFrom(encode_shape(info.shape))
