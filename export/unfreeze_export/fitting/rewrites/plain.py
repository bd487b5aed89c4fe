"""TensorFlow.js's own ops, and fused ops, in plain TensorFlow ops."""

import math

from unfreeze.graph.ir import Node, Ref
from unfreeze_export.fitting.kit import Unfit
from unfreeze_export.fitting.rules import Fitter, Result, Rules

RULES = Rules()
PRELU = Rules()
"""Apart, since a graph model keeps it."""

_CONVOLUTION_ATTRS = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
_UNFUSED = {
    "_FusedConv2D": ("Conv2D", _CONVOLUTION_ATTRS),
    "FusedDepthwiseConv2dNative": ("DepthwiseConv2dNative", _CONVOLUTION_ATTRS),
    "_FusedDepthwiseConv2dNative": ("DepthwiseConv2dNative", _CONVOLUTION_ATTRS),
    "_FusedMatMul": ("MatMul", ("transpose_a", "transpose_b")),
}


@RULES(*_UNFUSED)
def unfuse(k: Fitter, node: Node) -> Result:
    op, names = _UNFUSED[node.op]
    x, weights, *extras = node.inputs
    y = k.op(op, x, weights, **{name: node.attrs[name] for name in names if name in node.attrs})
    for step in node.attrs["fused_ops"]:
        y = _fused_step(k, node, step, y, extras)
    return y


def _fused_step(k: Fitter, node: Node, step: str, y: Ref, extras: list[Ref]) -> Ref:
    layout = node.attrs.get("data_format", "NHWC")
    match step:
        case "NoOp":
            return y
        case "BiasAdd" if k[extras[0]].rank in (1, None):
            return k.op("BiasAdd", y, extras.pop(0), data_format=layout)
        case "BiasAdd" | "Add" | "Prelu":
            extra = extras.pop(0)
            if layout == "NCHW" and k.rank(extra) == 1:
                extra = k.with_rank(extra, 3, axis=-1)
            return k.op("Prelu" if step == "Prelu" else "AddV2", y, extra)
        case "GeluExact":
            return _gelu(k, y, k.op("Erf", k.op("Mul", y, math.sqrt(0.5))))
        case "GeluApproximate":
            cubic = k.op("Mul", y, k.op("AddV2", k.op("Mul", k.op("Square", y), 0.044715), 1))
            return _gelu(k, y, k.op("Tanh", k.op("Mul", cubic, math.sqrt(2 / math.pi))))
        case "LeakyRelu":
            return k.op(step, y, alpha=node.attrs.get("leakyrelu_alpha", 0.2))
        case "Relu" | "Relu6" | "Elu" | "Sigmoid" | "Tanh":
            return k.op(step, y)
        case "FusedBatchNorm":
            norm = {"epsilon": node.attrs["epsilon"], "data_format": layout, "is_training": False}
            return k.op(step, y, *(extras.pop(0) for _ in range(4)), **norm)
    raise Unfit(f"it fuses {step}")


def _gelu(k: Fitter, x: Ref, gate: Ref) -> Ref:
    return k.op("Mul", k.op("Mul", x, 0.5), k.op("AddV2", gate, 1))


@PRELU("Prelu")
def prelu(k: Fitter, node: Node) -> Result:
    x, alpha = node.inputs
    return k.op("AddV2", k.op("Relu", x), k.op("Mul", alpha, k.op("Minimum", x, 0)))


@RULES("DepthwiseConv2d")
def depthwise(k: Fitter, node: Node) -> Result:
    return k.again(node, op="DepthwiseConv2dNative")


@RULES("Conv1D")
def conv_1d(k: Fitter, node: Node) -> Result:
    x, kernel = node.inputs
    y = k.op(
        "Conv2D",
        k.expand(x, 1),
        k.expand(kernel, 0),
        strides=[1, 1, node.attrs["stride"], 1],
        dilations=[1, 1, node.attrs["dilation"], 1],
        padding=node.attrs["padding"].upper(),
    )
    return k.op("Squeeze", y, squeeze_dims=[1])


@RULES("Zeros", "Ones")
def filled(k: Fitter, node: Node) -> Result:
    return k.op("Fill", node.inputs[0], k.const(int(node.op == "Ones"), node.attrs["T"]))
