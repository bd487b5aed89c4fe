import numpy as np
import pytest

from unfreeze import load_frozen_model_sync


@pytest.mark.parametrize("name", ["MobileNetV2", "ResNet50"])
def test_matches_tensorflow(name, tmp_path):
    import keras

    keras.utils.set_random_seed(0)
    network = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    images = np.random.default_rng(0).uniform(-1, 1, (3, 224, 224, 3)).astype(np.float32)
    # With its first statistics, a random network lets the signal die out, and any answer would match.
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    network(images, training=True)
    expected = network(images[:2]).numpy()
    scale = np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 0.01 * scale
    network.export(str(tmp_path), verbose=False)
    for engine in ("auto", "numpy"):
        with load_frozen_model_sync(tmp_path, engine=engine) as model:
            np.testing.assert_allclose(model.predict(images[:2]), expected, rtol=0, atol=1e-4 * scale)
