"""Small models of the kinds that users bring, saved and frozen by TensorFlow and compared with it."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.ops.harness import assert_same
from tests.ops.samples import i64, sample, text
from tests.support.graphs import imported, tensorflow_1
from unfreeze import load_frozen_model_sync

keras, v1 = tf.keras, tf.compat.v1
layers = keras.layers

SENTENCES = text([b"The cat sat, on the mat!", b"a dog", b"", "café the THE dog".encode()])
TOKENS = np.array([[1, 4, 2, 0], [3, 0, 0, 0], [2, 2, 1, 4]], np.int32)


def vectorized(**options):
    layer = layers.TextVectorization(**options)
    layer.adapt(tf.constant(SENTENCES))
    return layer, layer, [SENTENCES]


def hashed():
    return layers.Hashing(17, salt=[133, 137]), None, [SENTENCES]


def masked_recurrence():
    net = keras.Sequential(
        [
            keras.Input((4,), dtype="int32"),
            layers.Embedding(5, 3, mask_zero=True),
            layers.GRU(2, go_backwards=True),
        ]
    )
    return net, net, [TOKENS]


def stateful_recurrence():
    net = keras.Sequential([keras.Input(batch_shape=(2, 3, 4)), layers.LSTM(3, stateful=True)])
    return net, net, [sample(2, 3, 4) / 40]


def training_step():
    net = keras.Sequential([keras.Input((4,), dtype="int32"), layers.Embedding(5, 3), layers.SimpleRNN(2)])
    optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
    optimizer.build(net.trainable_variables)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(net(x, training=True) - 1))
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    return step, [variable.value for variable in net.variables + optimizer.variables], [TOKENS]


def tables_and_noise():
    table = tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, 0.0, "<empty>", "<deleted>")
    table.insert(["a dog"], [4.0])
    generator = tf.random.Generator.from_seed(3)

    def count(x):
        table.insert(x, table.lookup(x) + generator.uniform(tf.shape(x)))
        return table.lookup(x)

    return count, [table, generator], [SENTENCES]


def detection():
    def best(image):
        boxes, scores = image
        kept = tf.image.non_max_suppression(boxes, scores, 4, 0.3)
        return tf.pad(tf.gather(boxes, kept), [[0, 4 - tf.size(kept)], [0, 0]])

    inputs = [sample(2, 9, 4), sample(2, 9)]
    return lambda *batch: tf.map_fn(best, batch, fn_output_signature=tf.float32), None, inputs


def sparse_embedding():
    weights = tf.Variable(sample(5, 3))
    return (
        lambda x: tf.nn.safe_embedding_lookup_sparse(weights, tf.sparse.from_dense(x)),
        weights,
        [i64(TOKENS)],
    )


def retouching():
    def retouch(x):
        x = tf.image.adjust_contrast(tf.image.adjust_hue(x, 0.2), 1.5)
        return tf.image.per_image_standardization(tf.image.resize_with_pad(x, 5, 7))

    return tf.function(retouch), None, [np.abs(sample(2, 6, 6, 3)) / 40]


FROZEN = {f.__name__: f for f in (masked_recurrence, detection, sparse_embedding, retouching)}
MODELS = {
    **FROZEN,
    **{f.__name__: f for f in (hashed, stateful_recurrence, training_step, tables_and_noise)},
    "tf_idf": functools.partial(vectorized, output_mode="tf_idf", ngrams=2),
    "characters": functools.partial(vectorized, split="character"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_tensorflow_2(name, tmp_path):
    keras.utils.set_random_seed(0)
    function, state, inputs = MODELS[name]()
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    specs = [tf.TensorSpec(x.shape, tf.as_dtype(x.dtype), key) for key, x in feeds.items()]
    traced = tf.function(lambda *xs: {"y": function(*xs)}, autograph=False).get_concrete_function(*specs)
    module = tf.Module()
    module.state, module.captured = state, list(traced.variables)
    tf.saved_model.save(module, tmp_path, signatures=traced)
    expected = [traced(*map(tf.constant, inputs))["y"].numpy() for _ in range(3)]
    for engine in ("auto", "numpy"):
        with load_frozen_model_sync(tmp_path, engine=engine, threads=1) as model:
            for values in expected:
                assert_same(model.run(feeds)["y"], values)
    for lowered in (True, False) if name in FROZEN else ():
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=lowered)
        output = frozen.outputs[0].name
        for engine in ("auto", "numpy"):
            with imported(frozen.graph, engine=engine, threads=1) as model:
                assert_same(model.run(feeds, output)[output], expected[0])


@pytest.mark.parametrize(
    ("optimizer", "use_resource"), [("Adam", False), ("Adam", True), ("Adagrad", False), ("Ftrl", True)]
)
def test_a_training_graph_of_tensorflow_1(optimizer, use_resource, engine):
    with tensorflow_1() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        weights, rows = (v1.Variable(sample(n, 2) / 40, use_resource=use_resource) for n in (3, 5))
        loss = tf.reduce_mean(tf.square(x @ weights + tf.gather(rows, [0, 3, 3, 1])))
        step = getattr(v1.train, f"{optimizer}Optimizer")(0.1).minimize(loss)
        start = v1.global_variables_initializer()
    feeds, model = {"x:0": sample(4, 3) / 40}, imported(graph, engine=engine, threads=1)
    with v1.Session(graph=graph) as session:
        session.run(start)
        model.run({}, [], targets=start.name)
        for _ in range(4):
            expected, _ = session.run([loss, step], feeds)
            assert_same(model.run(feeds, loss.name, targets=step.name)[loss.name], np.asarray(expected))
