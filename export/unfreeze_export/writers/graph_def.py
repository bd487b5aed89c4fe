"""A frozen GraphDef, for TensorFlow."""

from pathlib import Path

from google.protobuf.message import Message

from unfreeze.formats.graph_writer import encode_graph, to_binary
from unfreeze_export.marks import mark_message
from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings


def write(artifact: Artifact, path: Path, settings: Settings) -> list[str]:
    write_message(encode_graph(artifact.graph), path)
    return []


def write_message(message: Message, path: Path) -> None:
    path.write_bytes(to_binary(message))
    mark_message(path)
