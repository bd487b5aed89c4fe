"""Arithmetic on the elements of tensors that broadcast together."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from unfreeze.graph import shapes
from unfreeze.graph.dtypes import Array
from unfreeze.graph.facts import HOLE, Fact
from unfreeze.graph.registry import op
from unfreeze.graph.shapes import Shape
from unfreeze.graph.tensor import SMALL
from unfreeze.ops.common import broadcast, unchanged
from unfreeze.ops.numerics import FLOAT, INEXACT, INTEGER, NUMBER, REAL, is_integer, widened, widening
from unfreeze.ops.variants import added

Binary = Callable[[Array, Array], Any]


def _divisor(x: Array, y: Array) -> Array:
    if is_integer(y) and x.size and not y.all():
        raise ValueError("integer division by zero")
    return y


def truncate_divide(x: Array, y: Array) -> Array:
    if is_integer(x):
        return (x - np.fmod(x, _divisor(x, y))) // y
    return np.trunc(x / y) if x.dtype.kind == "f" else x / y


def _floor_divide(x: Array, y: Array) -> Array:
    # Not `//` for floats, which makes 1 // 0.1 nine where TensorFlow floors the rounded quotient.
    return x // _divisor(x, y) if is_integer(x) else np.floor(x / y)


def _squared_difference(x: Array, y: Array) -> Array:
    difference = x - y
    return difference * (np.conj(difference) if x.dtype.kind == "c" else difference)


def _shift(x: Array, y: Array) -> Array:
    return np.clip(y, 0, 8 * x.itemsize - 1).astype(x.dtype)


def _following_sizes(function: Binary) -> Callable[[Fact, Fact], Fact | Shape]:
    """A shape function that also computes on vectors of sizes of which only some are known."""

    def infer(x: Fact, y: Fact) -> Fact | Shape:
        shape = broadcast(x, y)
        if (x.partial is None and y.partial is None) or shapes.size_of(shape) > SMALL:
            return shape
        a, b = x.holed, y.holed
        if a is None or b is None or x.dtype is None:
            return shape
        holes = (a == HOLE) | (b == HOLE)
        with np.errstate(all="ignore"):
            result = function(*(np.where(holes, 1, v).astype(x.dtype.numpy) for v in (a, b)))
        return Fact.of_ints(np.where(holes, HOLE, np.asarray(result, np.int64)), x.dtype)

    return infer


_FUNCTIONS: dict[str, dict[str, Binary]] = {
    "T: {realnumbertype, complex, string}": {"Add": np.add, "AddV2": np.add},
    NUMBER: {
        "Div": lambda x, y: truncate_divide(x, y) if is_integer(x) else x / y,
        "Mul": np.multiply,
        "Pow": np.power,
        "SquaredDifference": _squared_difference,
        "Sub": np.subtract,
        "TruncateDiv": truncate_divide,
    },
    REAL: {
        "FloorDiv": _floor_divide,
        "FloorMod": lambda x, y: np.mod(x, _divisor(x, y)),
        "Maximum": np.maximum,
        "Minimum": np.minimum,
        "Mod": lambda x, y: np.fmod(x, _divisor(x, y)),
        "TruncateMod": lambda x, y: np.fmod(x, _divisor(x, y)),
    },
    INEXACT: {
        "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
        "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
        "RealDiv": np.divide,
        "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
        "Xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
        "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    },
    INTEGER: {
        "BitwiseAnd": np.bitwise_and,
        "BitwiseOr": np.bitwise_or,
        "BitwiseXor": np.bitwise_xor,
        "LeftShift": lambda x, y: np.left_shift(x, _shift(x, y)),
        "RightShift": lambda x, y: np.right_shift(x, _shift(x, y)),
    },
}

for _types, _family in _FUNCTIONS.items():
    for _name, _function in _family.items():
        op(
            _name,
            inputs=["x: T", "y: T"],
            outputs=["z: T"],
            attrs=[_types],
            shape=_following_sizes(_function),
        )(widening(_function))

op("Atan2", inputs=["y: T", "x: T"], outputs=["z: T"], attrs=[FLOAT], shape=broadcast)(widening(np.arctan2))


def _same_shape(xs: list[Fact]) -> Shape:
    return functools.reduce(shapes.merge, (x.shape for x in xs))


@op(
    "AddN",
    inputs=["inputs: N * T"],
    outputs=["sum: T"],
    attrs=["N: int >= 1", "T: {realnumbertype, complex, variant}"],
    shape=_same_shape,
)
def add_n(xs: list[Any]) -> Any:
    if not isinstance(xs[0], np.ndarray):
        return functools.reduce(added, xs)
    for x in xs:
        shapes.merge(xs[0].shape, x.shape)
    return functools.reduce(np.add, map(widened, xs))


@op(
    "ClipByValue",
    inputs=["t: T", "clip_value_min: T", "clip_value_max: T"],
    outputs=["output: T"],
    attrs=[REAL],
    shape=unchanged,
)
def clip_by_value(x: Array, low: Array, high: Array) -> Array:
    return np.maximum(np.minimum(x, np.broadcast_to(high, x.shape)), np.broadcast_to(low, x.shape))
