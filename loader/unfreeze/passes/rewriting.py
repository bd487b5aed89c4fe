"""The machinery that passes share: replacing nodes one at a time, and reaching into functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from unfreeze.graph.draft import Draft
from unfreeze.graph.inference import infer
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import MERGES, has_dataflow, ordered
from unfreeze.passes.prune import prune

Pass: TypeAlias = Callable[[Graph], Graph]
Rule: TypeAlias = Callable[[Draft, Node], Ref | Sequence[Ref] | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Offer each sound node to `rule`, inputs first, and prune what is left over.

    The node comes with all its attributes filled in, and with inputs that are already rewritten. The rule
    returns None to keep it, or the tensors that stand for its outputs. New nodes are named under the old
    one and wait for its control inputs; the rule may also give one of them the old name. The names of the
    graph's outputs stay. Functions are not entered: see `everywhere`.

    Where `has_dataflow(graph)`, a replacement must depend on the inputs that the node had, or it would be
    alive in a branch that is not taken.
    """
    draft = Draft(reserved=graph.nodes)
    loop_facts = infer(graph) if has_dataflow(graph) else None
    aliases: dict[Ref, Ref] = {}
    for node in ordered(graph):
        if aliases and any(ref in aliases for ref in node.inputs):
            node = replace(node, inputs=tuple(aliases.get(ref, ref) for ref in node.inputs))
        draft.facts.add(node)
        if loop_facts and node.op in MERGES:  # its back edge has not been seen yet
            draft.facts.outputs[node.name] = loop_facts.outputs[node.name]
        result = None
        if draft.facts.is_sound(node) and node.name not in graph.inputs:
            complete = replace(node, attrs={**node.attrs, **draft.facts.bound[node.name].attrs})
            with draft.scope(node.name, node.controls):
                result = rule(draft, complete)
        if node.name in draft.nodes:
            continue
        if result is None:
            draft.nodes[node.name] = node
            continue
        results = [result] if isinstance(result, Ref) else list(result)
        draft.add(stand_in(node.name, results, node.controls))
        if not node.controls:
            aliases.update((Ref(node.name, port), ref) for port, ref in enumerate(results))
    return prune(graph.replace(draft.nodes.values()))


def stand_in(name: str, results: Sequence[Ref], controls: Sequence[str] = ()) -> Node:
    """A node that keeps a replaced node's name and gives its results."""
    op = {0: "NoOp", 1: "Identity"}.get(len(results), "IdentityN")
    return Node(name, op, tuple(results), {}, tuple(controls))


def map_functions(node: Node, change: Pass) -> Node:
    """The node, with `change` applied to each function among its attributes."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, Graph) else value

    if not any(node.functions):
        return node
    return replace(node, attrs={name: changed(value) for name, value in node.attrs.items()})


def everywhere(graph: Graph, change: Pass) -> Graph:
    """Apply a pass to every function that the graph reaches, innermost first, and then to the graph."""
    done: dict[Graph, Graph] = {}

    def visit(body: Graph) -> Graph:
        if body not in done:
            has_functions = any(any(node.functions) for node in body)
            done[body] = change(
                body.replace(map_functions(n, visit) for n in body) if has_functions else body
            )
        return done[body]

    return visit(graph)
