"""Replace reads of ensembles and of bucket boundaries that the graph does not write by what they hold now.

BoostedTreesPredict becomes a pure op that carries the trees, and the boundaries become constants. A read
that would fail is left as it is, to fail with its own message when it runs.
"""

from unfreeze.graph.context import Resource, Resources, resource_key
from unfreeze.graph.draft import Draft
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import all_nodes
from unfreeze.ops.boosted_trees.ensemble import Ensemble
from unfreeze.ops.boosted_trees.forest import blank
from unfreeze.ops.boosted_trees.predicting import BAKED_PREDICT, forest_to_attrs
from unfreeze.ops.boosted_trees.quantiles import QuantileStreams, get_boundaries
from unfreeze.passes.bake_variables import written_keys
from unfreeze.passes.rewriting import everywhere, rewrite

_PREDICT = "BoostedTreesPredict"
_BOUNDARIES = "BoostedTreesQuantileStreamResourceGetBucketBoundaries"
_READERS = (_PREDICT, _BOUNDARIES)
_HANDLES: dict[str, type[Resource]] = {
    "BoostedTreesEnsembleResourceHandleOp": Ensemble,
    "BoostedTreesQuantileStreamResourceHandleOp": QuantileStreams,
}


def bake_trees(graph: Graph, resources: Resources) -> tuple[Graph, list[Resource]]:
    """Also gives the resources that were baked in: the result is stale once one of them changes."""
    if not any(node.op in _READERS for node in all_nodes(graph)):
        return graph, []
    written = written_keys(graph)
    baked: dict[Resource, None] = {}

    def rule(draft: Draft, node: Node) -> list[Ref] | None:
        handle = _handle_of(draft, node) if node.op in _READERS else None
        if handle is None or (key := resource_key(handle.name, handle.attrs)) in written:
            return None
        resource = resources.get(_HANDLES[handle.op], key)
        try:
            results = _read(draft, node, resource)
        except ValueError:
            return None
        baked[resource] = None
        return results

    return everywhere(graph, lambda body: rewrite(body, rule)), list(baked)


def _read(draft: Draft, node: Node, resource: Resource) -> list[Ref]:
    if node.op == _BOUNDARIES and isinstance(resource, QuantileStreams):
        return [draft.const(v) for v in get_boundaries(resource, num_features=node.attrs["num_features"])]
    if node.op == _PREDICT and isinstance(resource, Ensemble):
        snapshot, features, width = resource.read(), node.inputs[1:], node.attrs["logits_dimension"]
        forest = snapshot.forest if snapshot.trees else blank(width)
        forest.check_fits(len(features), width)
        return [draft.op(BAKED_PREDICT, features, name=node.name, **forest_to_attrs(forest))]
    raise ValueError("the handle is of another kind")


def _handle_of(draft: Draft, reader: Node) -> Node | None:
    """The handle op behind the reader's first input, unless something on the way has to wait."""
    source = draft.producer(reader.inputs[0])
    while source.op == "Identity" and source.inputs and not source.controls:
        source = draft.producer(source.inputs[0])
    return source if source.op in _HANDLES and not source.controls else None
