"""Choosing the nodes that are compiled. A loop goes together with the nodes that make and stack its lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from unfreeze.graph.dtypes import DType
from unfreeze.graph.inference import Facts
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import ordered
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.held import Held
from unfreeze.onnx.lowerings.table import NotLowered, has_lowering, held_for, lower_nodes, need

_LOOPS = ("While", "StatelessWhile")
_HUGE_TABLE = 256 << 20
_LIST_MAKERS = ("TensorListFromTensor", "TensorListReserve")


class Units:
    """A graph's nodes in order, in the smallest groups that can be compiled."""

    def __init__(self, graph: Graph, facts: Facts, *, writes_a_file: bool = False) -> None:
        self._graph, self._facts, self._writes_a_file = graph, facts, writes_a_file
        self._readers: defaultdict[Ref, list[Node | None]] = defaultdict(list)
        for node in graph:
            for ref in node.inputs:
                self._readers[ref].append(node)
        for ref in graph.outputs:
            self._readers[ref].append(None)
        self._waited_for = {name for node in graph for name in node.controls}

    def __iter__(self) -> Iterator[tuple[list[Node], str | None]]:
        """Each unit, with the reason why it cannot be compiled, if there is one."""
        nodes = ordered(self._graph)
        loops = {node.name: self._with_lists(node) for node in nodes if node.op in _LOOPS}
        reasons = {name: self._obstacle(unit) for name, unit in loops.items()}
        joined = {node.name for name, unit in loops.items() if reasons[name] is None for node in unit}
        for node in nodes:
            if node.name in loops:
                yield loops[node.name] if node.name in joined else [node], reasons[node.name]
            elif node.name not in joined:
                yield [node], self._obstacle([node])

    def _with_lists(self, loop: Node) -> list[Node]:
        sources = [self._graph.nodes[ref.node] for ref in loop.inputs if len(self._readers[ref]) == 1]
        makers = [n for n in sources if n.op in _LIST_MAKERS and n.name not in self._waited_for]
        readers = [n for port in range(len(loop.inputs)) for n in self._readers.get(Ref(loop.name, port), ())]
        stacks = [n for n in readers if n and n.op == "TensorListStack" and self._needs_only(n, loop)]
        return [*makers, loop, *stacks]

    def _needs_only(self, node: Node, loop: Node) -> bool:
        sources = [self._graph.nodes[name] for name in node.sources if name != loop.name]
        return all(source.op == "Const" and not source.controls for source in sources)

    def _reads_a_huge_table(self, node: Node) -> bool:
        table = self._facts[node.inputs[0]].constant if node.op.startswith("Gather") and node.inputs else None
        return table is not None and table.nbytes > _HUGE_TABLE

    def _obstacle(self, unit: Sequence[Node]) -> str | None:
        if not has_lowering(unit[0]) or unit[0].name in self._graph.inputs:
            return "it has no ONNX form"
        if not self._writes_a_file and self._reads_a_huge_table(unit[0]):
            return "NumPy takes rows of so large a table where it lies, and a session would need a copy"
        inside = {node.name for node in unit}
        try:
            tensors = {
                ref: held_for(self._facts[ref])
                for node in unit
                for ref in node.inputs
                if ref.node not in inside
            }
            lower_nodes(Builder(writes_a_file=self._writes_a_file), unit, self._facts, tensors)
            for ref in self._read_outside(unit, inside):
                is_list = self._facts[ref].dtype is DType.variant
                need(
                    isinstance(tensors.get(ref), Held),
                    f"its {'list' if is_list else f'output {ref.port}'} has no ONNX form",
                )
        except (NotLowered, ValueError, OverflowError) as reason:  # or its sizes conflict, or are absurd
            return str(reason)
        return None

    def _read_outside(self, unit: Sequence[Node], inside: Container[str]) -> Iterator[Ref]:
        for node in unit:
            for port in range(len(self._facts.outputs[node.name])):
                ref = Ref(node.name, port)
                if any(n is None or n.name not in inside for n in self._readers.get(ref, ())):
                    yield ref
