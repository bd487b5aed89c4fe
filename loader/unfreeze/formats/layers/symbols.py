"""Tensors of the graph that is being built, with the arithmetic that layers are written in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from unfreeze.graph import shapes
from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import Array, DType
from unfreeze.graph.ir import Graph, Ref
from unfreeze.graph.shapes import UNKNOWN, Dims, normal_axis
from unfreeze.graph.tensor import Tensor
from unfreeze.graph.traversal import ancestors

Size: TypeAlias = "int | Symbol"
"""Known now, or an int32 scalar."""

_MOST_PARTS = 1 << 16


def emit(draft: Draft, op: str, *inputs: Any, **attrs: Any) -> list[Symbol]:
    """Add an op. Raises ValueError at once if its inputs cannot be right."""
    refs = draft.ops(op, *(_operand(draft, item) for item in inputs), **attrs)
    name = next(reversed(draft.nodes))
    if (problem := draft.facts.problems.get(name)) is not None:
        kind = NotImplementedError if isinstance(problem, NotImplementedError) else ValueError
        raise kind(f"{op}: {problem}")
    return [Symbol(draft, ref) for ref in refs]


def _operand(draft: Draft, item: Any) -> Any:
    if isinstance(item, list) and any(isinstance(part, Symbol) for part in item):
        return [_operand(draft, part) for part in item]
    if not isinstance(item, Symbol):
        return item
    if item.draft is draft:
        return item.ref
    return draft.const(item.tensor, name=draft.unique(item.ref.node))  # a weight, used in a loop's body


def constant(draft: Draft, value: Any, dtype: DType | str | None = None) -> Symbol:
    return Symbol(draft, draft.const(value, dtype))


def finished(draft: Draft, inputs: Sequence[Symbol], outputs: Sequence[Symbol], name: str = "") -> Graph:
    """The graph, without what the outputs do not need, such as masks that nothing reads."""
    needed = ancestors(draft.graph(), [symbol.ref.node for symbol in (*inputs, *outputs)])
    return Graph(
        (node for node in draft.nodes.values() if node.name in needed),
        inputs=[symbol.ref.node for symbol in inputs],
        outputs=[symbol.ref for symbol in outputs],
        name=name,
    )


@dataclass
class Masking:
    """Shared by the symbols that are one tensor to Keras, where setting a mask changes the tensor."""

    mask: Symbol | None = None


class Symbol:
    __array_ufunc__ = None  # so that `array * symbol` comes here

    def __init__(self, draft: Draft, ref: Ref, masking: Masking | None = None) -> None:
        self.draft = draft
        self.ref = ref
        self.masking = masking or Masking()

    @property
    def mask(self) -> Symbol | None:
        return self.masking.mask

    def masked(self, mask: Symbol | None) -> Symbol:
        return Symbol(self.draft, self.ref, Masking(mask))

    @property
    def shape(self) -> Dims:
        if (shape := self.draft[self.ref].shape) is None:
            raise NotImplementedError(f"the rank of {self.ref.node!r} is not known")
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        if (dtype := self.draft[self.ref].dtype) is None:
            raise NotImplementedError(f"the type of {self.ref.node!r} is not known")
        return dtype

    @property
    def tensor(self) -> Tensor:
        if (tensor := self.draft[self.ref].constant) is None:
            raise ValueError(f"{self.ref.node!r} is not a constant")
        return tensor

    def derived(self, shape: Dims, function: Callable[[Array], Array]) -> Symbol:
        """A constant made from this one when it is read."""
        source = self.tensor
        tensor = Tensor(source.dtype, shape, lambda: np.ascontiguousarray(function(source.read())))
        name = self.draft.unique(self.ref.node.rpartition("/")[2])
        return Symbol(self.draft, self.draft.const(tensor, name=name))

    def op(self, op: str, *others: Any, **attrs: Any) -> Symbol:
        """An op that takes this as its first input."""
        return emit(self.draft, op, self, *others, **attrs)[0]

    def __add__(self, other: Any) -> Symbol:
        return self.op("AddV2", other)

    def __sub__(self, other: Any) -> Symbol:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Symbol:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Symbol:
        return self.op("RealDiv", other)

    def __floordiv__(self, other: Any) -> Symbol:
        return self.op("FloorDiv", other)

    def __and__(self, other: Symbol) -> Symbol:
        return self.op("LogicalAnd", other)

    def __or__(self, other: Symbol) -> Symbol:
        return self.op("LogicalOr", other)

    def __rsub__(self, other: Any) -> Symbol:
        return emit(self.draft, "Sub", other, self)[0]

    __radd__ = __add__
    __rmul__ = __mul__

    def cast(self, dtype: DType) -> Symbol:
        return self if dtype is self.dtype else self.op("Cast", DstT=dtype).masked(self.mask)

    def where(self, chosen: Any, otherwise: Any) -> Symbol:
        return self.op("SelectV2", chosen, otherwise)

    def clip(self, low: float, high: float) -> Symbol:
        return self.op("Maximum", low).op("Minimum", high)

    def reduce(self, op: str, axes: Sequence[int], keep: bool = False) -> Symbol:
        return self.op(
            op, np.array([normal_axis(axis, self.rank) for axis in axes], np.int32), keep_dims=keep
        )

    def size(self, axis: int) -> Size:
        axis = normal_axis(axis, self.rank)
        if self.shape[axis] != UNKNOWN:
            return self.shape[axis]
        return self.op("Shape").op("StridedSlice", [axis], [axis + 1], [1], shrink_axis_mask=1)

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def vector(self, sizes: Sequence[Size]) -> Symbol:
        """Sizes as one tensor, in this symbol's graph."""
        if any(isinstance(size, Symbol) for size in sizes):
            return emit(self.draft, "Pack", list(sizes))[0]
        return constant(self.draft, list(sizes), DType.int32)

    def reshape(self, sizes: Sequence[Size]) -> Symbol:
        return self.op("Reshape", self.vector(sizes))

    def merge_axes(self, start: int, stop: int) -> Symbol:
        """Make one axis of several that lie together."""
        if stop - start == 1:
            return self
        merged = shapes.size_of(self.shape[start:stop])
        shape = [*self.shape[:start], merged, *self.shape[stop:]]
        if shape.count(UNKNOWN) <= 1 and 0 not in shape:
            return self.reshape(shape)
        sizes = self.sizes()
        product: Size = 1
        for size in sizes[start:stop]:
            product = size * product
        return self.reshape([*sizes[:start], product, *sizes[stop:]])

    def expand(self, axis: int) -> Symbol:
        return self.op("ExpandDims", normal_axis(axis, self.rank + 1))

    def squeeze(self, axis: int) -> Symbol:
        return self.op("Squeeze", squeeze_dims=[normal_axis(axis, self.rank)])

    def transpose(self, order: Sequence[int]) -> Symbol:
        return self if list(order) == list(range(self.rank)) else self.op("Transpose", list(order))

    def move_axis(self, source: int, destination: int) -> Symbol:
        order = list(range(self.rank))
        order.insert(normal_axis(destination, self.rank), order.pop(source))
        return self.transpose(order)

    def split(self, count: int, axis: int = -1) -> list[Symbol]:
        if count > _MOST_PARTS:
            raise ValueError(f"a tensor cannot be split into {count} parts")
        return emit(self.draft, "Split", normal_axis(axis, self.rank), self, num_split=count)

    def matmul(self, other: Symbol, *, transposed: bool = False) -> Symbol:
        """`transposed` is about the other's last two axes."""
        if self.rank == other.rank == 2:
            return self.op("MatMul", other, transpose_b=transposed)
        return self.op("BatchMatMulV2", other, adj_y=transposed)

    def biased(self, bias: Symbol | None) -> Symbol:
        return self if bias is None else self.op("BiasAdd", bias)


def concatenate(parts: Sequence[Symbol], axis: int) -> Symbol:
    first = parts[0]
    if len(parts) == 1:
        return first
    return emit(first.draft, "ConcatV2", list(parts), normal_axis(axis, first.rank))[0]
