"""TensorLists as plain tensors, with one row for each element.

TensorFlow.js changes a list in place, has no zeros for what was not written, and in 0.15 has no lists.
A size of the elements that is not known when the list is made starts as 1, and grows at the first write.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from unfreeze.graph import shapes
from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import DType
from unfreeze.graph.facts import Fact
from unfreeze.graph.inference import Facts, infer
from unfreeze.graph.ir import Graph, Node, Ref, placeholder_node
from unfreeze.graph.shapes import Shape
from unfreeze.graph.traversal import all_graphs, all_nodes, has_dataflow, ordered
from unfreeze.passes.prune import prune
from unfreeze.passes.rewriting import map_functions, stand_in
from unfreeze.passes.specialize import specialize
from unfreeze_export.fitting.kit import Kit, Unfit
from unfreeze_export.fitting.list_ops import LIST_OPS
from unfreeze_export.fitting.rules import UNFIT, anchored

_Place: TypeAlias = tuple[Graph, Ref]
_CARRIERS = frozenset(
    "Placeholder Identity Switch Merge Enter Exit NextIteration If StatelessIf While StatelessWhile".split()  # noqa: SIM905
)


@dataclass(eq=False)
class _Family:
    """All the tensors that may hold one list."""

    places: set[_Place] = field(default_factory=set)
    ops: set[str] = field(default_factory=set)
    dtypes: set[DType] = field(default_factory=set)
    shapes: list[Shape] = field(default_factory=list)
    """What is declared of the elements, and what is known of those that are written."""

    def rows(self) -> Fact:
        """The tensor that stands for the list."""
        if other := sorted(self.ops - LIST_OPS.keys() - _CARRIERS):
            raise Unfit(f"its list meets {other[0] or 'the caller'}")
        known = [shape for shape in self.shapes if shape is not None]
        if len(self.dtypes) != 1 or not known:
            raise Unfit("the rank of its list's elements is not known (--input-shape may help)")
        is_written = not self.ops.isdisjoint({"TensorListSetItem", "TensorListPushBack"})
        is_alike = not is_written or "TensorListStack" in self.ops or all(map(shapes.is_known, known))
        if not is_alike or not all(shapes.is_compatible(a, b) for a in known for b in known):
            raise Unfit("its list's elements may differ in shape")
        return Fact(next(iter(self.dtypes)), (-1, *map(max, zip(*known, strict=True))))


def lists_to_tensors(graph: Graph) -> Graph:
    """Lists are taken in rounds, since the shape of what is written to one may follow from another."""
    while any(_is_list_op(node) for node in all_nodes(graph)):
        facts = {body: infer(body) for body in all_graphs(graph)}
        rows: dict[_Place, Fact | Unfit] = {}
        for family in _families(graph, facts):
            try:
                rows |= dict.fromkeys(family.places, family.rows())
            except Unfit as reason:
                rows |= dict.fromkeys(family.places, reason)
        graph = _converted(graph, facts, rows)
        if not any(isinstance(fact, Fact) for fact in rows.values()):
            break
        graph = _specialized(graph)
    return graph


def _is_list_op(node: Node) -> bool:
    return "TensorList" in node.op


def _specialized(graph: Graph) -> Graph:
    return graph.replace(map_functions(node, _specialized) for node in specialize(graph))


def _families(root: Graph, facts: dict[Graph, Facts]) -> list[_Family]:
    found: defaultdict[_Place, _Family] = defaultdict(_Family)
    for graph, known in facts.items():
        for node in graph:
            for group in _links(graph, node, known):
                places = [(body, ref) for body, ref in group if facts[body][ref].dtype is DType.variant]
                if not places:
                    continue
                family = found[places[0]]
                family.places.update(places)
                for other in {found[place] for place in places} - {family}:
                    family.places |= other.places
                    family.ops |= other.ops
                    family.dtypes |= other.dtypes
                    family.shapes += other.shapes
                    found.update(dict.fromkeys(other.places, family))
                found.update(dict.fromkeys(places, family))
                family.ops.add(node.op if known.is_sound(node) else f"a faulty {node.op}")
                if node.op in LIST_OPS and known.is_sound(node):
                    family.dtypes.update(filter(None, [known.bound[node.name].attrs.get("element_dtype")]))
                    family.shapes += _element_shapes(node, known)
    for ref in (*root.outputs, *map(Ref, root.inputs)):
        if (root, ref) in found:
            found[root, ref].ops.add("")
    return list(dict.fromkeys(found.values()))


def _links(graph: Graph, node: Node, facts: Facts) -> Iterator[list[_Place]]:
    """The groups of tensors that this node makes hold the same list, if they are lists."""
    inputs = [(graph, ref) for ref in node.inputs]
    outputs = [(graph, Ref(node.name, port)) for port in range(len(facts.outputs[node.name]))]
    functions = list(node.functions)
    if not functions or node.op not in _CARRIERS or not facts.is_sound(node):
        yield inputs + outputs
        return
    is_loop = node.op.endswith("While")
    for index, place in enumerate(inputs if is_loop else inputs[1:]):
        yield [place, *((f, Ref(f.inputs[index])) for f in functions), *outputs[index : index + is_loop]]
    for index, place in enumerate(outputs):
        yield [place, *((f, f.outputs[index]) for f in ([node.attrs["body"]] if is_loop else functions))]


def _element_shapes(node: Node, facts: Facts) -> Iterator[Shape]:
    for arg, fact in zip(facts.bound[node.name].op.spec.inputs, facts.inputs(node), strict=True):
        if arg.name == "element_shape":
            yield fact.as_shape()
        elif arg.name == "item" or (arg.name == "tensor" and node.op == "TensorListPushBack"):
            yield fact.shape
        elif arg.name == "tensor" and fact.shape is not None:
            yield fact.shape[1:]


def _converted(graph: Graph, facts: dict[Graph, Facts], rows: dict[_Place, Fact | Unfit]) -> Graph:
    known, in_dataflow = facts[graph], has_dataflow(graph)
    draft = Draft(reserved=graph.nodes)
    for node in ordered(graph):
        outputs = [Ref(node.name, port) for port in range(len(known.outputs[node.name]))]
        after = [_or(rows.get((graph, ref)), known[ref]) for ref in outputs]
        held = next((rows[graph, ref] for ref in (*node.inputs, *outputs) if (graph, ref) in rows), None)
        if node.op in LIST_OPS and isinstance(held, Fact):
            complete = replace(node, attrs=known.bound[node.name].attrs)
            with draft.scope(node.name, node.controls), anchored(draft, node, in_dataflow):
                results = LIST_OPS[node.op](Kit(draft), complete, held)
            node = stand_in(node.name, results, node.controls)
        elif _is_list_op(node) and isinstance(held, Unfit):
            node = node.with_attrs(**{UNFIT: str(held)})
        elif held is not None and node.op in _CARRIERS:
            before = [_or(rows.get((graph, ref)), known[ref]) for ref in node.inputs]
            node = _retyped(node, before, after)
        draft.nodes[node.name] = map_functions(node, lambda function: _converted(function, facts, rows))
        draft.facts.outputs[node.name] = after
    return prune(graph.replace(draft.nodes.values()))


def _or(rows: Fact | Unfit | None, fact: Fact) -> Fact:
    return rows if isinstance(rows, Fact) else fact


def _retyped(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Node:
    dtypes = [fact.dtype for fact in outputs]
    changes: dict[str, Any]
    if node.op == "Placeholder":
        assert dtypes[0] is not None
        return (
            node if dtypes[0] is DType.variant else placeholder_node(node.name, dtypes[0], outputs[0].shape)
        )
    if node.op.endswith("While"):
        changes = {"T": dtypes, "output_shapes": []}
    elif node.op.endswith("If"):
        changes = {"Tin": [fact.dtype for fact in inputs[1:]], "Tout": dtypes, "output_shapes": []}
    else:
        changes = {"T": dtypes[0]}
    return node.with_attrs(**changes)
