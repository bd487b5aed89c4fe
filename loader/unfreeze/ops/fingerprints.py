"""TensorFlow's stable hashes: FarmHash's Fingerprint64, and the way that it chains two of them.

Python's integers do not wrap, so a value is masked before any step that moves its high bits down.
"""

import struct

from unfreeze.graph.dtypes import Array
from unfreeze.ops.strings import each, string_map

_MASK = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_CHAIN = 0xC6A4A7935BD1E995


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _pair(u: int, v: int, factor: int) -> int:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor & _MASK


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _up_to_16(data: bytes, factor: int) -> int:
    size = len(data)
    if size >= 8:
        first, last = _words(data[:8] + data[-8:])
        first += _K2
        return _pair(_rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor, factor)
    if size >= 4:
        first, last = struct.unpack("<2I", data[:4] + data[-4:])
        return _pair(size + (first << 3), last, factor)
    if size:
        return _mix((data[0] + (data[size // 2] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K0) * _K2 & _MASK
    return _K2


def _four(a: int, b: int, c: int, d: int, salt: int, factor: int) -> tuple[int, int]:
    folded = _rotate(a + b, 43) + _rotate(c, 30) + d
    return folded, _pair(folded, a + _rotate(b + salt, 18) + c, factor)


def _up_to_64(data: bytes, factor: int) -> int:
    a, b, d, c = _words(data[:16] + data[-16:])
    a *= _K1 if len(data) <= 32 else _K2
    y, z = _four(a, b, c * factor, d * _K2, _K2, factor)
    if len(data) <= 32:
        return z
    e, f, g, h = _words(data[16:32] + data[-32:-16])
    return _four(e * factor, f, (y + g) * factor, (z + h) * factor, a, factor)[1]


def _weak(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    start = a + words[0]
    end = start + words[1] + words[2]
    return (end + words[3]) & _MASK, (_rotate(b + start + words[3], 21) + _rotate(end, 44) + start) & _MASK


def _long(data: bytes) -> int:
    seed = 81
    x, y = seed * _K2 + _words(data[:8])[0], seed * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    v0 = v1 = w0 = w1 = 0
    factor, weight = _K1, 1
    for start in range(0, len(data), 64):
        if start + 64 >= len(data):  # the last block overlaps the one before, and is mixed differently
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w0 += (len(data) - 1) & 63
            v0 += w0
            w0 += v0
        block = _words(data[start : start + 64] if weight == 1 else data[-64:])
        x = _rotate(x + y + v0 + block[1], 37) * factor ^ w1 * weight
        y = _rotate(y + v1 + block[6], 42) * factor + v0 * weight + block[5]
        z = _rotate(z + w0, 33) * factor
        v0, v1 = _weak(block[:4], v1 * factor, x + w0)
        w0, w1 = _weak(block[4:], z + w1, y + block[2])
        x, z = z, x
    return _pair(_pair(v0, w0, factor) + _mix(y) * _K0 + z, _pair(v1, w1, factor) + x, factor)


def fingerprint(data: bytes) -> int:
    if len(data) > 64:
        return _long(data)
    return (_up_to_16 if len(data) <= 16 else _up_to_64)(data, _K2 + 2 * len(data))


def chained(first: int, second: int) -> int:
    """One fingerprint for a pair of them."""
    return _mix(_mix((first ^ _CHAIN ^ _mix(second * _CHAIN) * _CHAIN) * _CHAIN) * _CHAIN)


@string_map("StringToHashBucketFast", outputs=["output: int64"], attrs=["num_buckets: int >= 1"])
def string_to_hash_bucket_fast(x: Array, *, num_buckets: int) -> Array:
    return each(lambda text: fingerprint(text) % num_buckets, x)
