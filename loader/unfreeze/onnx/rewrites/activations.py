"""Recognise activations that a model spells in several ops, so that each is one pass or none."""

import math

import numpy as np

from unfreeze.graph import shapes
from unfreeze.graph.dtypes import DType
from unfreeze.onnx.builder import derived
from unfreeze.onnx.program import Step, Value
from unfreeze.onnx.rewrites.rewriter import Rewriter, either_way

GELU = "com.microsoft:Gelu"
SWISH = "com.microsoft:QuickGelu"
_MOST_FACTORS = 4


def is_near(value: float | None, wanted: float) -> bool:
    """Whether a constant is this number, rounded to float32."""
    return value is not None and math.isclose(value, wanted, rel_tol=2e-7)


def with_number(step: Step | None) -> tuple[Value, float] | None:
    """The inputs of a commutative step, if one is a float32 number that leaves the other's shape alone."""
    for x, number in either_way(step) if step else ():
        if number.dtype is DType.float32 and number.scalar is not None and number.shape is not None:
            fits = not number.shape or (x.shape is not None and len(number.shape) <= len(x.shape))
            if fits and not math.isnan(number.scalar):
                return x, number.scalar
    return None


def bounds_of(step: Step | None) -> tuple[Value, float, float] | None:
    """What a step clips, and to which range."""
    if step and step.op == "Relu":
        return step.inputs[0], 0.0, math.inf
    if step and step.op == "Clip":
        return step.inputs[0], step.inputs[1].scalar, step.inputs[2].scalar
    if step and step.op in ("Min", "Max") and (found := with_number(step)):
        x, bound = found
        return (x, bound, math.inf) if step.op == "Max" else (x, -math.inf, bound)
    return None


def join_bounds(r: Rewriter, step: Step) -> Value | None:
    """Minimum and Maximum with numbers are Clip or Relu, which a convolution can apply."""
    if not (outer := bounds_of(step)):
        return None
    x, low, high = outer
    inner = bounds_of(r.sole_maker(x, "Relu", "Clip"))
    if inner and max(low, inner[1]) <= min(high, inner[2]):
        x, low, high = inner[0], max(low, inner[1]), min(high, inner[2])
    return r.op("Relu", x) if (low, high) == (0, math.inf) else r.op("Clip", x, low, high)


def scaling(step: Step | None) -> tuple[Value, float] | None:
    """What a step multiplies by a number, and that number."""
    if step and step.op == "Neg":
        return step.inputs[0], -1.0
    found = with_number(step) if step and step.op in ("Mul", "Div") else None
    if not step or not found or step.op == "Mul":
        return found
    return (found[0], 1 / found[1]) if found[0] is step.inputs[0] and found[1] else None


def _factors(r: Rewriter, step: Step) -> tuple[list[Value], float]:
    """The tensors and the number whose product a few steps compute."""
    tensors, number, pending = list[Value](), 1.0, [step]
    for _ in range(_MOST_FACTORS):
        if not pending:
            break
        current = pending.pop()
        if scaled := scaling(current):
            operands, number = [scaled[0]], number * scaled[1]
        else:
            operands = current.inputs if current.op == "Mul" else []
            tensors += [] if operands else current.outputs
        for operand in operands:
            maker = r.sole_maker(operand, "Mul", "Div", "Neg")
            pending += [maker] if maker else []
            tensors += [] if maker else [operand]
    return tensors + [left.outputs[0] for left in pending], number


def _ramp(r: Rewriter, value: Value) -> tuple[Value, float, float, float] | None:
    """`x`, `alpha`, `beta` and `top`, if the value is `top * clip(alpha * x + beta, 0, 1)`."""
    if step := r.maker(value, "HardSigmoid"):
        return step.inputs[0], step.attrs["alpha"], step.attrs["beta"], 1.0
    clip = bounds_of(r.maker(value, "Clip"))
    if not clip or clip[1] != 0 or not 0 < clip[2] < math.inf:
        return None
    shifted, top = with_number(r.maker(clip[0], "Add")), clip[2]
    return (shifted[0], 1 / top, shifted[1] / top, top) if shifted else None


