"""Read past the nodes that only hand on their input. One that has control inputs stays."""

from unfreeze.graph.ir import Graph, Ref
from unfreeze.graph.traversal import has_dataflow, ordered
from unfreeze.passes.prune import prune
from unfreeze.passes.rewiring import rewired

_IDENTITIES = frozenset({"Identity", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault"})


def drop_identities(graph: Graph) -> Graph:
    joins_matter = has_dataflow(graph)  # there, an IdentityN is dead if any one input is
    aliases: dict[Ref, Ref] = {}
    for node in ordered(graph):
        is_identity = node.op in _IDENTITIES and len(node.inputs) == 1
        if not node.controls and (is_identity or (node.op == "IdentityN" and not joins_matter)):
            for port, ref in enumerate(node.inputs):
                aliases[Ref(node.name, port)] = aliases.get(ref, ref)
    return prune(rewired(graph, aliases)) if aliases else graph
