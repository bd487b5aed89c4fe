"""The rewrites that only the tuned path gets, so that the NumPy engine stays a plain reference."""

from unfreeze.graph.context import Resource, Resources
from unfreeze.graph.ir import Graph
from unfreeze.graph.traversal import has_dataflow
from unfreeze.passes.bake_trees import bake_trees
from unfreeze.passes.drop_identities import drop_identities
from unfreeze.passes.fold_dilation import fold_dilation
from unfreeze.passes.rewriting import everywhere


def tuned(graph: Graph, resources: Resources) -> tuple[Graph, list[Resource]]:
    """The graph, and the resources that were baked into it."""
    graph, baked = bake_trees(graph, resources)
    return everywhere(graph, _tune), baked


def _tune(graph: Graph) -> Graph:
    if has_dataflow(graph) or not any(node.op == "BatchToSpaceND" for node in graph):
        return graph
    return drop_identities(fold_dilation(graph))
