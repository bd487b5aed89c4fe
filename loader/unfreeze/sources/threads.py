"""Work that must not hold the event loop, and must not outlive a load that is cancelled or fails."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call in a thread. A thread cannot be stopped, so cancelling waits until it has let go of its files."""
    future = asyncio.get_running_loop().run_in_executor(None, functools.partial(function, *args, **kwargs))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await _settle([future])
        raise


async def each(function: Callable[[T], Awaitable[R]], items: Iterable[T], *, at_once: int) -> list[R]:
    """The results in order. The first error stops the other calls, and is raised once they have ended."""
    results: dict[int, R] = {}
    pending = enumerate(items)

    async def work() -> None:
        for index, item in pending:
            results[index] = await function(item)

    workers = [asyncio.ensure_future(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    except BaseException:
        for worker in workers:
            worker.cancel()
        await _settle(workers)
        raise
    return [results.pop(index) for index in range(len(results))]


async def _settle(futures: list[Any]) -> None:
    """Wait for them all, through further cancellations, and drop their errors."""
    ended = asyncio.gather(*futures, return_exceptions=True)
    while not ended.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(ended)
