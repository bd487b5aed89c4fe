"""Where a warm call's time goes: `python benchmarks/profile_model.py MODEL [--inputs FILE.npz]`.

Prints the share of the call that is spent outside ONNX Runtime, and the time of each ONNX op inside it.
Without `--inputs` the model gets seeded numbers, with 1 for an open batch and `--size` for other open sizes.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime as ort

from unfreeze import FrozenModel, load_frozen_model_sync

Feeds = dict[str, np.ndarray]


def made_up_inputs(model: FrozenModel, size: int) -> Feeds:
    generator = np.random.default_rng(0)
    feeds = {}
    for info in model.inputs:
        shape = [n if n >= 0 else size if axis else 1 for axis, n in enumerate(info.shape or ())]
        feeds[info.name] = generator.random(shape).astype(info.dtype or "float32")
    return feeds


def time_calls(call: Callable[[], object], count: int) -> tuple[float, float]:
    """The least time of a call, and the median share of it that is outside ONNX Runtime."""
    inside: list[float] = []
    run = ort.InferenceSession.run

    def timed_run(*arguments: Any) -> Any:
        start = time.perf_counter()
        results = run(*arguments)
        inside.append(time.perf_counter() - start)
        return results

    totals, shares = [], []
    with mock.patch.object(ort.InferenceSession, "run", timed_run):
        for _ in range(count):
            inside.clear()
            start = time.perf_counter()
            call()
            totals.append(time.perf_counter() - start)
            shares.append(1 - sum(inside) / totals[-1])
    return min(totals), statistics.median(shares)


def node_times(model: FrozenModel, feeds: Feeds, count: int) -> list[tuple[str, str, float]]:
    """For each ONNX node of a model that has not run yet: its op, its shapes, and its seconds in a call."""
    sessions = []
    make_session = ort.InferenceSession

    with tempfile.TemporaryDirectory() as folder:

        def profiled(source: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
            options.enable_profiling = True
            options.profile_file_prefix = f"{folder}/{len(sessions)}"
            sessions.append(make_session(source, options, *arguments, **keywords))
            return sessions[-1]

        with mock.patch.object(ort, "InferenceSession", profiled):
            for _ in range(count):
                model.run(feeds)
        runs = defaultdict(list)
        for number, session in enumerate(sessions):
            for event in json.loads(Path(session.end_profiling()).read_text()):
                if event["name"].endswith("_kernel_time"):
                    runs[number, event["name"]].append(event)
    return [
        (*_described(events[0]["args"]), min(e["dur"] for e in events) * len(events) / count / 1e6)
        for events in runs.values()
        if len(events) >= count
    ]


def _described(details: dict[str, Any]) -> tuple[str, str]:
    op, shapes = (
        details["op_name"],
        [shape for item in details["input_type_shape"] for shape in item.values()],
    )
    if op == "Conv" and len(shapes) > 1:
        op += (
            f" {'depthwise ' if shapes[1][1] == 1 < shapes[0][1] else ''}{'x'.join(map(str, shapes[1][2:]))}"
        )
    return op, " ".join(map(str, shapes[:2]))


def report(address: str, feeds: Feeds | None, *, size: int, threads: int, calls: int, nodes: int) -> None:
    with load_frozen_model_sync(address, threads=threads) as model:
        given = feeds or made_up_inputs(model, size)
        model.run(given)
        best, outside = time_calls(lambda: model.run(given), calls)
    print(f"{best * 1e3:.3f} ms a call at best, {outside:.1%} of it outside ONNX Runtime")
    with load_frozen_model_sync(address, threads=threads) as model:
        times = node_times(model, given, min(calls, 7))
    counts, seconds = Counter(op for op, _, _ in times), defaultdict[str, float](float)
    for op, _, spent in times:
        seconds[op] += spent
    for op in sorted(seconds, key=seconds.__getitem__, reverse=True):
        print(
            f"  {seconds[op] / sum(seconds.values()):6.1%} {seconds[op] * 1e3:8.3f} ms {counts[op]:5} x {op}"
        )
    for op, shapes, spent in sorted(times, key=lambda item: -item[2])[:nodes]:
        print(f"  {spent * 1e3:8.3f} ms  {op} {shapes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--inputs", type=Path, help="an .npz file with an array for each input")
    parser.add_argument("--size", type=int, default=128, help="for sizes that the model leaves open")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--calls", type=int, default=30)
    parser.add_argument("--nodes", type=int, default=10, help="how many of the slowest nodes to list")
    options = vars(parser.parse_args())
    inputs = options.pop("inputs")
    report(options.pop("model"), dict(np.load(inputs)) if inputs else None, **options)


if __name__ == "__main__":
    main()
