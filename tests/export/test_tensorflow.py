"""Keras models in; and out again, into TensorFlow and TFLite."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.graphs import model_of
from unfreeze_export import export

IMAGES = np.random.default_rng(0).uniform(-1, 1, (2, 16, 16, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def mobile_block(tmp_path_factory):
    """A graph model with fused ops and dilations, as MobileNets have; and Keras's result."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3), name="image"),
            layers.Conv2D(8, 3, strides=2, padding="same", use_bias=False),
            layers.BatchNormalization(moving_mean_initializer="random_normal"),
            layers.ReLU(6),
            layers.DepthwiseConv2D(
                3, dilation_rate=2, padding="same", bias_initializer="ones", activation="relu"
            ),
            layers.GlobalAveragePooling2D(),
            layers.Dense(5, bias_initializer="random_normal"),
        ]
    )
    folder = tmp_path_factory.mktemp("mobile_block")
    model.export(folder / "saved", verbose=False)
    export(folder / "saved", folder / "web")
    nodes = json.loads((folder / "web/model.json").read_text())["modelTopology"]["node"]
    assert {"_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedMatMul"} <= {node["op"] for node in nodes}
    return folder / "web", model(IMAGES).numpy()


def test_a_graph_model_becomes_a_saved_model_that_tflite_converts(mobile_block, tmp_path):
    web, expected = mobile_block
    saved = str(export(web, tmp_path / "saved", to="saved-model").dest)
    loaded = tf.saved_model.load(saved)
    result = loaded.signatures["serving_default"](image=tf.constant(IMAGES))
    np.testing.assert_allclose(result["output_0"], expected, atol=1e-5)
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model(saved).convert())
    np.testing.assert_allclose(lite.get_signature_runner()(image=IMAGES)["output_0"], expected, atol=1e-5)


def test_a_graph_model_becomes_a_graph_def_that_tensorflow_runs(mobile_block, tmp_path):
    web, expected = mobile_block
    data = export(web, tmp_path / "model.pb", to="graph-def").dest.read_bytes()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
        np.testing.assert_allclose(session.run("output_0:0", {"image:0": IMAGES}), expected, atol=1e-5)


def test_channels_first_runs_on_tensorflows_cpu(tmp_path):
    def build(d, x):
        return d.op(
            "MaxPool", x, ksize=[1, 1, 2, 2], strides=[1, 1, 2, 2], padding="VALID", data_format="NCHW"
        )

    x = IMAGES.transpose(0, 3, 1, 2)
    loaded = tf.saved_model.load(str(export(model_of(build, x.shape), tmp_path / "m", to="saved-model").dest))
    result = loaded.signatures["serving_default"](x0=tf.constant(x))["y"]
    np.testing.assert_array_equal(result, x.reshape(2, 3, 8, 2, 8, 2).max(axis=(3, 5)))


@pytest.mark.parametrize("name", ["tf1/saved_partitioned_sharded", "tf2/tfkeras_lstm"])
def test_hints_about_nodes_that_are_gone_do_not_reach_tensorflow(name, corpus, tmp_path):
    source = corpus / name / json.loads((corpus / name / "case.json").read_text())["model"]
    report = export(source, tmp_path / "saved", to="saved-model")
    function = tf.saved_model.load(str(report.dest)).signatures["serving_default"]
    inputs = {
        info.key: np.ones([3 if size < 0 else size for size in info.shape], info.dtype)
        for info in report.inputs
    }
    tensors = {key: tf.constant(value) for key, value in inputs.items()}
    expected = tf.saved_model.load(str(source))
    for key, value in expected.signatures["serving_default"](**tensors).items():
        np.testing.assert_allclose(function(**tensors)[key], value, atol=1e-5)


def test_resnet50_has_at_most_100_nodes_that_are_not_constants(tmp_path):
    keras.utils.set_random_seed(0)
    keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3)).export(
        tmp_path / "saved", verbose=False
    )
    report = export(tmp_path / "saved", tmp_path / "web")
    nodes = json.loads((tmp_path / "web/model.json").read_text())["modelTopology"]["node"]
    assert sum(node["op"] != "Const" for node in nodes) == report.after.ops <= 100
