"""An ONNX model, by the lowerings that the runtime uses."""

from pathlib import Path

from unfreeze.onnx.writer import write_onnx
from unfreeze_export.marks import mark_message
from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings


def write(artifact: Artifact, path: Path, settings: Settings) -> list[str]:
    signature = artifact.signature
    write_onnx(artifact.graph, path, input_names=list(signature.inputs), output_names=list(signature.outputs))
    mark_message(path)
    return []
