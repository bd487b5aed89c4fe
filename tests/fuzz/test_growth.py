"""A small graph cannot ask for a vast tensor."""

import numpy as np
import pytest

from fuzz.harness import capped
from tests.support.graphs import model_of
from unfreeze import LimitError, Limits
from unfreeze.graph.draft import Draft

MANY = 2**31 - 1
FLOATS = {"element_dtype": "float32"}


def in_a_branch(d):
    side = Draft()
    branch = side.graph([], [side.op("Fill", [MANY, 9], 1.0, name="vast")], name="side")
    cond = d.op("RandomUniform", np.zeros(0, np.int32), dtype="float32")
    return d.op("If", cond, [], then_branch=branch, else_branch=branch, Tout=["float32"])


def stacked(d, handle, name=None):
    return d.op("TensorListStack", handle, [1000], name=name, **FLOATS)


def resized(d):
    return d.op("TensorListResize", d.op("TensorListReserve", [1000], 1, **FLOATS), MANY)


def array_concat(d):
    handle, flow = d.ops("TensorArrayV3", 0, dtype="float32", element_shape=[1], dynamic_size=True)
    flow = d.op("TensorArrayWriteV3", handle, MANY - 1, [1.0], flow)
    return d.op("TensorArrayConcatV3", handle, flow, dtype="float32", name="vast")


GRAPHS = {
    "Fill": lambda d: d.op("Fill", [MANY, 9], 1.0, name="vast"),
    "Tile": lambda d: d.op("Tile", [[1.0]], [MANY, 9], name="vast"),
    "Range": lambda d: d.op("Range", 0.0, 1e12, 1.0, name="vast"),
    "BroadcastTo": lambda d: d.op("BroadcastTo", 1.0, [MANY, 9], name="vast"),
    "Pad": lambda d: d.op("Pad", [1.0], [[0, MANY - 1]], name="vast"),
    "OneHot": lambda d: d.op("OneHot", [0, 1], MANY, 1.0, 0.0, name="vast"),
    "broadcasting": lambda d: d.op(
        "Mul", *(d.op("Fill", s, 1.0) for s in ([10**5], [10**5, 1])), name="vast"
    ),
    "branch": in_a_branch,
    "Reserve": lambda d: stacked(d, d.op("TensorListReserve", [1000], 10**7, name="vast", **FLOATS)),
    "Stack": lambda d: stacked(d, d.op("TensorListReserve", -1, 10**7, **FLOATS), "vast"),
    "Resize": lambda d: d.op("TensorListConcat", resized(d), name="vast", **FLOATS),
    "TensorArray": array_concat,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_vast_result_is_refused(name, engine):
    with capped(), pytest.raises(LimitError, match="vast'.*max_constant_bytes"):
        model_of(GRAPHS[name], engine=engine, threads=1).run()


def test_the_limit_is_the_callers(engine):
    def filled(most):
        limits = Limits(max_constant_bytes=most)
        return model_of(lambda d: d.op("Fill", [10**5], 1.0), engine=engine, limits=limits).run()["y"]

    assert filled(400_000).sum() == 10**5
    with pytest.raises(LimitError):
        filled(399_999)


def test_only_the_shape_of_a_vast_tensor_is_no_burden(engine):
    model = model_of(lambda d: d.op("Shape", GRAPHS["Fill"](d)), engine=engine)
    assert model.run()["y"].tolist() == [MANY, 9]


def test_a_vast_number_of_outputs_is_refused(engine):
    with capped(), pytest.raises(ValueError, match="parts"):
        model_of(
            lambda d: d.op("Split", 0, np.zeros(0, np.float32), num_split=MANY, name="parts"), engine=engine
        ).run()
