"""Seeded inputs, and TensorFlow references, for the cases of the numeric ops."""

import numpy as np

from tests.ops.harness import Case, raw_op
from unfreeze.graph.dtypes import DType

INF, NAN = float("inf"), float("nan")
SPECIAL = np.array([NAN, -INF, INF, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5], np.float32)


def typed(values, dtype):
    return np.asarray(values).astype(DType(dtype).numpy)


class Sampler:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape, dtype="float32", low=-3, high=3):
        """Evenly spread values. Integers reach ten times as far, and unsigned ones are folded at zero."""
        values = self.random.uniform(low, high, shape)
        if "complex" in dtype:
            values = values + 1j * self.random.uniform(low, high, shape)
        if "int" in dtype:
            values = np.rint(10 * (np.abs(values) if dtype.startswith("u") else values))
        return values > 0 if dtype == "bool" else typed(values, dtype)


def channels_first(case, images=(0,), sizes=(), result_is_image=True):
    """The same case with channels first, which TensorFlow's CPU kernels can judge only when transposed.

    `images` and `sizes` are the positions of the inputs that are images, and shapes of images.
    """
    rank = case.leaves[images[0]][1].ndim
    forth, back = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    attrs = {**case.attrs, "data_format": "NCHW" if rank == 4 else "NCDHW"}
    for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(attrs):
        attrs[name] = np.reshape(attrs[name], (rank, -1))[forth].ravel().tolist()
    inputs = [
        x.transpose(forth) if i in images else np.int32(x)[forth] if i in sizes else x
        for i, x in enumerate(case.inputs)
    ]

    def reference(tf, *given):
        last = [
            tf.transpose(x, back) if i in images else tf.gather(x, back) if i in sizes else x
            for i, x in enumerate(given)
        ]
        result = case.reference(tf, *last) if case.reference else raw_op(case.op, last, case.attrs)
        return tf.transpose(result, forth) if result_is_image else result

    return Case(case.op, inputs, attrs, reference=reference)
