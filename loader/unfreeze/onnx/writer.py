"""Writing a whole graph as an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from unfreeze.errors import ExportError, UnsupportedOpError, listed
from unfreeze.graph.inference import Facts, infer
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.encoding import Encoder, WeightFile, large_constants
from unfreeze.onnx.lowerings.functions import computing_nodes
from unfreeze.onnx.lowerings.table import NotLowered, held_for, lower_nodes, tensor_at
from unfreeze.onnx.program import Program
from unfreeze.onnx.rewrites import portable
from unfreeze.onnx.units import Units

MOST_INLINE_BYTES = 2**31 - 2**26
"""A protobuf message ends at 2 GiB. Larger weights go into a second file, `<name>.data`."""


def write_onnx(
    graph: Graph, path: str | os.PathLike[str], *, input_names: Sequence[str], output_names: Sequence[str]
) -> None:
    """Write a frozen graph in standard ops, under these names for its `inputs` and `outputs`.

    Raises `UnsupportedOpError` with every node that cannot be written, before writing anything.
    """
    names = [*input_names, *output_names]
    if clashes := sorted({name for name in names if not name or names.count(name) > 1}):
        raise ExportError(
            f"In ONNX each input and output needs a name of its own, but {listed(clashes)} is not."
        )
    program, path = portable(_lowered(graph)), Path(path)
    if sum(tensor.nbytes for tensor in large_constants(program)) <= MOST_INLINE_BYTES:
        model = Encoder(None, names).model(program, input_names, output_names)
    else:
        data = path.with_name(f"{path.name}.data")
        with data.open("wb") as stream:
            model = Encoder(WeightFile(data.name, stream), names).model(program, input_names, output_names)
    path.write_bytes(model.SerializeToString())


def _lowered(graph: Graph) -> Program:
    facts = infer(graph)
    nodes = computing_nodes(graph)
    if problems := _problems(graph, nodes, facts):
        lines = "".join(f"\n  {problem}" for problem in problems)
        raise UnsupportedOpError(f"The graph cannot be written in ONNX:{lines}")
    b = Builder(writes_a_file=True)
    tensors = {Ref(name): held_for(facts[Ref(name)]) for name in graph.inputs}
    inputs = [x.value for x in tensors.values()]
    lower_nodes(b, nodes, facts, tensors)
    return b.finish(inputs, [b.plain(tensor_at(ref, facts, tensors)) for ref in graph.outputs])


def _problems(graph: Graph, nodes: Sequence[Node], facts: Facts) -> list[str]:
    problems = {}
    for ref in (*map(Ref, graph.inputs), *graph.outputs):
        try:
            held_for(facts[ref])
        except NotLowered as reason:
            problems[graph.nodes[ref.node].label] = str(reason)
    computing = {node.name for node in nodes}
    for unit, obstacle in Units(graph, facts, writes_a_file=True):
        if obstacle and unit[0].name in computing:
            problems[unit[0].label] = obstacle
    return [f"{label}: {why}." for label, why in problems.items()]
