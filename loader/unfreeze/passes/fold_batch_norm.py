"""Fold constant per-channel arithmetic into the convolution or matrix product before it.

What follows such an op may be a batch norm in inference mode, or Mul, RealDiv, Add, Sub and BiasAdd by
constants, as Keras 3 spells one. What is left is the op with scaled weights, and one BiasAdd. The weights
are scaled whenever they are read, so they take no memory meanwhile. Constants must be folded first.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import Array, DType
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.tensor import Tensor
from unfreeze.passes.chains import Chains, free_constant
from unfreeze.passes.rewriting import rewrite

_RANKS = {"MatMul": 2, "Conv2D": 4, "DepthwiseConv2dNative": 4, "Conv2DBackpropInput": 4, "Conv3D": 5}
"""The ops whose second input is their weights, with the rank of both those and their result."""
_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_COMMUTING = ("Mul", "Add", "AddV2")
_ARITHMETIC = (*_COMMUTING, "Sub", "RealDiv")


class _Affine(NamedTuple):
    """`x * scale + shift`, for each channel, in float64."""

    scale: Array | None
    shift: Array | None


@dataclass(frozen=True)
class _Layer:
    node: Node
    weights: Tensor
    bias: Array | None

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape in which one number for each output channel lines up with the weights."""
        shape = self.weights.shape
        if self.node.op == "DepthwiseConv2dNative":
            return shape[-2:]
        is_transposed = self.node.op == "Conv2DBackpropInput" or self.node.attrs.get("transpose_b")
        return (shape[-2], 1) if is_transposed else shape[-1:]

    @property
    def channels(self) -> int:
        return int(np.prod(self.channel_shape))

    def per_channel(self, tensor: Tensor) -> Array | None:
        """A constant that is broadcast against the result, if it varies along the channels alone."""
        rank = _RANKS[self.node.op]
        if len(tensor.shape) > rank:
            return None
        shape = (1,) * (rank - len(tensor.shape)) + tensor.shape
        along = shape[1 if _channels_first(self.node) else -1]
        if tensor.size != along or along not in (1, self.channels):
            return None
        return np.broadcast_to(tensor.read().astype(np.float64).ravel(), self.channels)


def fold_batch_norm(graph: Graph) -> Graph:
    if not any(node.op in _RANKS for node in graph):
        return graph
    return rewrite(graph, functools.partial(_fold, Chains(graph)))


def _fold(chains: Chains, draft: Draft, node: Node) -> Ref | None:
    if node.controls or node.op not in (*_ARITHMETIC, *_BATCH_NORMS, "BiasAdd"):
        return None
    if node.op in _BATCH_NORMS and any(chains.readers[Ref(node.name, port)] for port in range(1, 6)):
        return None
    data, *others = node.inputs
    if node.op in _COMMUTING and free_constant(draft, data) is not None:
        data, others = others[0], [data]
    constants = [tensor for ref in others if (tensor := free_constant(draft, ref)) is not None]
    layer = _layer_behind(chains, draft, data) if len(constants) == len(others) else None
    if layer is None or (node.op == "BiasAdd" and layer.bias is None):
        return None
    with np.errstate(all="ignore"):
        affine = _affine(node, constants, layer)
    if affine is None or not all(part is None or _fits(part, layer.weights.dtype) for part in affine):
        return None
    if affine.scale is not None and chains.readers[layer.node.inputs[1]] > 1:
        return None  # shared weights would be stored once more for each use
    return _rebuild(draft, node.name, layer, affine)


def _channels_first(node: Node) -> bool:
    return bool(node.attrs.get("data_format", "").startswith("NC"))


def _fits(values: Array, dtype: DType) -> bool:
    return bool((np.abs(values) <= np.finfo(dtype.numpy).max).all())


def _layer_behind(chains: Chains, draft: Draft, ref: Ref) -> _Layer | None:
    add = chains.link(draft, ref, "BiasAdd")
    node = chains.link(draft, add.inputs[0] if add else ref, *_RANKS)
    weights = free_constant(draft, node.inputs[1]) if node else None
    if not node or not weights or weights.dtype not in (DType.float32, DType.float64):
        return None
    if len(weights.shape) != _RANKS[node.op]:
        return None
    if add is None:
        return _Layer(node, weights, None)
    bias = free_constant(draft, add.inputs[1])
    if bias is None or _channels_first(add) != _channels_first(node):
        return None
    layer = _Layer(node, weights, bias.read().astype(np.float64))
    return layer if bias.shape == (layer.channels,) else None


def _affine(node: Node, constants: list[Tensor], layer: _Layer) -> _Affine | None:
    if node.op in _ARITHMETIC:
        values = layer.per_channel(constants[0])
        if values is None:
            return None
        if node.op in ("Mul", "RealDiv"):
            return _Affine(values if node.op == "Mul" else 1 / values, None)
        return _Affine(None, -values if node.op == "Sub" else values)
    if node.attrs.get("is_training") or _channels_first(node) != _channels_first(layer.node):
        return None
    if any(tensor.shape != (layer.channels,) for tensor in constants):
        return None
    vectors = [tensor.read().astype(np.float64) for tensor in constants]
    if node.op == "BiasAdd":
        return _Affine(None, vectors[0])
    gamma, beta, mean, variance = vectors
    scale = gamma / np.sqrt(variance + node.attrs["epsilon"])
    return _Affine(scale, beta - mean * scale)


def _rebuild(draft: Draft, name: str, layer: _Layer, affine: _Affine) -> Ref:
    node, weights, bias = layer.node, layer.weights, layer.bias
    if bias is not None and affine.scale is not None:
        bias = bias * affine.scale
    if affine.shift is not None:
        bias = affine.shift if bias is None else bias + affine.shift
    result = Ref(node.name)
    if affine.scale is not None:
        factors = affine.scale.reshape(layer.channel_shape).astype(weights.dtype.numpy)
        scaled = Tensor(weights.dtype, weights.shape, lambda: weights.read() * factors)
        # The weights have no other reader. They keep their name, by which a user picks those to quantize.
        draft.const(scaled, name=draft.nodes.pop(node.inputs[1].node).name)
        result = draft.add(replace(node, name=name if bias is None else draft.unique(node.op)))
    if bias is None:
        return result
    vector = draft.const(bias, weights.dtype, name=draft.unique("bias"))
    return draft.op(
        "BiasAdd", result, vector, name=name, data_format="NCHW" if _channels_first(node) else "NHWC"
    )
