"""Seeded tensors for the cases of ops that rearrange data."""

import numpy as np

from unfreeze.graph.dtypes import DType

MOVED_TYPES = ("float32", "float64", "float16", "int32", "int64", "uint8", "bool", "string", "complex64")


def sample(*shape, dtype="float32"):
    """The same arguments give the same values. Strings end in NUL, which NumPy's own string types drop."""
    numbers = np.random.default_rng([len(shape), *shape]).uniform(-40, 40, shape)
    if dtype == "string":
        return np.array([b"\xff%.1f\0" % number for number in numbers.flat], object).reshape(shape)
    if dtype == "bool":
        return np.asarray(numbers > 0)
    if dtype.startswith("complex"):
        return np.asarray(numbers + 1j * numbers.round(), dtype)
    return np.asarray(np.abs(numbers) if dtype.startswith("u") else numbers).astype(DType(dtype).numpy)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def text(values):
    return np.array(values, object)
