"""Activations, biases, and what the fused ops apply after their convolution or product."""

from typing import Any

from unfreeze.graph import shapes
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held, natural
from unfreeze.onnx.lowerings.elementwise import apply, directly, elementwise
from unfreeze.onnx.lowerings.table import FLOAT, FLOATS, LOWERINGS, NUMBERS, check_equal, lowers, need
from unfreeze.onnx.program import Value
from unfreeze.onnx.sizes import size_at

directly("Relu Elu Selu Softplus Softsign", FLOAT)


@elementwise("Relu6", dtypes=FLOAT)
def relu6(b: Builder, x: Value) -> Value:
    return b.op("Clip", x, 0, 6)


@lowers("LeakyRelu", dtypes=FLOAT)
def leaky_relu(b: Builder, x: Held, *, alpha: float) -> Held:
    return x.like(b.op("LeakyRelu", x.value, alpha=float(alpha)))


@elementwise("Prelu", dtypes=FLOAT)
def prelu(b: Builder, x: Value, alpha: Value) -> Value:
    if shapes.is_known(alpha.shape) and shapes.broadcast(x.shape, alpha.shape) == x.shape:
        return b.op("PRelu", x, alpha)
    return b.op("Where", b.op("Less", x, 0), b.op("Mul", x, alpha), x)


@lowers("Softmax", dtypes=FLOATS)
def softmax(b: Builder, x: Held) -> Value:
    need(x.rank, "its input is a scalar")
    return b.op("Softmax", x, axis=-1)


@lowers("LogSoftmax", dtypes=FLOATS)
def log_softmax(b: Builder, x: Held) -> Value:
    need(x.rank, "its input is a scalar")
    return b.op("LogSoftmax", x, axis=-1)


def per_channel(b: Builder, vector: Held, x: Held, data_format: str) -> Held:
    """A vector with one element for each channel of `x`, shaped to broadcast against it."""
    need(vector.rank == 1 and x.rank >= 2, "it needs one value for each channel")
    axis = 1 if data_format.startswith("NC") else x.rank - 1
    check_equal(b, size_at(b, vector, 0), size_at(b, x, axis), "it needs one value for each channel")
    return Held(b.unsqueeze(vector.value, range(1, x.rank - axis)), natural(x.rank - axis))


@lowers("BiasAdd", "BiasAddV1", dtypes=NUMBERS)
def bias_add(b: Builder, x: Held, bias: Held, *, data_format: str = "NHWC") -> Held:
    return apply(b, "Add", x, per_channel(b, bias, x, data_format))


def apply_fused(b: Builder, x: Held, args: list[Held], attrs: dict[str, Any]) -> Held:
    """A bias or none, and then at most one activation."""
    first, *rest = attrs["fused_ops"] or ["NoOp"]
    activation = "+".join(rest)
    need(first in ("BiasAdd", "NoOp"), f"it fuses {first}")
    need(
        activation in ("", "Relu", "Relu6", "Elu", "Sigmoid", "Tanh", "LeakyRelu", "Prelu"),
        f"it fuses {rest}",
    )
    need(len(args) == (first == "BiasAdd") + (activation == "Prelu"), "it has the wrong number of arguments")
    data_format = attrs.get("data_format", "NHWC")
    if first == "BiasAdd" and args[0].rank == x.rank:  # the converter fuses any Add under this name
        x = apply(b, "Add", x, args[0])
    elif first == "BiasAdd":
        x = bias_add(b, x, args[0], data_format=data_format)
    if activation == "Prelu":
        need(data_format == "NHWC" and args[-1].rank <= x.rank, "its slopes are not for the last axes")
        return apply(b, prelu, x, args[-1])
    if activation == "LeakyRelu":
        return leaky_relu(b, x, alpha=attrs.get("leakyrelu_alpha", 0.2))
    return LOWERINGS[activation].function(b, x) if activation else x
