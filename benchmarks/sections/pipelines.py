"""Long runs: `map`'s memory, `Batcher`'s throughput, and what loading and disposing leave behind."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
import psutil

from benchmarks import builders, models
from benchmarks.figures import Timing, by_turns, disagreement
from benchmarks.report import Section, Target
from benchmarks.settings import Settings
from benchmarks.usage import FLAT, resident_mib
from benchmarks.workers import Failure, isolated
from unfreeze import Batcher, load_frozen_model, load_frozen_model_sync

_CALLERS = 64
_ITEMS = np.random.default_rng(0).standard_normal((_CALLERS, 1, 64), np.float32)
Serve = Callable[[np.ndarray], Awaitable[dict[str, np.ndarray]]]


def map_items(path: str, count: int, threads: int) -> list[float]:
    """The memory after each tenth of the items."""
    model = load_frozen_model_sync(path, threads=threads)

    async def consume() -> list[float]:
        memory, done = [], 0
        async for _ in model.map((_ITEMS[i % _CALLERS].copy() for i in range(count)), batch_size=256):
            done += 1
            if done % (count // 10) == 0:
                memory.append(resident_mib())
        if done != count:
            raise Failure(f"map gave {done} results for {count} items")
        return memory

    return asyncio.run(consume())


async def _seconds_a_call(serve: Serve, calls: int) -> float:
    async def caller(item: np.ndarray) -> None:
        for _ in range(calls):
            await serve(item)

    start = time.perf_counter()
    await asyncio.gather(*map(caller, _ITEMS))
    return (time.perf_counter() - start) / (calls * _CALLERS)


def serve_callers(path: str, rounds: int, threads: int) -> list[list[float]]:
    """The seconds a call takes through a Batcher, and through `run_async`."""

    async def compare() -> list[list[float]]:
        async with await load_frozen_model(path, threads=threads) as model, Batcher(model) as batcher:
            ways: list[Serve] = [batcher, model.run_async]
            merged, separate = [await asyncio.gather(*map(serve, _ITEMS)) for serve in ways]
            for expected, actual in zip(separate, merged, strict=True):
                if fault := disagreement(expected, actual, 1e-5):
                    raise Failure(fault)
            samples: list[list[float]] = [[], []]
            for index in by_turns([0, 1], rounds):
                samples[index].append(await _seconds_a_call(ways[index], 40))
            return samples

    return asyncio.run(compare())


def load_run_dispose(path: str, rounds: int, threads: int) -> dict[str, Any]:
    """What each resource grew by after the first tenth of the rounds."""
    process = psutil.Process()

    async def repeat(count: int) -> None:
        for _ in range(count):
            async with await load_frozen_model(path, threads=threads) as model:
                await model.run_async(_ITEMS[0])

    def usage_after(count: int) -> dict[str, float]:
        asyncio.run(repeat(count))  # which ends the event loop's own threads
        time.sleep(0.1)  # the system still lists a thread just after it was joined
        return {"memory": resident_mib(), "threads": process.num_threads(), "descriptors": process.num_fds()}

    before, after = usage_after(rounds // 10), usage_after(rounds - rounds // 10)
    return {name: after[name] - before[name] for name in before}


def measure(settings: Settings) -> Section:
    path = models.built(settings, "classifier.pb", builders.write_classifier)
    common = {"path": path, "threads": settings.threads}
    items, turns, rounds = (20_000, 1, 50) if settings.quick else (1_000_000, 7, 1000)

    memory = isolated(map_items, count=items, **common)
    growth = max(memory) - memory[0]
    merged, separate = map(Timing.of, isolated(serve_callers, rounds=turns, **common))
    gain = separate.median / merged.median
    left = isolated(load_run_dispose, rounds=rounds, **common)
    targets = [
        Target(f"`map` over {items:,} items", "constant memory", f"{growth:+.1f} MiB", growth <= FLAT),
        Target(
            f"`Batcher` beside separate calls, {_CALLERS} callers",
            "3 times the throughput",
            f"{gain:.2f} ({1 / merged.median:,.0f} calls a second beside {1 / separate.median:,.0f})",
            gain >= 3,
        ),
        Target(
            f"{rounds:,} rounds of load, run and dispose",
            "flat",
            "{memory:+.1f} MiB, {threads:+} threads, {descriptors:+} descriptors".format(**left),
            left["memory"] <= FLAT and left["threads"] <= 0 and left["descriptors"] <= 0,
        ),
    ]
    return Section(targets, data={"map": memory, "batcher": merged, "separate": separate, "rounds": left})
