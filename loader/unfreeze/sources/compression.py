"""Undoing gzip by its content, since hosts and disks label it wrongly or not at all."""

import gzip
import io
import threading
import zlib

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
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            size = 0
            while chunk := stream.read(CHUNK):  # a dry run, so that a bomb takes no memory
                size += len(chunk)
                allowance.take(len(chunk), source)
                if ceiling is not None and size > ceiling:
                    raise LimitError(
                        f"{source} is too long: it unpacks to far more than the manifest declares."
                    )
            stream.seek(0)
            content = bytearray()
            while chunk := stream.read(CHUNK):
                content += chunk
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
    return content


def peek(head: bytes | bytearray, size: int) -> bytes:
    """The start of a file's content, whether or not it is gzipped."""
    try:
        return zlib.decompressobj(wbits=31).decompress(head, size) or bytes(head[:size])
    except zlib.error:
        return bytes(head[:size])
