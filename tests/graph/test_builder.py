import numpy as np
import pytest

import unfreeze
from unfreeze import FormatError, FrozenModel
from unfreeze.graph import FakeInput, Graph, NodeDefBuilder, NodeOut, OpRegistry
from unfreeze.graph.ir import FunctionName
from unfreeze.graph.registry import REGISTRY


def builder(**spec):
    registry = OpRegistry()
    registry.register("Thing", **spec)
    return NodeDefBuilder("n", "Thing", registry)


def inputs_of(node):
    return list(map(str, node.inputs))


def test_single_inputs_controls_and_device():
    made = (
        builder(inputs=["a: int32", "b: T"], attrs=["T: type"])
        .input("x", 2, "int32")
        .input(NodeOut("y", 0, np.float64))
    )
    node = made.control_input("p").control_input("q").control_input("p").device("/cpu:0").finalize()
    assert (made.node_name, made.op_def.name) == ("n", "Thing")
    assert (inputs_of(node), node.controls, node.device) == (["x:2", "y"], ("p", "q"), "/cpu:0")
    assert node.attrs == {"T": "float64"}


def test_a_spec_can_stand_for_the_name_and_finalize_can_be_repeated():
    made = NodeDefBuilder("n", OpRegistry().register("Thing", attrs=["k: int = 3"]))
    assert made.finalize().attrs == {"k": 3}
    assert made.attr("k", 4).finalize().attrs == {"k": 4}


def test_lists_give_their_length_and_types():
    made = builder(inputs=["a: N * T", "b: L"], attrs=["N: int", "T: type", "L: list(type)"])
    node = (
        made.input([("x", 0, "bool"), NodeOut("x", 1, "bool")])
        .input([("y", 0, "string"), ("z", 0, "half")])
        .finalize()
    )
    assert node.attrs == {"N": 2, "T": "bool", "L": ["string", "float16"]}
    assert inputs_of(node) == ["x", "x:1", "y", "z"]


def test_fake_inputs():
    made = builder(
        inputs=["a: float", "b: N * T", "c: L", "d: Ref(T)"],
        attrs=["N: int", "T: type = DT_INT64", "L: list(type)"],
    )
    node = (
        made.input(FakeInput())
        .input(FakeInput(count=2))
        .input(FakeInput(["bool", "int32"]))
        .input(FakeInput())
        .finalize()
    )
    assert inputs_of(node) == ["a", "b", "b:1", "c", "c:1", "d"]
    assert node.attrs == {"N": 2, "T": "int64", "L": ["bool", "int32"]}
    with pytest.raises(FormatError, match="'a' is fake, and its type cannot be inferred"):
        builder(inputs=["a: T"], attrs=["T: type"]).input(FakeInput()).finalize()


def test_reference_types():
    spec = {"inputs": ["a: Ref(T)", "b: T"], "attrs": ["T: type"]}
    assert builder(**spec).input("v", 0, "float32_ref").input("w", 0, "float32_ref").finalize().attrs == {
        "T": "float32"
    }
    with pytest.raises(FormatError, match="'a' must be a reference type"):
        builder(**spec).input("v", 0, "float32").input("w", 0, "float32").finalize()


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("string", b"ab", "ab"),
        ("int", np.int64(2**40), 2**40),
        ("float", 2, 2.0),
        ("bool", True, True),
        ("type", np.uint8, "uint8"),
        ("shape", [None, 3], (-1, 3)),
        ("shape", None, None),
        ("func", "f", FunctionName("f")),
    ],
)
def test_every_kind_of_attribute_alone_and_in_a_list(kind, given, expected):
    node = (
        builder(attrs=[f"one: {kind}", f"many: list({kind})"])
        .attr("one", given)
        .attr("many", [given] * 2)
        .finalize()
    )
    assert node.attrs == {"one": expected, "many": [expected] * 2}


def test_a_tensor_attribute_is_copied():
    array = np.ones(2)
    made = (
        builder(attrs=["t: tensor", "ts: list(tensor)"])
        .attr("t", array)
        .attr("t", np.ones(2))
        .attr("ts", [array])
    )
    array[0] = 7
    assert (
        made.finalize().attrs["t"].read().tolist() == made.finalize().attrs["ts"][0].read().tolist() == [1, 1]
    )


@pytest.mark.parametrize(
    ("text", "default"),
    [
        ("int >= -1 = 5", 5),
        ("float = -1e-3", -0.001),
        ("bool = False", False),
        (r"string = 'a, \'b\''", "a, 'b'"),
        ("{'x', \"y\"} = 'y'", "y"),
        ("{numbertype, bool} = DT_BOOL", "bool"),
        ("list(int) >= 2 = [1, 2]", [1, 2]),
        ("list({float, int32}) = [DT_FLOAT]", ["float32"]),
        ("list(string) = ['a,b', '']", ["a,b", ""]),
        ("shape = {}", ()),
        ("list(shape) = [{ dim { size: 2 } dim { size: -1 } }, { unknown_rank: true }]", [(2, -1), None]),
    ],
)
def test_defaults(text, default):
    assert builder(attrs=[f"a: {text}"]).finalize().attrs == {"a": default}


