"""Functions of each element of one tensor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from unfreeze.graph.dtypes import Array
from unfreeze.graph.registry import op
from unfreeze.ops.common import unchanged
from unfreeze.ops.numerics import FLOAT, INEXACT, INTEGER, NUMBER, REAL, is_integer, widening


def _each(function: Callable[[float], float], x: Array) -> Array:
    """Apply a function of `math` that NumPy lacks."""
    values = np.ascontiguousarray(x, np.float64).ravel()
    return np.fromiter(map(function, values.data), np.float64, values.size).reshape(x.shape)


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or too large
        return math.inf


def _digamma(x: Array) -> Array:
    """Reflect to the positive side, step up by ten, then use the asymptotic series."""
    x = x.astype(np.float64)
    positive = np.where(x > 0, x, 1 - x)
    far = positive + 10
    series = np.polyval([1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    value = np.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(10))
    reflected = np.where(x == np.floor(x), np.nan, value - np.pi / np.tan(np.pi * (x - np.rint(x))))
    return np.select([x > 0, x == 0], [value, -np.inf], reflected)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


_FUNCTIONS: dict[str, dict[str, Callable[[Array], Any]]] = {
    NUMBER: {"Neg": np.negative, "Sign": np.sign, "Square": np.square},
    REAL: {"Abs": np.abs, "Round": lambda x: x if is_integer(x) else np.rint(x)},
    INTEGER: {"Invert": np.invert},
    FLOAT: {
        "Ceil": np.ceil,
        "Digamma": _digamma,
        "Erf": erf,
        "Erfc": lambda x: _each(math.erfc, x),
        "Floor": np.floor,
        "Lgamma": lambda x: _each(_log_gamma, x),
        "Rint": np.rint,
    },
    INEXACT: {
        "Acos": np.arccos,
        "Acosh": np.arccosh,
        "Asin": np.arcsin,
        "Asinh": np.arcsinh,
        "Atan": np.arctan,
        "Atanh": np.arctanh,
        "Cos": np.cos,
        "Cosh": np.cosh,
        "Exp": np.exp,
        "Expm1": np.expm1,
        "Inv": np.reciprocal,
        "Log": np.log,
        "Log1p": np.log1p,
        "Reciprocal": np.reciprocal,
        "Rsqrt": lambda x: 1 / np.sqrt(x),
        "Sigmoid": sigmoid,
        "Sin": np.sin,
        "Sinh": np.sinh,
        "Sqrt": np.sqrt,
        "Tan": np.tan,
        "Tanh": np.tanh,
    },
}

for _types, _family in _FUNCTIONS.items():
    for _name, _function in _family.items():
        op(_name, inputs=["x: T"], outputs=["y: T"], attrs=[_types], shape=unchanged)(widening(_function))

for _name, _function in {"IsFinite": np.isfinite, "IsInf": np.isinf, "IsNan": np.isnan}.items():
    op(_name, inputs=["x: T"], outputs=["y: bool"], attrs=[REAL], shape=unchanged)(widening(_function))

op("LogicalNot", inputs=["x: bool"], outputs=["y: bool"], shape=unchanged)(np.logical_not)


@op("PopulationCount", inputs=["x: T"], outputs=["y: uint8"], attrs=[INTEGER], shape=unchanged)
def population_count(x: Array) -> Array:
    return np.bitwise_count(x.astype(f"u{x.itemsize}"))
