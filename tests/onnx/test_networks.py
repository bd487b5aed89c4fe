"""Random networks give in ONNX Runtime what they give on NumPy, whose ops are checked against TensorFlow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.onnx.networks import Network
from tests.onnx.support import regions_of, run


@pytest.mark.parametrize("seed", range(150))
def test_both_engines_agree(seed):
    network = Network(seed)
    graph, image = network.graph(), network.example
    for actual, expected in zip(run(graph, image), run(graph, image, engine="numpy"), strict=True):
        assert actual.shape == expected.shape
        assert_allclose(actual, expected, rtol=0, atol=1e-4 * max(np.abs(expected).max(), 0.1))


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_example_spoils_no_other(poison):
    compared = 0
    for network in map(Network, range(60)):
        graph, clean = network.graph(), network.example
        if len(clean) == 1 or not regions_of(graph):
            continue
        spoilt = clean.copy()
        spoilt[0] = poison
        results = (run(graph, x, engine=engine) for engine in ("numpy", "auto") for x in (clean, spoilt))
        for reference, spoilt_reference, before, after in zip(*results, strict=True):
            if len(before) > 1 and np.array_equal(reference[-1], spoilt_reference[-1]):
                assert_array_equal(after[-1], before[-1])
                compared += 1
    assert compared >= 15