def test_a_tensor_default():
    node = builder(attrs=["a: tensor = { dtype: DT_INT32 int_val: 5 }"]).finalize()
    assert node.attrs["a"].read().tolist() == 5


@pytest.mark.parametrize(
    "spec",
    [
        {"attrs": ["a"]},
        {"attrs": ["a: integr"]},
        {"attrs": ["a: {}"]},
        {"attrs": ["a: float >= 1"]},
        {"attrs": ["a: int >= 2 = 1"]},
        {"attrs": ["a: {'x'} = 'y'"]},
        {"attrs": ["a: list(int) = 1"]},
        {"attrs": ["a: int", "a: int"]},
        {"inputs": ["a: T"]},
        {"inputs": ["a: N * float"]},
        {"inputs": ["a: Ref(float"]},
        {"inputs": ["a: N"], "attrs": ["N: int"]},
        {"outputs": ["a: float", "a: float"]},
    ],
)
def test_a_bad_spec_is_refused(spec):
    with pytest.raises(FormatError, match="Op 'Thing' has a bad spec"):
        builder(**spec)


def test_all_the_errors_come_together():
    made = builder(
        inputs=["a: int32", "b: T", "c: N * T", "d: float"],
        attrs=["T: {float, double}", "N: int >= 2", "k: int", "mode: {'x', 'y'}", "size: int"],
    )
    made.input("p", 0, "bool").input([("q", 0, "float")]).input([("r", 0, "int32")])
    made.attr("k", 1).attr("k", 1).attr("k", 2).attr("mode", "z").attr("colour", 1).attr("_note", 1)
    with pytest.raises(FormatError) as raised:
        made.finalize()
    assert str(raised.value).splitlines() == [
        "9 errors in building node 'n' (Thing):",
        "  input 'a' must be int32, but is bool",
        "  input 'b' takes one tensor, but was given a list",
        "  attribute 'T' is 'int32', but must be one of: float32, float64",
        "  attribute 'N' must be at least 2, not 1",
        "  attribute 'k' is given the inconsistent values 1 and 2",
        "  attribute 'mode' is 'z', but must be one of: x, y",
        "  the op has no attribute 'colour'",
        "  3 inputs were given, but the op takes 4",
        "  attribute 'size' is missing",
    ]


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (lambda: NodeDefBuilder("n", "Nothing").input("x", 0, "float"), "'Nothing' is not registered"),
        (lambda: builder().input("x", 0, "float"), "1 inputs were given, but the op takes 0"),
        (lambda: builder(inputs=["a: float"]).input("^x", 0, "float"), "cannot come from"),
        (lambda: builder(inputs=["a: float"]).input("", 0, "float"), "cannot come from"),
        (lambda: builder(inputs=["a: N * float"], attrs=["N: int"]).input("x", 0, "float"), "takes a list"),
        (lambda: builder(inputs=["a: N * float"], attrs=["N: int"]).input([]), "at least 1"),
        (lambda: builder(attrs=["k: int"]).attr("k", "1"), "must be of kind int"),
        (
            lambda: NodeDefBuilder("n", "AddV2").input("x", 0, "float").input("y", 0, "int32"),
            "must be float32",
        ),
    ],
)
def test_mistakes(made, message):
    with pytest.raises(FormatError, match=message):
        made().finalize()


def test_a_custom_op_runs_between_compiled_ones(engine, monkeypatch):
    monkeypatch.setattr(REGISTRY, "_ops", dict(REGISTRY._ops))

    @unfreeze.register_op("Shrink", inputs=["x: T"], outputs=["y: T"], attrs=["T: floating", "by: float = 1"])
    def shrink(x, *, by):
        return np.sign(x) * np.maximum(np.abs(x) - by, 0)

    x = NodeDefBuilder("x", "Placeholder").attr("dtype", "float32").attr("shape", [None]).finalize()
    twice = NodeDefBuilder("twice", "AddV2").input(x).input(x).finalize()
    shrunk = NodeDefBuilder("shrunk", "Shrink").input(twice).attr("by", 2).finalize()
    y = NodeDefBuilder("y", "Neg").input(shrunk).finalize()
    model = FrozenModel.from_graph(Graph([x, twice, shrunk, y]), engine=engine)
    assert model.predict(np.array([-3, 0.5, 2])).tolist() == [4, 0, -2]
    with pytest.raises(FormatError, match="'Shrink' is already registered"):
        unfreeze.register_op("Shrink")(shrink)
