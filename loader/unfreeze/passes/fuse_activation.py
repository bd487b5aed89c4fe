"""Fuse a convolution or matrix product with its bias and its activation, into TensorFlow.js's fused ops.

Only what TensorFlow.js computes rightly is fused: float32, channels last, and no LeakyRelu after a
depthwise convolution, where it gives NaN.
"""

import functools

from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import DType
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.registry import REGISTRY
from unfreeze.passes.chains import Chains
from unfreeze.passes.rewriting import rewrite

_FUSED = {
    "Conv2D": "_FusedConv2D",
    "DepthwiseConv2dNative": "FusedDepthwiseConv2dNative",
    "MatMul": "_FusedMatMul",
}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "LeakyRelu", "Prelu")
_KEPT_ATTRS = (
    "strides",
    "padding",
    "explicit_paddings",
    "dilations",
    "data_format",
    "transpose_a",
    "transpose_b",
)


def fuse_activation(graph: Graph) -> Graph:
    if not any(node.op in _FUSED or node.op in _FUSED.values() for node in graph):
        return graph
    return rewrite(graph, functools.partial(_fuse, Chains(graph)))


def _fuse(chains: Chains, draft: Draft, node: Node) -> Ref | None:
    if node.controls or draft[Ref(node.name)].dtype is not DType.float32:
        return None
    if node.op == "BiasAdd" and node.attrs["data_format"] == "NHWC":
        layer = chains.link(draft, node.inputs[0], *_FUSED)
        if layer and layer.attrs.get("data_format", "NHWC") == "NHWC" and draft[node.inputs[1]].rank == 1:
            return _fused(draft, node.name, layer, [node.inputs[1]], fused_ops=["BiasAdd"])
    elif node.op in _ACTIVATIONS:
        layer = chains.link(draft, node.inputs[0], *_FUSED.values())
        if layer and layer.attrs["fused_ops"] == ["BiasAdd"] and _may_follow(draft, layer, node):
            alpha = {"leakyrelu_alpha": node.attrs["alpha"]} if node.op == "LeakyRelu" else {}
            extras = [*layer.inputs[2:], *node.inputs[1:]]
            return _fused(draft, node.name, layer, extras, fused_ops=["BiasAdd", node.op], **alpha)
    return None


def _may_follow(draft: Draft, layer: Node, activation: Node) -> bool:
    if activation.op == "LeakyRelu":
        return layer.op != "FusedDepthwiseConv2dNative"
    if activation.op != "Prelu":
        return True
    channels = draft[layer.inputs[2]].dim(0)
    per_channel = [(channels,)] if layer.op == "_FusedMatMul" else [(channels,), (1, 1, channels)]
    return channels > 0 and draft[activation.inputs[1]].shape in per_channel


def _fused(draft: Draft, name: str, layer: Node, extras: list[Ref], **attrs: object) -> Ref:
    op = _FUSED.get(layer.op, layer.op)
    attrs |= {key: layer.attrs[key] for key in _KEPT_ATTRS if key in layer.attrs}
    attrs |= {"T": DType.float32, "num_args": len(extras)}
    if op == "_FusedConv2D":
        attrs["TArgs"] = [DType.float32] * len(extras)
    return draft.add(Node(name, op, (*layer.inputs[:2], *extras), REGISTRY.lookup(op).with_defaults(attrs)))