def _hard_swish(r: Rewriter, x: Value, number: float) -> Value:
    """The number is seldom quite 1 in a model whose 1/6 was stored as float16."""
    result = r.op("HardSwish", x)
    return result if is_near(number, 1) else r.op("Mul", result, number)


def _multiple_of(r: Rewriter, value: Value, x: Value) -> float | None:
    """The number by which `x` was multiplied to give a value, if it was."""
    number = 1.0
    for _ in range(_MOST_FACTORS):
        if value is not x and (scaled := scaling(r.maker(value, "Mul", "Div", "Neg"))):
            value, number = scaled[0], number * scaled[1]
    return number if value is x else None


def _is_gelu_gate(r: Rewriter, x: Value, gate: Value) -> bool:
    """Whether it is `1 + erf(x / sqrt(2))`."""
    shifted = with_number(r.maker(gate, "Add"))
    erf = r.maker(shifted[0], "Erf") if shifted and shifted[1] == 1 else None
    return erf is not None and is_near(_multiple_of(r, erf.inputs[0], x), math.sqrt(0.5))


def join_gates(r: Rewriter, step: Step) -> Value | None:
    """Hard sigmoid, and the activations that are `x` times a function of `x`."""
    if step.op not in ("Mul", "Div") or step.outputs[0].dtype is not DType.float32:
        return None
    tensors, number = _factors(r, step)
    if not 1e-3 < abs(number) < 1e3:
        return None
    if len(tensors) == 1 and (ramp := _ramp(r, tensors[0])) and is_near(number * ramp[3], 1):
        return r.op("HardSigmoid", ramp[0], alpha=ramp[1], beta=ramp[2])
    if len(tensors) == 1 and (swish := r.sole_maker(tensors[0], "HardSwish")):
        return _hard_swish(r, swish.inputs[0], number)
    for x, gate in (tensors, tensors[::-1]) if len(tensors) == 2 else ():
        sigmoid = r.maker(gate, "Sigmoid")
        if sigmoid and number == 1 and (slope := _multiple_of(r, sigmoid.inputs[0], x)):
            return r.op(SWISH, x, alpha=slope)
        if (ramp := _ramp(r, gate)) and ramp[0] is x and is_near(ramp[1], 1 / 6) and ramp[2] == 0.5:
            return _hard_swish(r, x, number * ramp[3])
        if number == 0.5 and _is_gelu_gate(r, x, gate):
            return r.op(GELU, x)
    return None


def _negative_part(r: Rewriter, value: Value) -> tuple[Value, int] | None:
    """`x` and `sign`, if the value is `sign * min(x, 0)`."""
    bounds = bounds_of(r.maker(value, "Relu", "Clip"))
    if bounds and bounds[1:] == (-math.inf, 0):
        return bounds[0], 1
    negation = r.maker(bounds[0], "Neg") if bounds and bounds[1:] == (0, math.inf) else None
    return (negation.inputs[0], -1) if negation else None


def join_prelu(r: Rewriter, step: Step) -> Value | None:
    """`relu(x) + slopes * min(x, 0)`, or as Keras writes it, `relu(x) + -slopes * relu(-x)`."""
    for positive, negative in either_way(step) if step.op == "Add" else ():
        relu, product = r.maker(positive, "Relu"), r.sole_maker(negative, "Mul")
        for slopes, rest in either_way(product) if relu and product else ():
            x, sign = _negative_part(r, rest) or (rest, 0)
            fits = x.shape is not None and shapes.broadcast(x.shape, slopes.shape) == x.shape
            if relu and sign and relu.inputs == [x] and slopes.constant is not None and fits:
                return r.op(
                    "PRelu", x, slopes if sign > 0 else derived(slopes, slopes.constant.shape, np.negative)
                )
    return None
