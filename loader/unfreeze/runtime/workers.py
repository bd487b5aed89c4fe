"""Running calls off the event loop, so that cancelling one stops it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from unfreeze.errors import ExecutionError
from unfreeze.graph.context import Cancellation
from unfreeze.runtime.steps import Stopped

T = TypeVar("T")

DISPOSED = "The model has been disposed."


class Workers:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(thread_name_prefix="unfreeze")  # it starts threads as they are needed
        self._running: set[Cancellation] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    async def run(self, work: Callable[[Cancellation], T]) -> T:
        cancellation = Cancellation()
        with self._lock:
            if self._is_closed:
                raise ExecutionError(DISPOSED)
            self._running.add(cancellation)
            future = self._pool.submit(_guarded, work, cancellation)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            cancellation.cancel()
            raise
        finally:
            with self._lock:
                self._running.discard(cancellation)

    def close(self) -> None:
        """Stop the calls that are running, and wait for the threads to end."""
        with self._lock:
            self._is_closed = True
            for cancellation in self._running:
                cancellation.cancel()
        self._pool.shutdown()


def _guarded(work: Callable[[Cancellation], T], cancellation: Cancellation) -> T:
    """Only a call that `close` stopped still has a caller to tell."""
    try:
        if not cancellation.cancelled:
            return work(cancellation)
    except (Stopped, ExecutionError):
        if not cancellation.cancelled:
            raise
    raise ExecutionError(DISPOSED)
