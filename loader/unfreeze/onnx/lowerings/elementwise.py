"""Arithmetic, comparisons and casts. All of them work in whatever order their inputs are held."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from unfreeze.graph import shapes
from unfreeze.graph.dtypes import DType
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held, natural
from unfreeze.onnx.lowerings.table import ANY, BOOL, FLOAT, FLOATS, NUMBERS, check_equal, lowers, need
from unfreeze.onnx.program import ELEMENT_TYPES, Value
from unfreeze.onnx.sizes import size_at

Formula: TypeAlias = Callable[..., Value]


def apply(b: Builder, formula: Formula | str, *inputs: Held) -> Held:
    """A formula on values, or one ONNX op, applied to tensors that broadcast."""
    order, values = b.aligned(*inputs)
    return Held(b.op(formula, *values) if isinstance(formula, str) else formula(b, *values), order)


def elementwise(*ops: str, dtypes: Collection[DType]) -> Callable[[Formula], Formula]:
    """Declare ops that have no attributes by their formula."""

    def declare(formula: Formula) -> Formula:
        lowers(*ops, dtypes=dtypes)(lambda b, *inputs: apply(b, formula, *inputs))
        return formula

    return declare


def directly(names: str, dtypes: Collection[DType]) -> None:
    """Declare ops that are one ONNX op, each as `Name` or `TensorFlowName=OnnxName`."""

    def lowering(op: str) -> Callable[..., Held]:
        return lambda b, *inputs: apply(b, op, *inputs)

    for name in names.split():
        lowers(name.partition("=")[0], dtypes=dtypes)(lowering(name.rpartition("=")[2]))


directly("Add AddV2=Add Sub Mul Neg Abs Sign", NUMBERS)
directly("Less LessEqual=LessOrEqual Greater GreaterEqual=GreaterOrEqual", NUMBERS)
directly("Floor Ceil Round Rint=Round Sqrt Exp Log Reciprocal Inv=Reciprocal IsNan=IsNaN IsInf", FLOATS)
directly("Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Tanh Pow", FLOAT)
directly("LogicalAnd=And LogicalOr=Or LogicalNot=Not", BOOL)
# ONNX has no Erfc, and ONNX Runtime's Sigmoid has no tail: `rewrites.tails` settles both.
directly("Sigmoid Erfc", FLOAT)


def check_same_shape(b: Builder, x: Held, y: Held) -> None:
    """Where TensorFlow does not broadcast, but ONNX would."""
    need(x.rank == y.rank, "its inputs differ in rank")
    for axis in range(x.rank):
        check_equal(b, size_at(b, x, axis), size_at(b, y, axis), "its inputs differ in shape")


@lowers("AddN", dtypes=NUMBERS)
def add_n(b: Builder, inputs: list[Held]) -> Held:
    for x in inputs[1:]:
        check_same_shape(b, inputs[0], x)
    return functools.reduce(lambda x, y: apply(b, "Add", x, y), inputs)


def _extreme(b: Builder, op: str, x: Value, y: Value) -> Value:
    if x.dtype is DType.int64:  # some builds compare only the low halves
        return b.op("Where", b.op("Greater" if op == "Max" else "Less", x, y), x, y)
    return b.op(op, x, y)


@elementwise("Maximum", dtypes=NUMBERS)
def maximum(b: Builder, x: Value, y: Value) -> Value:
    return _extreme(b, "Max", x, y)


@elementwise("Minimum", dtypes=NUMBERS)
def minimum(b: Builder, x: Value, y: Value) -> Value:
    return _extreme(b, "Min", x, y)


@lowers("ClipByValue", dtypes=NUMBERS)
def clip_by_value(b: Builder, x: Held, low: Held, high: Held) -> Held:
    for bound in (low, high):
        if bound.rank:
            check_same_shape(b, x, bound)
    return apply(b, maximum, apply(b, minimum, x, high), low)


@elementwise("Square", dtypes=NUMBERS)
def square(b: Builder, x: Value) -> Value:
    return b.op("Mul", x, x)


@elementwise("SquaredDifference", dtypes=NUMBERS)
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    return square(b, b.op("Sub", x, y))


@elementwise("Rsqrt", dtypes=FLOATS)
def rsqrt(b: Builder, x: Value) -> Value:
    return b.op("Reciprocal", b.op("Sqrt", x))


@elementwise("Log1p", dtypes=FLOAT)
def log1p(b: Builder, x: Value) -> Value:
    wide = b.op("Log", b.op("Add", b.cast(x, DType.float64), 1))
    return b.op("Where", b.op("Less", b.op("Abs", x), 1e-8), x, b.cast(wide, x.dtype))


@elementwise("Expm1", dtypes=FLOAT)
def expm1(b: Builder, x: Value) -> Value:
    wide = b.op("Sub", b.op("Exp", b.cast(x, DType.float64)), 1)
    return b.op("Where", b.op("Less", b.op("Abs", x), 1e-8), x, b.cast(wide, x.dtype))


@elementwise("IsFinite", dtypes=FLOATS)
def is_finite(b: Builder, x: Value) -> Value:
    return b.op("Less", b.op("Abs", x), math.inf)


def _sign_bit(b: Builder, x: Value) -> Value:
    return b.op("Or", b.op("Less", x, 0), b.op("Less", b.op("Reciprocal", x), 0))


@elementwise("Atan2", dtypes=FLOAT)
def atan2(b: Builder, y: Value, x: Value) -> Value:
    across, up = b.op("Abs", x), b.op("Abs", y)
    # Two zeros and two infinities have no quotient.
    slope = b.op("Where", b.op("Equal", up, across), b.op("Sign", up), b.op("Div", up, across))
    angle = b.op("Atan", slope)
    angle = b.op("Where", _sign_bit(b, x), b.op("Sub", math.pi, angle), angle)
    return b.op("Mul", angle, b.op("Where", _sign_bit(b, y), -1, 1, dtype=y.dtype))


def _is_float(x: Value) -> bool:
    return x.dtype in FLOATS


@elementwise("Div", dtypes=NUMBERS)
def divide(b: Builder, x: Value, y: Value) -> Value:
    """Integers are rounded towards zero."""
    if _is_float(x) or (y.constant is not None and not np.isin(y.constant.read(), (0, -1)).any()):
        return b.op("Div", x, y)
    # Dividing by 0, or the least integer by -1, can kill the process.
    b.fail_if(b.op("Equal", y, 0), "integer division by zero")
    is_unsafe = b.op("Or", b.op("Equal", y, 0), b.op("Equal", y, -1))
    return b.op("Where", is_unsafe, b.op("Neg", x), b.op("Div", x, b.op("Where", is_unsafe, 1, y)))


elementwise("RealDiv", dtypes=FLOATS)(divide)


@elementwise("Mod", "TruncateMod", dtypes=NUMBERS)
def remainder(b: Builder, x: Value, y: Value) -> Value:
    """With the sign of `x`."""
    return b.op("Mod", x, y, fmod=1) if _is_float(x) else b.op("Sub", x, b.op("Mul", divide(b, x, y), y))


def _was_rounded_up(b: Builder, rest: Value, y: Value) -> Value:
    signs_differ = b.op("Xor", b.op("Less", rest, 0), b.op("Less", y, 0))
    return b.op("And", signs_differ, b.op("Not", b.op("Equal", rest, 0)))


@elementwise("FloorMod", dtypes=NUMBERS)
def floor_mod(b: Builder, x: Value, y: Value) -> Value:
    rest = remainder(b, x, y)
    return b.op("Where", _was_rounded_up(b, rest, y), b.op("Add", rest, y), rest)


@elementwise("FloorDiv", dtypes=NUMBERS)
def floor_div(b: Builder, x: Value, y: Value) -> Value:
    quotient = divide(b, x, y)
    if _is_float(x):
        return b.op("Floor", quotient)
    rest = b.op("Sub", x, b.op("Mul", quotient, y))
    return b.op("Sub", quotient, b.cast(_was_rounded_up(b, rest, y), x.dtype))


@elementwise("DivNoNan", dtypes=FLOATS)
def div_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.op("Where", b.op("Equal", y, 0), 0, b.op("Div", x, y))


@elementwise("MulNoNan", dtypes=FLOATS)
def mul_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.op("Where", b.op("Equal", y, 0), 0, b.op("Mul", x, y))


@lowers("Equal", dtypes=NUMBERS | BOOL)
def equal(b: Builder, x: Held, y: Held, *, incompatible_shape_error: bool = True) -> Held:
    surely_fit = 0 in (x.rank, y.rank) or (x.shape == y.shape and shapes.is_known(x.shape))
    need(incompatible_shape_error or surely_fit, "its inputs may not broadcast")
    return apply(b, "Equal", x, y)


@lowers("NotEqual", dtypes=NUMBERS | BOOL)
def not_equal(b: Builder, x: Held, y: Held, *, incompatible_shape_error: bool = True) -> Held:
    return apply(b, "Not", equal(b, x, y, incompatible_shape_error=incompatible_shape_error))


@elementwise("SelectV2", dtypes=ANY)
def choose(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    if x.dtype is DType.bool_:
        return b.op("Or", b.op("And", condition, x), b.op("And", b.op("Not", condition), y))
    return b.op("Where", condition, x, y)


@lowers("Select")
def select(b: Builder, condition: Held, x: Held, y: Held) -> Held:
    check_same_shape(b, x, y)
    if condition.rank == 1 and x.rank > 1:
        check_equal(b, size_at(b, condition, 0), size_at(b, x, 0), "its condition has the wrong length")
        condition = Held(b.unsqueeze(condition.value, range(1, x.rank)), natural(x.rank))
    elif condition.rank:
        check_same_shape(b, condition, x)
    return apply(b, choose, condition, x, y)


@lowers("Cast")
def cast(b: Builder, x: Held, *, attrs: dict[str, Any]) -> Held:
    need(attrs["DstT"] in ELEMENT_TYPES, f"tensors of type {attrs['DstT']} are not compiled")
    need(not attrs.get("Truncate") or x.dtype is not DType.float64, "it truncates")
    return x.like(b.cast(x.value, attrs["DstT"]))
