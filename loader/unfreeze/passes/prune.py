"""Drop the nodes that no output or target needs. The inputs stay, used or not."""

from unfreeze.graph.ir import Graph
from unfreeze.graph.traversal import ancestors


def prune(graph: Graph) -> Graph:
    needed = ancestors(graph, [*(ref.node for ref in graph.outputs), *graph.targets, *graph.inputs])
    if len(needed) == len(graph.nodes):
        return graph
    return graph.replace(node for node in graph if node.name in needed)
