"""Activations and special functions."""

import numpy as np

from unfreeze.graph.ir import Node
from unfreeze_export.fitting.kit import Unfit
from unfreeze_export.fitting.rules import Fitter, Result, Rules

RULES = Rules()

# A Chebyshev fit of log(erfc(x) / t) + x^2 in t = 1 / (1 + x / 2), highest power first, good to 1.2e-7.
_ERFC = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


@RULES("Erfc")
def erfc(k: Fitter, node: Node) -> Result:
    (x,) = node.inputs
    if set(k.readers(node)) == {"Mul"}:  # GELU, in which the far tail counts for nothing
        return k.op("Sub", 1, k.op("Erf", x))
    t = k.op("RealDiv", 2, k.op("AddV2", k.op("Abs", x), 2))
    series = k.const(_ERFC[0])
    for coefficient in _ERFC[1:]:
        series = k.op("AddV2", k.op("Mul", series, t), coefficient)
    tail = k.op("Mul", t, k.op("Exp", k.op("Sub", series, k.op("Square", x))))
    return k.select(k.op("Less", x, 0), k.op("Sub", 2, tail), tail)


@RULES("Erf")
def erf(k: Fitter, node: Node) -> Result:
    (x,) = node.inputs
    return k.op("Mul", k.op("Sign", x), k.op("Erf", k.op("Abs", x))) if node.attrs["T"] == "float32" else None


@RULES("LeakyRelu")
def leaky_relu(k: Fitter, node: Node) -> Result:
    (x,) = node.inputs
    return k.select(k.op("Greater", x, 0), x, k.op("Mul", x, node.attrs["alpha"]))


@RULES("Softmax")
def softmax(k: Fitter, node: Node) -> Result:
    """0.15 takes exp(x - logsumexp(x)), so a row of large logits, as a mask leaves, does not sum to 1."""
    (x,) = node.inputs
    powers = k.op("Exp", k.op("Sub", x, k.op("Max", x, [-1], keep_dims=True)))
    return k.op("RealDiv", powers, k.op("Sum", powers, [-1], keep_dims=True))


@RULES("Softsign")
def softsign(k: Fitter, node: Node) -> Result:
    (x,) = node.inputs
    return k.op("RealDiv", x, k.op("AddV2", k.op("Abs", x), 1))


@RULES("L2Loss")
def l2_loss(k: Fitter, node: Node) -> Result:
    return k.op("Mul", k.op("Sum", k.op("Square", k.flat(node.inputs[0])), [0]), 0.5)


@RULES("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(k: Fitter, node: Node) -> Result:
    x, *bounds = node.inputs
    given = [k.value(bound) for bound in bounds] or [node.attrs["min"], node.attrs["max"]]
    low, high = (np.asarray(bound, np.float32) for bound in given)
    if not (low < high).all():
        raise Unfit("its range is empty")
    first, last = np.float32(node.attrs["narrow_range"]), np.float32(2 ** node.attrs["num_bits"] - 1)
    scale = (high - low) / (last - first)
    zero = np.clip(np.floor(first - low / scale + np.float32(0.5)), first, last)
    low, high = (first - zero) * scale, (last - zero) * scale
    shifted = k.op("Sub", k.op("Maximum", k.op("Minimum", x, high), low), low)
    steps = k.op("Floor", k.op("AddV2", k.op("Mul", shifted, (last - first) / (high - low)), 0.5))
    return k.op("AddV2", k.op("Mul", steps, scale), low)
