"""The sorted table, of the LevelDB kind, that a checkpoint's index file is.

The functions raise ValueError for damaged data.
"""

from collections.abc import Iterator

from unfreeze.errors import LimitError
from unfreeze.formats.saved_model.crc import masked_crc
from unfreeze.formats.varints import read_varints
from unfreeze.limits import Limits

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1


def read_table(data: bytes, limits: Limits) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it is cut short, or is not a checkpoint's index")
    (_, _, *index_handle), _ = read_varints(data, len(data) - _FOOTER_BYTES, 4)
    table: dict[bytes, bytes] = {}
    end = unpacked = 0
    for _, handle in _entries(_block(data, *index_handle)):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end:
            raise ValueError("its blocks overlap")
        end = offset + size + _TRAILER_BYTES
        for key, value in _entries(_block(data, offset, size)):
            table[key] = value
            unpacked += len(key) + len(value)
            if unpacked > limits.max_unpacked_bytes:
                raise LimitError(f"it unpacks past Limits.max_unpacked_bytes, {limits.max_unpacked_bytes:,}")
    return table


def _block(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    if end + _TRAILER_BYTES > len(data):
        raise ValueError("a block lies past its end")
    if masked_crc(data[offset : end + 1]) != int.from_bytes(data[end + 1 : end + _TRAILER_BYTES], "little"):
        raise ValueError("a block fails its checksum")
    if data[end] not in (_PLAIN, _SNAPPY):
        raise ValueError(f"a block has the unknown compression {data[end]}")
    return decompress_snappy(data[offset:end]) if data[end] == _SNAPPY else data[offset:end]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    position, key = 0, b""
    while position < end:
        (shared, fresh, size), start = read_varints(block, position, 3)
        position = start + fresh + size
        if shared > len(key):
            raise ValueError("a key is malformed")
        key = key[:shared] + block[start : start + fresh]
        yield key, block[start + fresh : position]
    if position != end:
        raise ValueError("a block is malformed")


def decompress_snappy(data: bytes) -> bytes:
    """Snappy's raw format, which the earliest checkpoints use."""
    (expected,), position = read_varints(data, 0, 1)
    out = bytearray()

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        return data[position - count : position]

    while position < len(data):
        high, kind = divmod(take(1)[0], 4)
        if kind == 0:
            out += take(1 + (high if high < 60 else int.from_bytes(take(high - 59), "little")))
            continue
        length = 4 + high % 8 if kind == 1 else 1 + high
        distance = int.from_bytes(take(1 << kind - 1), "little") + (high // 8 << 8 if kind == 1 else 0)
        if not 0 < distance <= len(out):
            raise ValueError("a compressed block is malformed")
        start = len(out) - distance
        out += (out[start : start + length] * (length // distance + 1))[:length]
    if len(out) != expected or position != len(data):
        raise ValueError("a compressed block is malformed")
    return bytes(out)
