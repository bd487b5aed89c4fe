"""Replace reads of ensembles and of bucket boundaries that the graph does not write by what they hold now.

BoostedTreesPredict becomes a pure op that carries the trees, and the boundaries become constants. A read
that would fail is left as it is, to fail with its own message when it runs.
"""

from unfreeze.graph.context import Resource, Resources, resource_key
from unfreeze.graph.draft import Draft
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.registry import REGISTRY
from unfreeze.graph.traversal import all_graphs
from unfreeze.ops.boosted_trees.ensemble import Ensemble
from unfreeze.ops.boosted_trees.forest import blank
from unfreeze.ops.boosted_trees.predicting import BAKED_PREDICT, forest_to_attrs
from unfreeze.ops.boosted_trees.quantiles import QuantileStreams, get_boundaries
from unfreeze.passes.rewriting import rewrite

_PREDICT = "BoostedTreesPredict"
_BOUNDARIES = "BoostedTreesQuantileStreamResourceGetBucketBoundaries"
_HANDLES: dict[str, type[Resource]] = {
    "BoostedTreesEnsembleResourceHandleOp": Ensemble,
    "BoostedTreesQuantileStreamResourceHandleOp": QuantileStreams,
}


def bake_trees(graph: Graph, resources: Resources) -> tuple[Graph, list[Resource]]:
    """Also gives the resources that were baked in: the result is stale once one of them changes."""
    readers = {n.name: _resource(graph, n, resources) for n in graph if n.op in (_PREDICT, _BOUNDARIES)}
    if not readers:
        return graph, []
    written = {_resource(body, n, resources) for body in all_graphs(graph) for n in body if _writes_trees(n)}
    if None in written:  # it could be any of them
        return graph, []
    baked: dict[Resource, None] = {}

    def rule(draft: Draft, node: Node) -> list[Ref] | None:
        resource = readers.get(node.name)
        if resource is None or resource in written:
            return None
        try:
            results = _read(draft, node, resource)
        except ValueError:
            return None
        baked[resource] = None
        return results

    return rewrite(graph, rule), list(baked)


def _read(draft: Draft, node: Node, resource: Resource) -> list[Ref]:
    if node.op == _BOUNDARIES and isinstance(resource, QuantileStreams):
        return [draft.const(v) for v in get_boundaries(resource, num_features=node.attrs["num_features"])]
    if node.op == _PREDICT and isinstance(resource, Ensemble):
        snapshot, features, width = resource.read(), node.inputs[1:], node.attrs["logits_dimension"]
        forest = snapshot.forest if snapshot.trees else blank(width)
        forest.check_fits(len(features), width)
        return [draft.op(BAKED_PREDICT, features, name=node.name, **forest_to_attrs(forest))]
    raise ValueError("the handle is of another kind")


def _writes_trees(node: Node) -> bool:
    return node.op.startswith("BoostedTrees") and (op := REGISTRY.get(node.op)) is not None and op.writes


def _resource(graph: Graph, node: Node, resources: Resources) -> Resource | None:
    """What the node's first input is a handle of, if that is plain to see."""
    for _ in graph.nodes:  # bounded, since Identity nodes may form a cycle
        source = graph.nodes.get(node.inputs[0].node) if node.inputs else None
        if source is None or source.controls or source.name in graph.inputs:
            break
        if source.op in _HANDLES:
            return resources.get(_HANDLES[source.op], resource_key(source.name, source.attrs))
        if source.op != "Identity":
            break
        node = source
    return None
