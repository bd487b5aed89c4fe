"""A long chain of nodes and a long loop, each beside one a tenth the size, on both engines."""

import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks import builders, models
from benchmarks.report import Section, Target
from benchmarks.settings import Settings
from benchmarks.workers import Failure, isolated
from unfreeze import load_frozen_model_sync
from unfreeze.options import Engine

_ABOUT_TEN = 13
_WARM_UP = 100


def _load_and_run(kind: str, path: str, size: int, engine: Engine) -> float:
    x = np.arange(4, dtype=np.float32)
    inputs = {"x": x} if kind == "chain" else {"x": x, "steps": np.int32(size)}
    start = time.process_time()
    with load_frozen_model_sync(path, engine=engine) as model:
        y = model.run(inputs, ["y"])["y"]
        seconds = time.process_time() - start
    if not np.array_equal(y, x + (size // 2 if kind == "chain" else np.arange(size)[:, None])):
        raise Failure(f"the {kind} of {size} gave a wrong result")
    return seconds


def time_each(kind: str, paths: list[str], sizes: list[int], engine: Engine) -> list[float]:
    return [_load_and_run(kind, path, size, engine) for path, size in zip(paths, sizes, strict=True)]


def _graph(settings: Settings, kind: str, size: int) -> Path:
    if kind == "chain":
        return models.built(settings, f"chain-{size}.pb", builders.write_chain, nodes=size)
    return models.built(settings, "loop.pb", builders.write_loop)


def measure(settings: Settings) -> Section:
    size = 10_000 if settings.quick else 100_000
    sizes = [_WARM_UP, size // 10, size]
    targets, data = [], {}
    for (kind, unit), engine in itertools.product((("chain", "nodes"), ("loop", "steps")), ("auto", "numpy")):
        paths = [_graph(settings, kind, each) for each in sizes]
        _, small, large = isolated(time_each, kind=kind, paths=paths, sizes=sizes, engine=engine)
        title = f"A {kind} of {size:,} {unit} over a tenth of it, engine `{engine}`"
        measured = f"{large / small:.1f} ({large:.2f} s of CPU beside {small:.2f})"
        targets.append(
            Target(title, f"about 10 (at most {_ABOUT_TEN})", measured, large <= _ABOUT_TEN * small)
        )
        data[f"{kind}, {engine}"] = {size // 10: small, size: large}
    return Section(targets, data=data)
