"""Undoing gzip by its content, since hosts and disks label it wrongly or not at all."""

import gzip
import threading
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from unfreeze.errors import LimitError
from unfreeze.limits import Limits

GZIP_MAGIC = b"\x1f\x8b\x08"
CHUNK = 1 << 20


class Allowance:
    """What is left of `max_unpacked_bytes`, shared by a load's threads."""

    def __init__(self, limits: Limits) -> None:
        self._most = limits.max_unpacked_bytes
        self._used = 0
        self._lock = threading.Lock()

    def take(self, count: int, source: object) -> None:
        with self._lock:
            self._used += count
            if self._used > self._most:
                raise LimitError(
                    f"{source} unpacks to more than {self._most} bytes (Limits.max_unpacked_bytes)."
                )


def gunzipped(
    data: bytes | bytearray, allowance: Allowance, source: object, ceiling: int | None
) -> bytearray | None:
    """The content, or None unless it is a whole gzip stream with a right checksum.

    Raw weights may start like gzip by chance, but do not end like it too.
    """
    if not data.startswith(GZIP_MAGIC):
        return None
    size = 0
    try:
        for chunk in _chunks(data):  # a dry run, so that a bomb takes no memory
            size += len(chunk)
            allowance.take(len(chunk), source)
            if ceiling is not None and size > ceiling:
                raise LimitError(f"{source} is too long: it unpacks to far more than the manifest declares.")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    content = bytearray()
    for chunk in _chunks(data):
        content += chunk
    return content


class _View:
    """Like BytesIO, which would copy the whole of a bytearray while holding up every other thread."""

    def __init__(self, data: bytes | bytearray) -> None:
        self._rest = memoryview(data)

    def read(self, size: int) -> bytes:
        part, self._rest = self._rest[:size], self._rest[size:]
        return bytes(part)


def _chunks(data: bytes | bytearray) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=cast(BinaryIO, _View(data)), mode="rb") as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


def peek(data: bytes | bytearray, size: int) -> bytes:
    """The start of a file's content, whether or not it is gzipped."""
    try:
        return zlib.decompressobj(wbits=31).decompress(data[: 1 << 16], size) or bytes(data[:size])
    except zlib.error:
        return bytes(data[:size])


def holds_tar(data: bytes | bytearray) -> bool:
    return peek(data, 262)[257:] == b"ustar"
