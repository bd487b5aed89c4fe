"""TensorLists, which exist only while a graph is lowered: ONNX sees the tensors in them.

That covers what recurrent layers and `map_fn` do: a list that is only read, and one that a loop writes
once in each round.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from unfreeze.graph import shapes
from unfreeze.graph.dtypes import DType
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held
from unfreeze.onnx.lowerings.slicing import pick
from unfreeze.onnx.lowerings.table import ANY, Virtual, check_equal, check_not_negative, lowers, need
from unfreeze.onnx.program import Value
from unfreeze.onnx.sizes import Size, elements, size_at

_LIST = {DType.variant}


@dataclass(frozen=True)
class Rows(Virtual):
    """A list of the rows of a tensor."""

    tensor: Held
    counters: frozenset[Value] = frozenset()
    """Indices that are known not to be negative."""


@dataclass(frozen=True)
class Reserved(Virtual):
    """A list that has not been written, or has been once."""

    length: Size
    element_dtype: DType
    token: object = field(default_factory=object)
    """Tells which list a written one came from."""
    index: Held | None = None
    item: Held | None = None


@lowers("TensorListFromTensor")
def from_tensor(b: Builder, x: Held, element_shape: Held) -> Rows:
    need(x.rank and element_shape.constant, "the shape of its elements is not constant")
    return Rows(x)


@lowers("TensorListReserve")
def reserve(b: Builder, element_shape: Held, count: Held, *, element_dtype: DType) -> Reserved:
    need(element_dtype in ANY, f"tensors of type {element_dtype} are not compiled")
    need(element_shape.constant and count.rank == 0, "the shape of its elements is not constant")
    (length,) = elements(b, count, 1)
    check_not_negative(b, length, "its length is negative")
    return Reserved(length, element_dtype)


def _tensor_of(handle: Rows | Reserved, element_shape: Held, dtype: DType) -> Held:
    need(isinstance(handle, Rows), "its list is still being written")
    assert isinstance(handle, Rows)
    need(handle.tensor.dtype == dtype, "its list holds another type")
    need(element_shape.constant, "the shape of its elements is not constant")
    return handle.tensor


@lowers("TensorListGetItem", dtypes=_LIST)
def get_item(b: Builder, handle: Rows, index: Held, element_shape: Held, *, element_dtype: DType) -> Held:
    tensor = _tensor_of(handle, element_shape, element_dtype)
    need(index.rank == 0, "its index is not a scalar")
    if index.value not in handle.counters:
        check_not_negative(b, index.value, "its index is negative")
    return pick(b, tensor, 0, index.value)


@lowers("TensorListSetItem", dtypes=_LIST)
def set_item(
    b: Builder, handle: Reserved, index: Held, item: Held, *, resize_if_index_out_of_bounds: bool
) -> Reserved:
    need(not resize_if_index_out_of_bounds, "its list may grow")
    need(isinstance(handle, Reserved) and handle.item is None, "its list has been written before")
    need(item.dtype == handle.element_dtype and index.rank == 0, "its item does not fit its list")
    return replace(handle, index=index, item=item)


@lowers("TensorListStack", dtypes=_LIST)
def stack(b: Builder, handle: Rows, element_shape: Held, *, element_dtype: DType, num_elements: int) -> Held:
    tensor = _tensor_of(handle, element_shape, element_dtype)
    if num_elements != shapes.UNKNOWN:
        check_equal(b, size_at(b, tensor, 0), num_elements, f"its list does not have {num_elements} elements")
    return tensor
