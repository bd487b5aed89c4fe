"""From the start of a process to facemesh's first result, beside TensorFlow."""

import time
from pathlib import Path

from benchmarks import models, runtimes
from benchmarks.figures import Timing, by_turns, disagreement
from benchmarks.models import Arrays, Model
from benchmarks.report import Section, Target
from benchmarks.settings import Settings
from benchmarks.workers import Failure, Worker


def _first_result(runtime: str, path: Path, model: Model, threads: int) -> tuple[float, Arrays]:
    with Worker() as worker:
        start = time.perf_counter()
        worker.call(runtimes.load, runtime=runtime, path=path, outputs=model.outputs, threads=threads)
        results = worker.call(runtimes.feed, inputs=model.inputs)
        return time.perf_counter() - start, dict(zip(model.outputs, results, strict=True))


def measure(settings: Settings) -> Section:
    model = models.published_model(settings, "facemesh")
    paths = {"unfreeze": model.path, "tensorflow": models.graph_def(settings, model)}
    samples: dict[str, list[float]] = {runtime: [] for runtime in paths}
    # This round also leaves the files in the system's cache, and their bytecode in ours.
    results = {name: _first_result(name, path, model, settings.threads)[1] for name, path in paths.items()}
    if fault := disagreement(results["tensorflow"], results["unfreeze"], model.tolerance):
        raise Failure(fault)
    for runtime in by_turns(list(paths), 1 if settings.quick else 3):
        samples[runtime].append(_first_result(runtime, paths[runtime], model, settings.threads)[0])
    ours, theirs = timings = [Timing.of(times) for times in samples.values()]
    ratio = ours.median / theirs.median
    measured = f"{ratio:.3f} ({ours} ms beside {theirs})"
    target = Target("Process start to first result, facemesh", "0.1 of TensorFlow's", measured, ratio <= 0.1)
    return Section([target], data=dict(zip(paths, timings, strict=True)))
