"""The table of lowerings, and running them.

A lowering is called like a kernel, with a `Builder` first and a `Held` for each tensor. It returns a
`Held`, or a `Value` if that is in TensorFlow's order; a list of them if the op has several outputs, with
None for one that it cannot give. It states with `need` each condition under which ONNX Runtime computes
what TensorFlow does. Planning tries it on the `Facts` alone, long before any session is made.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from unfreeze.graph import shapes
from unfreeze.graph.dtypes import DType
from unfreeze.graph.facts import Fact
from unfreeze.graph.inference import Facts
from unfreeze.graph.ir import Node, Ref
from unfreeze.graph.tensor import SMALL
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held, natural
from unfreeze.onnx.program import ELEMENT_TYPES, Value
from unfreeze.onnx.sizes import Open, Size, vector

F = TypeVar("F", bound=Callable[..., Any])

FLOAT = frozenset({DType.float32})
FLOATS = FLOAT | {DType.float64}
INTS = frozenset({DType.int32, DType.int64})
NUMBERS = FLOATS | INTS
BOOL = frozenset({DType.bool_})
ANY = frozenset(ELEMENT_TYPES)


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    dtypes: Collection[DType]
    """What the attribute `T`, or else the first input, may be."""


LOWERINGS: dict[str, Lowering] = {}
_PASSED_ON = frozenset(
    {"Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault"}
)


class Virtual:
    """What a lowering takes or gives in place of a `Held` for a TensorList."""

    dtype = DType.variant


class NotLowered(Exception):
    """The node stays on NumPy, for the reason given."""


def lowers(*ops: str, dtypes: Collection[DType] = ANY) -> Callable[[F], F]:
    def declare(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(ops, Lowering(function, dtypes)))
        return function

    return declare


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotLowered(otherwise)


def ints(x: Held, what: str) -> list[int]:
    """The elements of an input that must be constant."""
    if x.constant is None or x.constant.size > SMALL:
        raise NotLowered(f"its {what} must be constant")
    return list(x.constant.read().ravel().tolist())


def axes_of(x: Held, rank: int) -> list[int]:
    """Constant axes, counted from the start."""
    axes = ints(x, "axes")
    need(all(-rank <= axis < rank for axis in axes), "an axis is out of range")
    return [axis % rank for axis in axes]


def axis_of(x: Held, rank: int) -> int:
    axes = axes_of(x, rank)
    need(len(axes) == 1, "it must have one axis")
    return axes[0]


def check_not_negative(b: Builder, x: Value | Size, complaint: str) -> None:
    """Now if it can be known, else when the graph runs."""
    x = x.value if isinstance(x, Open) else x
    if isinstance(x, int):
        need(x >= 0, complaint)
    elif x.constant is not None:
        need((x.constant.read() >= 0).all(), complaint)
    else:
        b.fail_if(b.op("Less", x, 0), complaint)


def check_equal(b: Builder, x: Size, y: Size, complaint: str) -> None:
    if isinstance(x, int) and isinstance(y, int):
        need(x == y, complaint)
    else:
        b.fail_unless_equal(vector(b, [x]), vector(b, [y]), complaint)


def held_for(fact: Fact) -> Held:
    """A tensor that comes from outside."""
    if fact.dtype not in ELEMENT_TYPES or fact.dtype is None:
        raise NotLowered(f"tensors of type {fact.dtype or 'unknown'} are not compiled")
    if fact.shape is None:
        raise NotLowered("the rank of one of its tensors is not known")
    return Held(Value(fact.dtype, fact.shape, fact.constant), natural(len(fact.shape)))


def has_lowering(node: Node) -> bool:
    return node.op in LOWERINGS or node.op in _PASSED_ON


def lower_node(b: Builder, node: Node, facts: Facts, inputs: Sequence[Any]) -> list[Any]:
    need(has_lowering(node), f"{node.op} has no ONNX form")
    need(facts.is_sound(node), str(facts.problems.get(node.name, "it has no kernel")))
    if node.op in _PASSED_ON:
        return list(inputs)
    takes_lists = node.op.startswith(("TensorList", "While", "StatelessWhile"))
    need(takes_lists or not any(isinstance(x, Virtual) for x in inputs), f"{node.op} is given a list")
    lowering, bound, results = LOWERINGS[node.op], facts.bound[node.name], facts.outputs[node.name]
    dtype = bound.attrs.get("T")
    if inputs and not isinstance(dtype, list):
        dtype = dtype or inputs[0].dtype
        need(dtype in lowering.dtypes, f"it is not compiled for {dtype}")
    need(
        not any(0 in x.shape for x in inputs if isinstance(x, Held) and x.constant is None),
        "an input is empty",
    )
    b.origin, b.results = node, results
    given = lowering.function(b, *bound.group(inputs), **bound.keywords(lowering.function))
    outputs = given if isinstance(given, list) else [given]
    return [_described(b, x, fact) for x, fact in zip(outputs, results, strict=False)]


def _described(b: Builder, output: Held | Value | Virtual | None, fact: Fact) -> Held | Virtual | None:
    """An output, with what inference knows about it."""
    if output is None or isinstance(output, Virtual):
        return output
    described = held_for(fact)
    if fact.constant is not None:
        return described
    need(0 not in described.shape, "its result is empty")
    held = output if isinstance(output, Held) else described.like(output)
    held.value.shape = shapes.merge(held.value.shape, tuple(held.arranged(described.shape)))
    return held if held.value.constant is None else described.like(b.plain(held))


def lower_nodes(b: Builder, nodes: Iterable[Node], facts: Facts, tensors: dict[Ref, Any]) -> None:
    """Lower nodes that are in order, adding their outputs to `tensors`."""
    for node in nodes:
        inputs = [tensor_at(ref, facts, tensors) for ref in node.inputs]
        for port, output in enumerate(lower_node(b, node, facts, inputs)):
            if output is not None:
                tensors[Ref(node.name, port)] = output


def tensor_at(ref: Ref, facts: Facts, tensors: dict[Ref, Any]) -> Any:
    """A tensor that has been lowered, or a constant."""
    if ref not in tensors:
        need(facts[ref].constant, f"the output {str(ref)!r} has no ONNX form")
        tensors[ref] = held_for(facts[ref])
    return tensors[ref]
