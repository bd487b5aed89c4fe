"""How long the event loop is held while a sharded 100 MB web model loads and runs. The target is 50 ms.

    python benchmarks/event_loop.py

Another process serves the model on loopback. The idle row is what the machine alone does to a waiting loop.
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import numpy as np

from unfreeze import load_frozen_model

WIDTH = 1024
LAYERS = 25
SHARD_BYTES = 4_000_000
TICK = 0.001
TARGET = 0.05


def write_model(folder: Path) -> None:
    kind = {"type": "DT_FLOAT"}
    nodes = [{"name": "h0", "op": "Placeholder", "attr": {"dtype": kind}}]
    for i in range(LAYERS):
        nodes.append({"name": f"w{i}", "op": "Const", "attr": {"dtype": kind}})
        nodes.append({"name": f"h{i + 1}", "op": "MatMul", "input": [f"h{i}", f"w{i}"], "attr": {"T": kind}})
    data = (np.random.default_rng(0).standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / 32).tobytes()
    starts = range(0, len(data), SHARD_BYTES)
    paths = [f"group1-shard{i + 1}of{len(starts)}.bin" for i in range(len(starts))]
    for path, start in zip(paths, starts, strict=True):
        (folder / path).write_bytes(data[start : start + SHARD_BYTES])
    weights = [{"name": f"w{i}", "dtype": "float32", "shape": [WIDTH, WIDTH]} for i in range(LAYERS)]
    document = {"modelTopology": {"node": nodes}, "weightsManifest": [{"paths": paths, "weights": weights}]}
    (folder / "model.json").write_text(json.dumps(document))


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [
        sys.executable,
        "-u",
        "-m",
        "http.server",
        "0",
        "--bind",
        "127.0.0.1",
        "--directory",
        str(folder),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().partition("(")[2].partition(")")[0]
        finally:
            server.terminate()


@contextlib.asynccontextmanager
async def watched(name: str, holds: dict[str, float]) -> AsyncIterator[None]:
    """Prints the longest that a timer was late meanwhile."""
    holds[name] = 0

    async def tick() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(TICK)
            holds[name] = max(holds[name], time.perf_counter() - before - TICK)

    ticker = asyncio.create_task(tick())
    await asyncio.sleep(0)
    start = time.perf_counter()
    yield
    took = time.perf_counter() - start
    await asyncio.sleep(2 * TICK)
    ticker.cancel()
    print(f"{name:<24}{took * 1000:>10.0f}{holds[name] * 1000:>18.1f}")


async def measure(url: str, cache: Path) -> float:
    holds: dict[str, float] = {}
    batch = np.ones((64, WIDTH), np.float32)
    print(f"{'':<24}{'took, ms':>10}{'longest hold, ms':>18}")
    async with watched("idle", {}):
        await asyncio.sleep(1)
    async with watched("load", holds):
        model = await load_frozen_model(url)
    async with model:
        for name in ("first run", "second run"):
            async with watched(name, holds):
                await model.run_async(batch)
    for name in ("load into the cache", "load from the cache"):
        async with watched(name, holds):
            model = await load_frozen_model(url, cache=cache)
        model.dispose()
    return max(holds.values())


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(folder)
        with served(folder) as url:
            longest = asyncio.run(measure(f"{url}model.json", folder / "cache"))
    print(f"Longest hold: {longest * 1000:.1f} ms; the target is {TARGET * 1000:.0f} ms.")
    return int(longest > TARGET)


if __name__ == "__main__":
    sys.exit(main())
