"""Variables keep their values between calls, as in TensorFlow."""

import asyncio
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graphs import imported, tensorflow_1
from unfreeze import ExecutionError, FrozenModel, InputError, register_op
from unfreeze.graph.ir import Node
from unfreeze.graph.registry import REGISTRY

v1 = tf.compat.v1


@pytest.fixture(params=[True, False], ids=["resource", "reference"])
def use_resource(request):
    return request.param


def updates(variable, x):
    rows = tf.IndexedSlices(x[:1], tf.constant([2]))
    return [
        v1.assign(variable, x),
        v1.assign_add(variable, x),
        v1.assign_sub(variable, x * 3),
        variable.scatter_update(rows),
        variable.scatter_add(rows),
        variable.scatter_sub(tf.IndexedSlices(x[:2], tf.constant([0, 0]))),
        v1.train.GradientDescentOptimizer(0.5).apply_gradients([(x, variable)]),
    ]


def test_every_write_is_seen_by_the_plans_that_baked_the_variable_in(use_resource, engine):
    with tensorflow_1() as graph:
        x = v1.placeholder(tf.float32, [3, 2], "x")
        variable = v1.Variable(np.ones((3, 2), np.float32), use_resource=use_resource)
        outputs = [variable * x, tf.gather(variable, [2, 0]), tf.shape(variable, out_type=tf.int64)]
        steps = [variable.initializer, *(tf.group(update) for update in updates(variable, x))]
        ready = v1.is_variable_initialized(variable).name
    names = [output.name for output in outputs]
    model = imported(graph, engine=engine)
    feeds = {"x:0": np.arange(6, dtype=np.float32).reshape(3, 2)}
    assert not model.run({}, ready)[ready]
    with pytest.raises(ExecutionError, match="no value yet"):
        model.run(feeds, names)
    with v1.Session(graph=graph) as session:
        for step in steps:
            session.run(step, feeds)
            assert model.run(feeds, [], targets=[step.name]) == {}
            results = model.run(feeds, names)
            for name, expected in zip(names, session.run(names, feeds), strict=True):
                np.testing.assert_array_equal(results[name], expected, strict=True)
    assert model.run({}, ready)[ready]


@pytest.mark.parametrize(("use_resource", "functional"), [(True, True), (True, False), (False, False)])
def test_a_write_inside_a_loop(use_resource, functional, engine):
    with tensorflow_1(functional) as graph:
        total = v1.Variable(1, use_resource=use_resource)

        def body(i):
            with tf.control_dependencies(
                [tf.cond(i > 1, lambda: tf.identity(total.assign_add(i)), lambda: i)]
            ):
                return i + 1

        with tf.control_dependencies(
            tf.nest.flatten(tf.while_loop(lambda i: i < 5, body, [0], parallel_iterations=1))
        ):
            after = total.read_value().name
    model = imported(graph, engine=engine)
    model.run({}, [], targets=total.initializer.name)
    assert [model.run({}, after)[after] for _ in range(2)] == [1 + 2 + 3 + 4, 1 + 2 * (2 + 3 + 4)]


async def test_calls_that_write_take_turns_and_keep_no_hold_on_the_input(engine):
    with tensorflow_1() as graph:
        x = v1.placeholder(tf.int32, [1], "x")
        count = v1.Variable([0], use_resource=True)
        start, step, read = tf.group(count.assign(x)), count.assign(count + x), count.read_value()
    model = imported(graph, engine=engine)
    given = np.array([100], np.int32)
    model.run(given, [], targets=start.name)
    given[0] = 1
    await asyncio.gather(*(model.run_async(given, [], targets=step.op.name) for _ in range(50)))
    model.run({}, read.name)[read.name][0] = -1
    assert model.run({}, read.name)[read.name].tolist() == [150]


def after_a_write(v):
    with tf.control_dependencies([v1.assign_add(v, 1.0)]):
        return v * 2


def in_a_branch(v):
    return tf.cond(v > 0, lambda: after_a_write(v), lambda: -v)


def in_a_loop(v):
    def body(i, total):
        with tf.control_dependencies([v1.assign_add(v, tf.minimum(total, 1.0))]):
            return i + 1, total + v

    return tf.while_loop(lambda i, _: i < 3, body, [0, 1.0], parallel_iterations=1)[1]


@pytest.mark.parametrize("build", [after_a_write, in_a_branch, in_a_loop])
def test_a_reference_variable_is_written_in_place(build, engine):
    """`v * 2` reads `v/read`, a node that does not wait for the write, and yet sees it."""
    with tensorflow_1() as graph:
        variable = v1.Variable(1.0, use_resource=False)
        name = build(variable).name
    model = imported(graph, engine=engine)
    model.run({}, [], targets=variable.initializer.name)
    with v1.Session(graph=graph) as session:
        session.run(variable.initializer)
        assert [model.run({}, name)[name] for _ in range(3)] == [session.run(name) for _ in range(3)]


def test_an_optimizers_slots_are_not_baked_into_the_step_that_writes_them(engine):
    with tensorflow_1() as graph:
        variable, slot = (v1.Variable(start, use_resource=True) for start in (1.0, 0.0))
        step = tf.raw_ops.ResourceApplyMomentum(
            var=variable.handle, accum=slot.handle, lr=0.5, grad=2.0, momentum=0.5
        )
        with tf.control_dependencies([step]):
            name = slot.read_value().name
    model = imported(graph, engine=engine)
    model.run({}, [], targets=[variable.initializer.name, slot.initializer.name])
    assert [model.run({}, name)[name] for _ in range(2)] == [2.0, 3.0]


def test_custom_stateful_ops_keep_their_order(engine, monkeypatch):
    monkeypatch.setattr(REGISTRY, "_ops", dict(REGISTRY._ops))
    ticks = itertools.count()
    register_op("Tick", outputs=["tick: int32"], stateful=True)(lambda: next(ticks))
    nodes = [Node("second", "Tick", controls=("first",)), Node("first", "Tick")]
    results = FrozenModel.from_graph(nodes, engine=engine).run({}, ["second", "first"])
    assert results == {"first": 0, "second": 1}


@pytest.mark.parametrize("choice", [True, False])
def test_a_write_in_a_nested_branch_of_a_branch_that_is_always_taken(choice, engine):
    with tensorflow_1() as graph:
        pred, variable = v1.placeholder(tf.bool, [], "pred"), v1.Variable(1, use_resource=True)

        def nested():
            return tf.cond(pred, lambda: variable.assign_add(2) * 10, lambda: tf.constant(0))

        name = tf.cond(tf.constant(True), nested, lambda: tf.constant(-1)).name
    model = imported(graph, engine=engine)
    model.run({}, [], targets=variable.initializer.name)
    assert [model.run({"pred": choice}, name)[name] for _ in range(2)] == ([30, 50] if choice else [0, 0])


def test_a_handle_is_not_a_result(engine):
    with tensorflow_1() as graph:
        handle = v1.Variable(1, use_resource=True).handle.name
    with pytest.raises(InputError, match="is a resource"):
        imported(graph, engine=engine).run({}, handle)
