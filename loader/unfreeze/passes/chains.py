"""For passes that merge a chain of nodes into one: which links may be swallowed."""

from collections import Counter

from unfreeze.graph.draft import Draft
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.tensor import Tensor


class Chains:
    """Counts the readers of a graph's tensors.

    The counts stay true during a rewrite if each merged node takes the name of the last node of its chain.
    That also keeps a name standing for one value, before the pass and after it.
    """

    def __init__(self, graph: Graph) -> None:
        self.readers = Counter([*graph.outputs, *(ref for node in graph for ref in node.inputs)])

    def link(self, draft: Draft, ref: Ref, *ops: str) -> Node | None:
        """The node behind a tensor with all its attributes, if it is one of `ops` and has one reader."""
        node = draft.nodes.get(ref.node)
        if node is None or node.op not in ops or node.controls or self.readers[ref] > 1:
            return None
        return node.with_attrs(**draft.facts.bound[node.name].attrs) if draft.facts.is_sound(node) else None


def free_constant(draft: Draft, ref: Ref) -> Tensor | None:
    """The value of a Const that waits for nothing, and so is in no loop's frame and no branch."""
    node = draft.nodes.get(ref.node)
    return draft[ref].constant if node and node.op == "Const" and not node.controls else None
