"""One writer for each target. It fills the path that it is given, and returns notes for the report."""

import importlib
from pathlib import Path

from unfreeze_export.naming import Artifact
from unfreeze_export.settings import Settings

FOLDER_TARGETS = ("graph-model", "frozen-model", "saved-model")
"""The others are one file."""


def write(artifact: Artifact, path: Path, settings: Settings) -> list[str]:
    assert artifact.initializer is None or settings.to == "graph-model", "only it keeps lookup tables"
    writer = importlib.import_module(f"{__name__}.{settings.to.replace('-', '_')}")
    return writer.write(artifact, path, settings)
