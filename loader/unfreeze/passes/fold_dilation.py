"""Turn SpaceToBatchND, a convolution and BatchToSpaceND into one dilated convolution.

TensorFlow writes a dilated convolution that way, a one-dimensional one with ExpandDims and Squeeze around
the Conv2D. The three compute: pad, convolve with the block shape as the dilation, crop.
"""

import functools
from dataclasses import replace

import numpy as np

from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import Array, DType
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import has_dataflow
from unfreeze.passes.chains import Chains
from unfreeze.passes.rewriting import rewrite

_SYMBOL = 1 << 40
"""An unknown integer is written as its own multiple of this, so that subtracting it from itself cancels."""
_DEEPEST = 8


def fold_dilation(graph: Graph) -> Graph:
    if not any(node.op == "BatchToSpaceND" for node in graph):
        return graph
    return rewrite(graph, functools.partial(_fold, Chains(graph), not has_dataflow(graph)))


def _fold(chains: Chains, may_add_constants: bool, draft: Draft, node: Node) -> Ref | None:
    if node.op != "BatchToSpaceND" or node.controls:
        return None
    squeeze = chains.link(draft, node.inputs[0], "Squeeze")
    conv = chains.link(draft, (squeeze or node).inputs[0], "Conv2D", "DepthwiseConv2dNative")
    if conv is None or not _is_plain(conv):
        return None
    expand = chains.link(draft, conv.inputs[0], "ExpandDims")
    spread = chains.link(draft, (expand or conv).inputs[0], "SpaceToBatchND")
    axes = _block_axes(draft, expand, squeeze)
    if spread is None or axes is None:
        return None
    block, kernel = draft[spread.inputs[1]].value, draft[conv.inputs[1]].shape
    if block is None or block.shape != (len(axes),) or kernel is None or min(kernel) < 1:
        return None
    if squeeze and kernel[2 - axes[0]] != 1:
        return None
    padding = _net_padding(draft, spread.inputs[2], node.inputs[2])
    if padding is None or not np.array_equal(block, draft[node.inputs[1]].value):  # type: ignore[arg-type]
        return None

    dilations = np.ones(4, int)
    dilations[axes] = block
    reach = np.array([kernel[axis - 1] - 1 for axis in axes]) * block
    is_same = np.array_equal(padding, np.stack([reach // 2, reach - reach // 2], axis=1))
    x = spread.inputs[0]
    if padding.any() and not is_same:
        if not may_add_constants:
            return None
        x = draft.op("Pad", x, np.pad(padding, [(1, 1), (0, 0)]).astype(np.int32))
    if expand:
        x = draft.add(replace(expand, name=draft.unique(expand.op), inputs=(x, expand.inputs[1])))
    conv = conv.with_attrs(dilations=dilations.tolist(), padding="SAME" if is_same else "VALID")
    name = draft.unique(conv.op) if squeeze else node.name
    x = draft.add(replace(conv, name=name, inputs=(x, conv.inputs[1])))
    return draft.add(replace(squeeze, name=node.name, inputs=(x,))) if squeeze else x


def _is_plain(conv: Node) -> bool:
    attrs = conv.attrs
    steps = {*attrs["strides"], *attrs["dilations"]}
    return steps == {1} and attrs["padding"] == "VALID" and attrs["data_format"] == "NHWC"


def _block_axes(draft: Draft, expand: Node | None, squeeze: Node | None) -> list[int] | None:
    """The axes of the convolution that the block shape stands for."""
    if expand is None or squeeze is None:
        return [1, 2] if expand is squeeze else None
    added = draft[expand.inputs[1]].value
    axes = [axis % 4 for axis in squeeze.attrs["squeeze_dims"]]
    if added is None or axes not in ([1], [2]) or (added.ravel() % 4).tolist() != axes:
        return None
    return [3 - axes[0]]


def _net_padding(draft: Draft, paddings: Ref, crops: Ref) -> Array | None:
    """The padding less the crops. For open sizes both are computed, but differ by a constant."""
    known: dict[Ref, Array | None] = {}
    added, removed = (_symbolic(draft, ref, known, _DEEPEST) for ref in (paddings, crops))
    if added is None or removed is None or added.shape != removed.shape:
        return None
    net = added - removed
    return net if ((net >= 0) & (net < _SYMBOL // 2)).all() else None


def _symbolic(draft: Draft, ref: Ref, known: dict[Ref, Array | None], depth: int) -> Array | None:
    """A small integer tensor, each element a number, or a symbol plus a number."""
    if ref not in known:
        fact = draft[ref]
        value = fact.holed
        if value is not None and fact.constant is None:
            traced = _traced(draft, ref, known, depth - 1) if depth else None
            first = (len(known) + 1) << 10  # no small tensor has more elements
            value = (
                (first + np.arange(value.size).reshape(value.shape)) * _SYMBOL if traced is None else traced
            )
        known[ref] = value
    return known[ref]


def _traced(draft: Draft, ref: Ref, known: dict[Ref, Array | None], depth: int) -> Array | None:
    node = draft.nodes.get(ref.node)
    if node is None or not draft.facts.is_sound(node):
        return None
    constant = [draft[source].constant is not None for source in node.inputs]
    if not (
        node.op in ("Pack", "Identity")
        or (node.op == "ConcatV2" and constant[-1])
        or (node.op == "StridedSlice" and all(constant[1:]))
        or (node.op in ("Add", "AddV2") and any(constant))
    ):
        return None
    values = [_symbolic(draft, source, known, depth) for source in node.inputs]
    if any(value is None for value in values):
        return None
    bound = draft.facts.bound[node.name]
    return replace(bound, attrs={**bound.attrs, "T": DType.int64}).kernel()(None, values)[0]
