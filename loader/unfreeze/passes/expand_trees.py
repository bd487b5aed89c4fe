"""Spell out boosted trees in ordinary tensor ops, for runtimes that have no BoostedTrees ops.

All examples go down all trees together, one level at a time, in int32 and float32 only.
"""

import numpy as np

from unfreeze.errors import UnsupportedOpError
from unfreeze.graph.context import Resources
from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import Array
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.ops.boosted_trees.forest import Forest
from unfreeze.ops.boosted_trees.predicting import BAKED_PREDICT, forest_of_attrs
from unfreeze.ops.boosted_trees.quantiles import dividers
from unfreeze.passes.bake_trees import bake_trees
from unfreeze.passes.rewriting import everywhere, rewrite

_MOST_LEVELS = 1000


def expand_trees(graph: Graph, resources: Resources) -> Graph:
    """Nodes whose resource the graph writes, or whose boundaries are not constant, are left as they are."""
    return everywhere(bake_trees(graph, resources)[0], _expand)


def _expand(graph: Graph) -> Graph:
    has_trees = any(node.op in (BAKED_PREDICT, "BoostedTreesBucketize") for node in graph)
    return rewrite(graph, _rule) if has_trees else graph


def _rule(draft: Draft, node: Node) -> Ref | list[Ref] | None:
    if node.op == BAKED_PREDICT:
        forest = forest_of_attrs(node.attrs)
        if forest.depth > _MOST_LEVELS:
            raise UnsupportedOpError(
                f"Node {node.name!r} has a tree {forest.depth} deep; export takes at most {_MOST_LEVELS}."
            )
        return _predict(draft, forest, node.inputs)
    if node.op == "BoostedTreesBucketize":
        count = node.attrs["num_features"]
        vectors = [draft[ref].value for ref in node.inputs[count:]]
        try:
            edges = [dividers(vector) for vector in vectors if vector is not None]
        except ValueError:
            return None
        if len(edges) == count:
            return [_bucketize(draft, *pair) for pair in zip(node.inputs, edges, strict=False)]
    return None


def _bucketize(draft: Draft, values: Ref, edges: Array) -> Ref:
    edges = edges if edges.size else np.array([np.inf], np.float32)  # not every runtime sums over nothing
    is_above = draft.op("Greater", draft.op("ExpandDims", values, -1), edges)
    return draft.op("Sum", draft.op("Cast", is_above, DstT="int32"), -1)


def _predict(draft: Draft, forest: Forest, features: tuple[Ref, ...]) -> Ref:
    def gather(table: Ref, indices: Ref) -> Ref:
        return draft.op("GatherV2", table, indices, 0)

    buckets = draft.op("Reshape", draft.op("Pack", features, axis=1), [-1])
    starts = draft.op("Range", 0, draft.op("Size", buckets), len(features))
    offsets = draft.op("Reshape", starts, [-1, 1])
    feature_ids, thresholds, lefts, rights = (
        draft.const(np.ascontiguousarray(table, np.int32))
        for table in (forest.features, forest.thresholds, *forest.children.T)
    )
    # A bucket goes left if it lies between this and the threshold.
    lows = draft.const(np.where(forest.categorical, forest.thresholds, np.iinfo(np.int32).min), "int32")
    rows = draft.op("Add", draft.op("ZerosLike", offsets), forest.roots.astype(np.int32))
    for _ in range(forest.depth):
        bucket = gather(buckets, draft.op("Add", gather(feature_ids, rows), offsets))
        goes_right = draft.op("Greater", bucket, gather(thresholds, rows))
        if forest.categorical.any():
            goes_right = draft.op("LogicalOr", goes_right, draft.op("Less", bucket, gather(lows, rows)))
        rows = draft.op("Select", goes_right, gather(rights, rows), gather(lefts, rows))
    return draft.op("Sum", gather(draft.const(forest.values), rows), 1)
