"""The files of 2018, for TensorFlow.js 0.15."""

from pathlib import Path

from unfreeze.formats.graph_writer import encode_graph
from unfreeze.graph.tensor import Tensor
from unfreeze_export import marks
from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings
from unfreeze_export.writers.graph_def import write_message
from unfreeze_export.writers.shards import write_json, write_shards


def write(artifact: Artifact, folder: Path, settings: Settings) -> list[str]:
    weights: dict[str, Tensor] = {}
    write_message(encode_graph(artifact.graph, weights=weights), folder / marks.FROZEN_GRAPH)
    manifest, notes = write_shards(weights, folder, "", settings)
    write_json(manifest, folder / marks.FROZEN_MANIFEST)
    return notes
