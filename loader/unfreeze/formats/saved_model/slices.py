"""Parts of a tensor: how a checkpoint names them, and putting a wanted part together from stored ones."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from unfreeze.graph.dtypes import Array, DType, zeros
from unfreeze.graph.shapes import Dims
from unfreeze.graph.tensor import Tensor

Extents: TypeAlias = Sequence[tuple[int, int]]
"""A start and a length for each axis; the length -1 stands for the whole axis."""
Box: TypeAlias = tuple[range, ...]

WHOLE_AXIS = (0, -1)


def box_of(extents: Extents, shape: Dims) -> Box:
    if len(extents) != len(shape):
        raise ValueError(f"a slice has {len(extents)} axes, but the shape is {list(shape)}")
    box = []
    for (start, length), size in zip(extents, shape, strict=True):
        stop = size if length == -1 else start + length
        if not 0 <= start <= stop <= size:
            raise ValueError(f"a slice lies outside the shape {list(shape)}")
        box.append(range(start, stop))
    return tuple(box)


def shape_of(box: Box) -> Dims:
    return tuple(map(len, box))


def parse_slice(spec: str, shape: Dims) -> Box:
    """From RestoreV2's spelling: empty for everything, else like `200 2 67,67:-`."""
    if not spec:
        return tuple(map(range, shape))
    *sizes, axes = spec.split()
    if tuple(map(int, sizes)) != shape:
        raise ValueError(f"it has the shape {list(shape)}, but the graph asks for the slice {spec!r}")
    pairs = [WHOLE_AXIS if axis == "-" else axis.split(",") for axis in axes.split(":")]
    return box_of([(int(start), int(length)) for start, length in pairs], shape)


def piece_key(name: bytes, extents: Extents) -> bytes:
    escaped = b"".join({0x00: b"\x00\xff", 0xFF: b"\xff\x00"}.get(byte, bytes([byte])) for byte in name)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_ordered(n) for extent in extents for n in extent)


def _ordered(number: int) -> bytes:
    """An encoding whose bytes sort as the numbers do."""
    if number == -1:
        return b"\x7f"
    length = number.bit_length() // 7 + 1
    return (number | ((1 << length) - 1) << 7 * length).to_bytes(length, "big")


def overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def covering(wanted: Box, boxes: Sequence[Box]) -> list[int]:
    """Which stored boxes the wanted one is made of. Raises ValueError unless they fill it exactly once."""
    sizes = [math.prod(shape_of(overlap(wanted, box))) for box in boxes]
    used = [index for index, size in enumerate(sizes) if size]
    starts, stops = (
        np.array([[getattr(axis, end) for axis in boxes[index]] for index in used])
        for end in ("start", "stop")
    )
    collide = any(
        ((starts[:i] < stops[i]) & (starts[i] < stops[:i])).all(axis=1).any() for i in range(1, len(used))
    )
    if collide or sum(sizes) != math.prod(shape_of(wanted)):
        raise ValueError("its slices overlap or leave a gap")
    return used


def assemble(wanted: Box, dtype: DType, pieces: Sequence[tuple[Box, Tensor]]) -> Array:
    result = zeros(shape_of(wanted), dtype)
    for box, piece in pieces:
        common = overlap(wanted, box)
        result[_within(common, wanted)] = piece.read()[_within(common, box)]
    return result


def _within(inner: Box, outer: Box) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
