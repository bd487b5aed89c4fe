import json

import numpy as np
import pytest

from unfreeze import signatures
from unfreeze.errors import InputError
from unfreeze.graph.dtypes import DType
from unfreeze.signatures import Signature, TensorInfo, make_examples

EXAMPLES = TensorInfo("examples:0", (-1,), "string")
SCORES = TensorInfo("scores:0", (-1, 3), "float32")


def argument(value):
    if not isinstance(value, dict):
        return value
    if tensor := value.get("tensor"):
        shape = tensor["shape"] and [-1 if size is None else size for size in tensor["shape"]]
        return TensorInfo(tensor["name"], None if shape is None else tuple(shape), tensor["dtype"])
    return {key: argument(item) for key, item in value.items()}


def recorded(tensors):
    infos = {}
    for key, info in tensors.items():
        shape = info["tensor_shape"]
        sizes = tuple(int(dim.get("size", 0)) for dim in shape.get("dim", []))
        sizes = None if shape.get("unknown_rank") else sizes
        infos[key] = TensorInfo(info["name"], sizes, DType.of(info["dtype"]).value, key)
    return infos


def test_builders_answer_as_tensorflow_did(corpus):
    calls = json.loads((corpus / "signatures.json").read_text())["calls"]
    assert len(calls) > 40
    for call in calls:
        build, arguments = getattr(signatures, call["function"]), argument(call["arguments"])
        if "error" in call:
            with pytest.raises(ValueError, match=call["error"]["message"].split()[0]):
                build(**arguments)
            continue
        built, expected = build(**arguments), call["signature"]
        sides = (recorded(expected.get(side, {})) for side in ("inputs", "outputs"))
        assert built == Signature(*sides, expected.get("method_name", "")), call
        assert signatures.is_valid_signature(built) is call["is_valid"], call


def test_a_classifier_is_servable_and_a_training_step_is_not():
    classify = signatures.classification_signature_def(EXAMPLES, None, SCORES)
    assert classify.outputs == {"scores": TensorInfo("scores:0", (-1, 3), "float32", "scores")}
    assert signatures.is_valid_signature(classify)
    train = signatures.supervised_train_signature_def({"x": EXAMPLES}, {"loss": SCORES})
    assert train.method_name == "tensorflow/supervised/training"
    assert not signatures.is_valid_signature(train)
    assert not signatures.is_valid_signature(None)


@pytest.mark.parametrize("outputs", [{"y": "scores:0"}, {"y": None}, [SCORES], {}])
def test_what_is_not_a_dict_of_tensor_infos_is_refused(outputs):
    with pytest.raises(InputError):
        signatures.predict_signature_def({"x": EXAMPLES}, outputs)


def test_tensorflow_reads_the_examples():
    from tensorflow.core.example.example_pb2 import Example

    row = {
        "int": -(2**63),
        "flag": [True, np.False_],
        "mixed": [1, 2.5],
        "grid": np.arange(4, dtype=np.float64).reshape(2, 2),
        "narrow": np.float32(0.5),
        "text": ["é", b"\xff\x00"],
        "array of text": np.array(["a", "bc"]),
        "none": None,
        "empty": [],
    }
    expected = {
        "int": {"int64_list": {"value": [-(2**63)]}},
        "flag": {"int64_list": {"value": [1, 0]}},
        "mixed": {"float_list": {"value": [1, 2.5]}},
        "grid": {"float_list": {"value": [0, 1, 2, 3]}},
        "narrow": {"float_list": {"value": [0.5]}},
        "text": {"bytes_list": {"value": [b"\xc3\xa9", b"\xff\x00"]}},
        "array of text": {"bytes_list": {"value": [b"a", b"bc"]}},
        "none": {},
        "empty": {},
    }
    made = make_examples([row, {}])
    assert (made.dtype, made.shape) == (object, (2,))
    assert [Example.FromString(data) for data in made] == [Example(features={"feature": expected}), Example()]


@pytest.mark.parametrize("value", [[1, "a"], 2**63, [[1], [2, 3]], {"a": 1}, 1j, [1, None]])
def test_a_value_that_an_example_cannot_hold_is_named(value):
    with pytest.raises(InputError, match="Feature 'x' of example 1"):
        make_examples([{}, {"x": value}])


@pytest.mark.parametrize("rows", [{"x": 1}, ["x"], [{1: 2}]])
def test_examples_come_as_a_list_of_dicts(rows):
    with pytest.raises(InputError, match="dict"):
        make_examples(rows)
