"""Each TensorList op, on a tensor with one row for each element. `rows` says what is known about it."""

from collections.abc import Callable

from unfreeze.graph.dtypes import DType
from unfreeze.graph.facts import Fact
from unfreeze.graph.ir import Node, Ref
from unfreeze_export.fitting.kit import Kit, Size


def _blank(k: Kit, count: Size, element_shape: Ref, rows: Fact) -> Ref:
    assert rows.shape is not None and rows.dtype is not None
    sizes: list[Size] = [1 if size < 0 else size for size in rows.shape[1:]]
    if -1 in rows.shape[1:] and k[element_shape].shape == (len(sizes),):
        for axis, asked in enumerate(k.items(element_shape)):
            if isinstance(asked, Ref) and rows.shape[axis + 1] < 0:
                sizes[axis] = k.op("Maximum", asked, k.op("Neg", asked))  # -1 becomes 1
    return k.zeros([count, *sizes], rows.dtype)


def _grown(k: Kit, held: Ref, item: Ref, rows: Fact) -> tuple[Ref, Ref]:
    """The list, broadcast to the item's shape, and the item as one row."""
    assert rows.shape is not None
    if k[item].rank is None:
        item = k.op("Reshape", item, k.op("Reshape", k.op("Shape", item), [len(rows.shape) - 1]))
    if -1 in rows.shape[1:]:
        held = k.op("BroadcastTo", held, k.vector([k.dims(held)[0], *k.dims(item)]))
    return held, k.expand(item, 0)


def _at_least(k: Kit, held: Ref, count: Size) -> Ref:
    length, *element = k.dims(held)
    missing = k.calc("Maximum", k.calc("Sub", count, length), 0)
    return k.concat([held, k.zeros([missing, *element], k.dtype(held))])


def _row(k: Kit, held: Ref, index: Size) -> Ref:
    return k.op("Squeeze", k.cut(held, 0, index, 1), squeeze_dims=[0])


def _empty(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    count = k.size(node.inputs[1]) if node.op == "TensorListReserve" else 0
    return [_blank(k, count, node.inputs[0], rows)]


def _same(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    return [node.inputs[0]]


def _get(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    return [_row(k, node.inputs[0], k.size(node.inputs[1]))]


def _set(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    held, row = _grown(k, node.inputs[0], node.inputs[2], rows)
    index = k.size(node.inputs[1])
    following = k.calc("AddV2", index, 1)
    if node.attrs.get("resize_if_index_out_of_bounds"):
        held = _at_least(k, held, following)
    return [k.concat([k.cut(held, 0, 0, index), row, k.cut(held, 0, following, -1)])]


def _push(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    return [k.concat(_grown(k, node.inputs[0], node.inputs[1], rows))]


def _pop(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    held = node.inputs[0]
    last = k.calc("Sub", k.dims(held)[0], 1)
    return [k.cut(held, 0, 0, last), _row(k, held, last)]


def _length(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    return [k.tensor(k.dims(node.inputs[0])[0])]


def _resize(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    count = k.size(node.inputs[1])
    return [k.cut(_at_least(k, node.inputs[0], count), 0, 0, count)]


def _gather(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    return [k.take(*node.inputs[:2])]


def _concat(k: Kit, node: Node, rows: Fact) -> list[Ref]:
    count, length, *rest = k.dims(node.inputs[0])
    lengths = k.cast(k.op("Fill", k.vector([count]), k.tensor(length)), DType.int64)
    return [k.reshape(node.inputs[0], [k.product([count, length]), *rest]), lengths]


LIST_OPS: dict[str, Callable[[Kit, Node, Fact], list[Ref]]] = {
    "EmptyTensorList": _empty,
    "TensorListReserve": _empty,
    "TensorListFromTensor": _same,
    "TensorListStack": _same,
    "TensorListGetItem": _get,
    "TensorListSetItem": _set,
    "TensorListPushBack": _push,
    "TensorListPopBack": _pop,
    "TensorListLength": _length,
    "TensorListResize": _resize,
    "TensorListGather": _gather,
    "TensorListConcat": _concat,
    "TensorListConcatV2": _concat,
}
