"""Calls that each bring a new image size: their memory, and their time beside a size already seen."""

import functools

import numpy as np

from benchmarks import models
from benchmarks.figures import seconds_of
from benchmarks.report import Section, Target
from benchmarks.settings import Settings
from benchmarks.usage import FLAT, resident_mib
from benchmarks.workers import isolated
from unfreeze import load_frozen_model_sync

_SMALLEST, _LARGEST = 96, 256


def call_at_new_sizes(path: str, calls: int, threads: int) -> dict[str, float]:
    generator = np.random.default_rng(0)
    largest = generator.standard_normal((1, _LARGEST, _LARGEST, 3), np.float32)
    model = load_frozen_model_sync(path, threads=threads)
    model.run(largest)
    span = _LARGEST - _SMALLEST
    new = seen = 0.0
    memory = [resident_mib()]
    for code in generator.choice(span * span, calls, replace=False):
        height, width = (_SMALLEST + size for size in divmod(code, span))
        call = functools.partial(model.run, largest[:, :height, :width].copy())
        new += seconds_of(call)
        seen += seconds_of(call)
        memory.append(resident_mib())
    return {"new": new, "seen": seen, "first": memory[0], "halfway": memory[calls // 2], "last": memory[-1]}


def measure(settings: Settings) -> Section:
    path, calls = models.keras_model(settings, "any-size").path, 20 if settings.quick else 200
    data = isolated(call_at_new_sizes, path=path, calls=calls, threads=settings.threads)
    ratio, title = data["new"] / data["seen"], f"{calls} calls, each at a new image size"
    memory = "{first:.0f} MiB at first, {halfway:.0f} halfway, {last:.0f} at the end".format(**data)
    targets = [
        Target(f"{title}: time over a size already seen", "at most 1.5", f"{ratio:.2f}", ratio <= 1.5),
        Target(f"{title}: memory", "bounded", memory, data["last"] - data["halfway"] <= FLAT),
    ]
    return Section(targets, data=data)
