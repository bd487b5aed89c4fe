"""Counting a load's bytes, for its limits and for its progress."""

from collections.abc import Callable

from unfreeze.errors import FormatError, LimitError
from unfreeze.limits import Limits

LONE_FILE = 4 << 20
"""Before any manifest is known, a file this large is taken for the whole model."""


class Progress:
    """Reports fractions that never fall, and 1 only at the end."""

    def __init__(self, report: Callable[[float], object] | None) -> None:
        self._report = report
        self._fraction = 0.0

    def reach(self, fraction: float) -> None:
        if self._report and self._fraction < fraction < 1:
            self._fraction = fraction
            self._report(fraction)

    def finish(self) -> None:
        if self._report:
            self._report(1.0)


class Tally:
    """All the files of one load."""

    def __init__(self, limits: Limits, progress: Progress) -> None:
        self.limits = limits
        self._progress = progress
        self._claimed = 0
        self._received = 0
        self._expected = 0

    def expect(self, size: int) -> None:
        """From now on, progress is the share of this many bytes."""
        self._received, self._expected = 0, size

    def claim(self, count: int, source: object) -> None:
        self._claimed += count
        if self._claimed > self.limits.max_bytes:
            raise LimitError(
                f"With {source}, the model has more than {self.limits.max_bytes} bytes (Limits.max_bytes)."
            )
        if not self._expected and count >= LONE_FILE:
            self.expect(count)

    def receive(self, count: int) -> None:
        self._received += count
        if self._expected:
            self._progress.reach(self._received / self._expected)


class Meter:
    """One file. Bytes that come again after a retry count once."""

    def __init__(self, tally: Tally, source: object, at_most: int | None = None) -> None:
        self._tally = tally
        self._source = source
        self._at_most = at_most
        self._claimed = 0
        self._received = 0

    @property
    def ceiling(self) -> int | None:
        """Somewhat more than the file should have: enough to see gzip, or a page in its place."""
        return None if self._at_most is None else self._at_most + self._at_most // 100 + (4 << 20)

    def announce(self, size: int) -> None:
        """Refuse a file of this size before it is read."""
        if self.ceiling is not None and size > self.ceiling:
            raise FormatError(
                f"{self._source} is too long: expected at most {self._at_most} bytes, "
                f"but got {size} or more.\nIt may belong to another model."
            )
        self._tally.claim(max(size - self._claimed, 0), self._source)
        self._claimed = max(size, self._claimed)

    def reach(self, size: int) -> None:
        self.announce(size)
        self._tally.receive(max(size - self._received, 0))
        self._received = max(size, self._received)
