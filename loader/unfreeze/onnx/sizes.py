"""Arithmetic on sizes, some of which are known only when the graph runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from unfreeze.graph.dtypes import DType
from unfreeze.graph.shapes import UNKNOWN, Dims
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held
from unfreeze.onnx.program import Value


@dataclass(frozen=True, eq=False)
class Open:
    """An integer that the graph computes, as an int64 vector of one element."""

    builder: Builder
    value: Value

    def apply(self, op: str, left: Size, right: Size) -> Open:
        operands = [x.value if isinstance(x, Open) else x for x in (left, right)]
        return Open(self.builder, self.builder.op(op, *operands))

    def __add__(self, other: Size) -> Open:
        return self if other == 0 else self.apply("Add", self, other)

    def __sub__(self, other: Size) -> Open:
        return self if other == 0 else self.apply("Sub", self, other)

    def __rsub__(self, other: int) -> Open:
        return self.apply("Sub", other, self)

    def __mul__(self, other: Size) -> Open:
        return self if other == 1 else self.apply("Mul", self, other)

    def __floordiv__(self, other: int) -> Open:
        """Of a size that is not negative, by a positive number."""
        return self if other == 1 else self.apply("Div", self, other)

    def __mod__(self, other: int) -> Size:
        return 0 if other == 1 else self.apply("Mod", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Size: TypeAlias = int | Open


def at_least(size: Size, least: int) -> Size:
    return size.apply("Max", size, least) if isinstance(size, Open) else max(size, least)


def at_most(x: Size, y: Size) -> Size:
    if isinstance(x, Open):
        return x.apply("Min", x, y)
    return y.apply("Min", x, y) if isinstance(y, Open) else min(x, y)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def known(sizes: Iterable[Size]) -> Dims:
    return tuple(size if isinstance(size, int) else UNKNOWN for size in sizes)


def are_fixed(sizes: Iterable[Size]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def size_at(b: Builder, x: Held, axis: int) -> Size:
    if x.shape[axis] != UNKNOWN:
        return x.shape[axis]
    place = x.place(axis)
    return Open(b, b.op("Shape", x.value, dtype=DType.int64, shape=(1,), start=place, end=place + 1))


def sizes_of(b: Builder, x: Held) -> list[Size]:
    """In TensorFlow's order."""
    return [size_at(b, x, axis) for axis in range(x.rank)]


def elements(b: Builder, x: Held, count: int) -> list[Size]:
    """The elements of an integer tensor that must have `count` of them."""
    if x.constant is not None:
        return list(x.constant.read().ravel().tolist())
    flat = b.reshape(b.cast(x, DType.int64), (count,))
    return [Open(b, b.op("Gather", flat, [index], shape=(1,))) for index in range(count)]


def vector(b: Builder, sizes: Iterable[Size]) -> Value:
    sizes = list(sizes)
    if are_fixed(sizes):
        return Value.of(sizes, DType.int64)
    parts = [size.value if isinstance(size, Open) else Value.of([size], DType.int64) for size in sizes]
    return parts[0] if len(parts) == 1 else b.op("Concat", *parts, shape=(len(parts),), axis=0)


def scalar(b: Builder, size: Size, dtype: DType) -> Value:
    return b.cast(b.reshape(size.value, ()), dtype) if isinstance(size, Open) else Value.of(size, dtype)


def reshaped(b: Builder, x: Value, sizes: Iterable[Size]) -> Value:
    sizes = list(sizes)
    shape = known(sizes)
    if shape.count(UNKNOWN) + (0 in shape) <= 1:
        return b.reshape(x, shape)
    return b.op("Reshape", x, vector(b, sizes), shape=shape, allowzero=1)
