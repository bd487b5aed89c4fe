"""What a run measures, and where it keeps things."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Settings:
    corpus: Path
    cache: Path
    threads: int
    quick: bool
    models: tuple[str, ...]
    """The models to time; all of them if empty."""

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """The cache's file or folder `name`, which `make` writes if it is not there. It appears whole."""
        path = self.cache / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                make(draft)
                os.replace(draft, path)
        return path
