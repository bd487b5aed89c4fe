"""Put a `_ReadRef` wherever a reference variable is used as a plain value."""

from dataclasses import replace

from unfreeze.graph.inference import infer
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import MERGES
from unfreeze.ops.variables import HANDLE_OPS
from unfreeze.passes.rewiring import Names

_SOURCES = (HANDLE_OPS - {"VarHandleOp"}) | {"RefIdentity"}


def read_references(graph: Graph) -> Graph:
    if not any(node.op in _SOURCES for node in graph):
        return graph
    bound = infer(graph).bound
    references = {
        Ref(name, port)
        for name, b in bound.items()
        for port, is_ref in enumerate(b.op.spec.output_is_ref(b.attrs))
        if is_ref
    }
    names = Names(graph.nodes)
    nodes: list[Node] = []

    def read(ref: Ref, after: list[str]) -> Ref:
        nodes.append(Node(names.fresh(f"{ref.node}/value"), "_ReadRef", (ref,), controls=tuple(after)))
        return Ref(nodes[-1].name)

    for node in graph:
        if node.name in bound and node.op != "_RestoreVariable" and not references.isdisjoint(node.inputs):
            b = bound[node.name]
            takes_ref = [a.is_ref for a, n in zip(b.op.spec.inputs, b.counts, strict=True) for _ in range(n)]
            # TensorFlow reads the variable when the node runs, so after all else that the node waits for.
            after = (
                [] if node.op in MERGES else [name for name in node.sources if Ref(name) not in references]
            )
            after += node.controls
            inputs = [
                read(ref, after) if ref in references and not wanted else ref
                for ref, wanted in zip(node.inputs, takes_ref, strict=True)
            ]
            node = replace(node, inputs=tuple(inputs))
        nodes.append(node)
    outputs = [read(ref, []) if ref in references else ref for ref in graph.outputs]
    return graph.replace(nodes, outputs=outputs)
