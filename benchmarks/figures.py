"""Statistics, and the comparison of outputs."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Timing:
    median: float
    spread: float
    """The distance between the quartiles, over the median."""
    count: int

    @staticmethod
    def of(seconds: Sequence[float]) -> Timing:
        low, median, high = map(float, np.quantile(seconds, [0.25, 0.5, 0.75]))
        return Timing(median, (high - low) / median, len(seconds))

    def __str__(self) -> str:
        return f"{significant(self.median * 1e3)} ±{self.spread / 2:.0%}"


def significant(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def geometric_mean(ratios: Sequence[float]) -> float | None:
    return statistics.geometric_mean(ratios) if ratios else None


def by_turns(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Each contender once a round, with another going first each time."""
    for start in range(rounds):
        for index in range(len(contenders)):
            yield contenders[(start + index) % len(contenders)]


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def disagreement(
    expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray], tolerance: float
) -> str | None:
    """How the outputs differ, or None. `tolerance` is a share of a float output's largest magnitude."""
    for name, wanted in expected.items():
        got = actual.get(name)
        if got is None or got.shape != wanted.shape:
            return f"{name} is missing or has another shape"
        if wanted.dtype.kind != "f":
            if not np.array_equal(got, wanted):
                return f"{name} has other values"
            continue
        allowed = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) + 1e-6
        if (wrong := ~np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)).any():
            return f"{name} is off by {np.abs(got[wrong] - wanted[wrong]).max():.2g}, over {allowed:.2g}"
    return None
