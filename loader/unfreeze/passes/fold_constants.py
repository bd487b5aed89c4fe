"""Compute now what does not depend on the inputs, and choose the branches whose condition is known."""

import numpy as np

from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import OPAQUE
from unfreeze.graph.inference import KERNEL_FAULTS, may_grow_text
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.shapes import size_of
from unfreeze.graph.tensor import Tensor
from unfreeze.graph.traversal import has_dataflow
from unfreeze.ops.control_flow import is_true, taken_port
from unfreeze.passes.effects import after_effects
from unfreeze.passes.rewriting import rewrite

MOST_GROWTH = 1 << 16
"""How many more elements than its inputs a folded result may have."""
_MOST_COPIES = 4


def fold_constants(graph: Graph) -> Graph:
    if has_dataflow(graph):
        return graph
    must_run = after_effects(graph)
    # Without a bound on each result, a chain of nodes that each join two of the last would never end.
    values = (node.attrs.get("value") for node in graph)
    most = _MOST_COPIES * (sum(value.size for value in values if isinstance(value, Tensor)) + MOST_GROWTH)

    def fold(draft: Draft, node: Node) -> list[Ref] | None:
        if any(node.functions):
            return None if not node.inputs or node.inputs[0].node in must_run else _taken_branch(draft, node)
        tensors = None if node.name in must_run or not node.inputs else _values(draft, node, most)
        if not tensors:
            return None
        return [draft.const(tensor, name=node.name if len(tensors) == 1 else None) for tensor in tensors]

    return rewrite(graph, fold)


def _values(draft: Draft, node: Node, most: int) -> list[Tensor] | None:
    outputs, inputs = draft.facts.outputs[node.name], draft.facts.inputs(node)
    known = [fact.constant for fact in outputs if fact.constant is not None]
    if len(known) == len(outputs):
        return known
    if any(fact.constant is None for fact in inputs) or any(f.dtype in OPAQUE for f in outputs):
        return None
    bound = draft.facts.bound[node.name]
    sizes = [size_of(fact.shape) for fact in outputs]
    is_bounded = min(sizes) >= 0 or node.op in ("Where", "ListDiff")
    if not is_bounded or sum(sizes) > sum(size_of(fact.shape) for fact in inputs) + MOST_GROWTH:
        return None
    if sum(sizes) > most or may_grow_text(bound, inputs, outputs):
        return None
    try:
        with np.errstate(all="ignore"):
            values = bound.kernel()(None, [fact.value for fact in inputs])
    except KERNEL_FAULTS:
        return None  # the node stays, and says what is wrong if it ever runs
    return [Tensor.of(value, fact.dtype) for value, fact in zip(values, outputs, strict=True)]


def _taken_branch(draft: Draft, node: Node) -> list[Ref] | None:
    kind = node.op.removeprefix("Stateless")
    if kind not in ("If", "Case") or (choice := draft[node.inputs[0]].value) is None:
        return None
    if kind == "If":
        branch = node.attrs["then_branch" if is_true(choice) else "else_branch"]
    elif choice.size == 1:
        branch = node.attrs["branches"][taken_port(choice, len(node.attrs["branches"]))]
    else:
        return None
    return draft.ops("PartitionedCall", node.inputs[1:], f=branch, Tout=node.attrs["Tout"], name=node.name)
