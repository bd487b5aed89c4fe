"""Pointing a graph's edges elsewhere."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from unfreeze.graph.ir import Graph, Node, Ref


def rewired(graph: Graph, aliases: Mapping[Ref, Ref], nodes: Iterable[Node] | None = None) -> Graph:
    """The graph, or these nodes in its place, with each edge and output moved to its alias."""

    def moved(node: Node) -> Node:
        if not any(ref in aliases for ref in node.inputs):
            return node
        return replace(node, inputs=tuple(aliases.get(ref, ref) for ref in node.inputs))

    outputs = [aliases.get(ref, ref) for ref in graph.outputs]
    return graph.replace(map(moved, graph if nodes is None else nodes), outputs=outputs)


class Names:
    """Gives out names that no node has."""

    def __init__(self, taken: Container[str]) -> None:
        self._taken = taken
        self._given: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken or name in self._given:
            self._given[wanted] = self._given.get(wanted, 0) + 1
            name = f"{wanted}_{self._given[wanted]}"
        self._given[name] = 0
        return name
