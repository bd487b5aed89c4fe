"""Fold into a convolution or a pool the padding before it, and the scaling and shifting after it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from unfreeze.graph.dtypes import Array, DType
from unfreeze.onnx.builder import derived
from unfreeze.onnx.program import Step, Value
from unfreeze.onnx.rewrites.activations import bounds_of, scaling
from unfreeze.onnx.rewrites.rewriter import Rewriter, either_way


def per_channel(constant: Value, x: Value) -> Array | None:
    """One finite number for each channel of `x`, if a constant that is broadcast against it is just that."""
    if constant.constant is None or x.shape is None or x.dtype is not DType.float32 or len(x.shape) < 3:
        return None
    shape = (1,) * (len(x.shape) - len(constant.constant.shape)) + constant.constant.shape
    if len(shape) != len(x.shape) or x.shape[1] < 0 or {shape[0], *shape[2:]} != {1}:
        return None
    values = constant.constant.read().ravel()
    if values.size not in (1, x.shape[1]) or not np.isfinite(values).all():
        return None
    return np.broadcast_to(values, x.shape[1])


@dataclass(frozen=True)
class Affine:
    """`x * scale + shift`, channel by channel."""

    x: Value
    scale: Array
    shift: Array

    @staticmethod
    def of(step: Step) -> Affine | None:
        for x, constant in either_way(step) if step.op in ("Add", "Sub", "Mul", "Div") else ():
            values = per_channel(constant, x)
            if values is None:
                continue
            ones, zeros, comes_first = np.ones_like(values), np.zeros_like(values), x is step.inputs[0]
            if step.op == "Add":
                return Affine(x, ones, values)
            if step.op == "Sub":
                return Affine(x, ones, -values) if comes_first else Affine(x, -ones, values)
            if step.op == "Mul":
                return Affine(x, values, zeros)
            if comes_first and (np.abs(values) > 1e-30).all():
                return Affine(x, 1 / values, zeros)
        return None

    def folded(self, weights: Value, bias: Value | None) -> tuple[Value, Value]:
        """The constant weights and bias of a convolution that does this too."""
        assert weights.shape is not None
        if (self.scale != 1).any():
            scale = self.scale.reshape(-1, *[1] * (len(weights.shape) - 1))
            weights = derived(weights, weights.shape, lambda array: array * scale)
        shift = self.shift + bias.constant.read() * self.scale if bias and bias.constant else self.shift
        return weights, Value.of(shift, DType.float32)


def fold_affine(r: Rewriter, step: Step) -> Value | None:
    """Biases and batch normalization."""
    affine = Affine.of(step)
    conv = r.sole_maker(affine.x, "Conv") if affine else None
    if not affine or not conv or any(value.constant is None for value in conv.inputs[1:]):
        return None
    x, weights, *bias = conv.inputs
    r.origin = conv.origin
    return r.op("Conv", x, *affine.folded(weights, next(iter(bias), None)), **conv.attrs)


def fold_factor(r: Rewriter, step: Step) -> Value | None:
    """Move a moderate factor on through what is linear, until a convolution takes it into its weights."""
    if step.op not in ("Conv", "ReduceMean", "AveragePool", "Mul"):
        return None
    for x in step.inputs if step.op == "Mul" else step.inputs[:1]:
        found = scaling(r.maker(x, "Mul"))
        if not found or not 0.5 < found[1] < 2:
            continue
        unscaled, factor = found
        if step.op == "Conv" and (weights := step.inputs[1]).constant:
            scaled = derived(weights, weights.constant.shape, functools.partial(np.multiply, factor))
            return r.op("Conv", unscaled, scaled, *step.inputs[2:], **step.attrs)
        if step.op != "Conv" and step.inputs.count(x) == 1 and r.maker(unscaled, "HardSwish"):
            inputs = (unscaled if value is x else value for value in step.inputs)
            return r.op("Mul", r.op(step.op, *inputs, shape=step.outputs[0].shape, **step.attrs), factor)
    return None


def _is_at_least(r: Rewriter, x: Value, number: float) -> bool:
    bounds = bounds_of(r.maker(x, "Relu", "Clip"))
    return number == -np.inf or (bounds is not None and bounds[1] >= number)


def _padding_of(r: Rewriter, value: Value) -> tuple[Value, list[int], Array, float] | None:
    """For a constant Pad, perhaps transposed: its input, the permutation, the amounts and the filler."""
    transpose = r.maker(value, "Transpose")
    pad = r.maker(transpose.inputs[0] if transpose else value, "Pad")
    if not pad or len(pad.inputs) < 3 or pad.inputs[1].constant is None or pad.inputs[2].scalar is None:
        return None
    amounts = pad.inputs[1].constant.read().reshape(2, -1)
    perm = transpose.attrs["perm"] if transpose else list(range(amounts.shape[1]))
    return pad.inputs[0], perm, amounts[:, perm], pad.inputs[2].scalar


def fold_padding(r: Rewriter, step: Step) -> Value | None:
    found = (
        _padding_of(r, step.inputs[0]) if step.op in ("Conv", "MaxPool") and "pads" in step.attrs else None
    )
    if not found:
        return None
    x, perm, amounts, filler = found
    pads = (amounts[:, 2:].ravel() + step.attrs["pads"]).tolist()
    if amounts[:, :2].any() or amounts.min() < 0:
        return None
    if step.op == "Conv":
        is_same = filler == 0
    else:  # a pool skips its padding, which is the same only if that could never win
        is_same = _is_at_least(r, x, filler) and np.less(pads, step.attrs["kernel_shape"] * 2).all()
    if not is_same:
        return None
    return r.op(step.op, r.transpose(x, perm), *step.inputs[1:], **{**step.attrs, "pads": pads})
