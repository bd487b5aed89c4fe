"""TensorFlow 1 control flow beside TensorFlow: turned into functions, and on the dataflow executor."""

import asyncio
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graphs import endless_model, imported, tensorflow_1
from unfreeze import ExecutionError
from unfreeze.graph.ir import Ref
from unfreeze.graph.traversal import DATAFLOW
from unfreeze.model import runner_of

v1 = tf.compat.v1
W = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)


def branches(x, n):
    return tf.cond(n > 2, lambda: (tf.tanh(x @ W), tf.constant(1)), lambda: (x - 1, tf.constant(2)))


def branch_that_ignores_its_input(x, n):
    return tf.cond(n > 2, lambda: tf.zeros_like(x) + 1, lambda: tf.ones_like(x) * 5)


def branches_in_a_row_on_one_predicate(x, n):
    big = n > 2
    y = tf.cond(big, lambda: x * 2, lambda: x + 2)
    return tf.cond(big, lambda: y @ W, lambda: tf.cond(big, lambda: y * 100, lambda: -y))


def branch_that_would_fail(x, n):
    return tf.cond(n < 2, lambda: tf.gather(x, n), lambda: x[0])


def loop(x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, tf.tanh(h @ W) + x), [0, x])


def loop_that_swaps(x, n):
    return tf.while_loop(lambda i, *_: i < n, lambda i, a, b: (i + 1, b, a + b), [0, x, x * 2])[1]


def loop_that_grows(x, n):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 3])]
    grown = tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, tf.concat([h, x], 0)), [0, x], shapes)[1]
    return grown, tf.shape(grown)


def nested_loops(x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, loop(h, i)[1]), [0, x])[1]


def branches_in_a_loop(x, n):
    def body(i, h):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: h * 0.5, lambda: h @ W)

    return tf.while_loop(lambda i, _: i < n, body, [0, x])[1]


def loop_in_a_branch(x, n):
    return tf.cond(n > 2, lambda: loop(x, n)[1], lambda: x)


def random_branch_with_two_outputs(x, n):
    def drawn():
        noise = tf.random.uniform([])
        return noise, noise + tf.cond(n > 3, lambda: 0.0, lambda: 0.0)

    a, b = tf.cond(n > 2, drawn, lambda: (0.0, 0.0))
    return x + (a - b)


def scan(x, n):
    return tf.scan(lambda total, row: total * tf.cast(n, tf.float32) + row, x)


GRAPHS = [
    branches,
    branch_that_ignores_its_input,
    branches_in_a_row_on_one_predicate,
    branch_that_would_fail,
    loop,
    loop_that_swaps,
    loop_that_grows,
    nested_loops,
    branches_in_a_loop,
    loop_in_a_branch,
    random_branch_with_two_outputs,
    scan,
]


@pytest.fixture(params=["functions", "dataflow"])
def executor(request, monkeypatch):
    if request.param == "dataflow":
        monkeypatch.setattr("unfreeze.passes.simplify.functionalize", lambda graph: graph)
    return request.param


def built(build, functional=False):
    with tensorflow_1(functional) as graph:
        outputs = build(v1.placeholder(tf.float32, [2, 3], "x"), v1.placeholder(tf.int32, [], "n"))
        return graph, [tensor.name for tensor in tf.nest.flatten(outputs)]


def feeds(n):
    return {"x:0": np.arange(6, dtype=np.float32).reshape(2, 3) / 7, "n:0": np.array(n, np.int32)}


def assert_agrees(graph, names, model):
    with v1.Session(graph=graph) as session:
        for n in (0, 1, 4):
            results = model.run(feeds(n), names)
            for name, expected in zip(names, session.run(names, feeds(n)), strict=True):
                np.testing.assert_allclose(results[name], expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("build", GRAPHS)
def test_switch_and_merge(build, executor, engine):
    graph, names = built(build)
    model = imported(graph, engine=engine)
    assert_agrees(graph, names, model)
    fed = {Ref.parse(name): value for name, value in feeds(1).items()}
    placement = runner_of(model).plan_for(fed, list(map(Ref.parse, names))).placement()
    assert DATAFLOW.isdisjoint(placement.numpy) == (executor == "functions")
    if engine == "auto" and build in (branches, loop, nested_loops):
        assert "MatMul" in placement.compiled


@pytest.mark.parametrize("build", GRAPHS)
def test_if_and_while(build, engine):
    graph, names = built(build, functional=True)
    assert_agrees(graph, names, imported(graph, engine=engine))


def test_fetching_from_a_branch_that_is_not_taken(engine):
    graph, (untaken, taken) = built(lambda x, n: [side * 2 for side in tf.raw_ops.Switch(data=x, pred=n > 2)])
    model = imported(graph, engine=engine)
    np.testing.assert_array_equal(model.run(feeds(4), [taken])[taken], feeds(4)["x:0"] * 2)
    with pytest.raises(ExecutionError, match="not taken"):
        model.run(feeds(4), [untaken])


def test_an_assert_in_a_branch_runs_only_there(executor, engine):
    def guarded(x, n):
        def checked():
            with tf.control_dependencies([tf.raw_ops.Assert(condition=n < 4, data=["n is too large"])]):
                return tf.identity(x)

        return tf.cond(n < 9, checked, lambda: -x)

    graph, names = built(guarded)
    model = imported(graph, engine=engine)
    assert model.run(feeds(9), names)[names[0]].max() == 0
    assert model.run(feeds(1), names)[names[0]].min() == 0
    with pytest.raises(ExecutionError, match="n is too large"):
        model.run(feeds(5), names)


def test_a_loops_memory_does_not_grow_with_its_rounds(executor):
    graph, names = built(loop)
    model = imported(graph, engine="numpy")
    model.run(feeds(1), names)
    tracemalloc.start()
    try:
        model.run(feeds(2000), names)
        assert tracemalloc.get_traced_memory()[1] < 30_000
    finally:
        tracemalloc.stop()


async def test_cancelling_stops_an_endless_loop(executor, engine):
    graph, names = built(lambda x, n: tf.while_loop(lambda h: n > 0, lambda h: h + 1, [x]))
    model = imported(graph, engine=engine)
    await model.run_async(feeds(0), names)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(model.run_async(feeds(1), names), 0.1)
    await asyncio.to_thread(model._workers._pool.shutdown)  # this returns only if the call has ended


async def test_dispose_stops_a_running_call(engine):
    model = endless_model(engine=engine)
    call = asyncio.create_task(model.run_async(0.0))
    assert (await model.run_async(-1.0))["y"] == -1
    model.dispose()
    with pytest.raises(ExecutionError, match="disposed"):
        await call


async def test_concurrent_calls_do_not_mix(executor, engine):
    graph, names = built(nested_loops)
    model = imported(graph, engine=engine)
    results = await asyncio.gather(*(model.run_async(feeds(n % 5), names) for n in range(20)))
    with v1.Session(graph=graph) as session:
        for n, result in enumerate(results):
            np.testing.assert_allclose(result[names[0]], session.run(names[0], feeds(n % 5)), atol=1e-5)
