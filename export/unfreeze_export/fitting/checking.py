"""The last word on whether a target can run a graph."""

from collections.abc import Iterator
from dataclasses import replace

from unfreeze.errors import ExportError
from unfreeze.graph.dtypes import DType
from unfreeze.graph.inference import Facts, infer
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.registry import REGISTRY
from unfreeze.graph.traversal import all_graphs
from unfreeze_export.fitting.faults import LACKS, objection
from unfreeze_export.fitting.narrowing import WIDE
from unfreeze_export.fitting.rewrites import plain
from unfreeze_export.fitting.rules import UNFIT

RUNTIMES = {"graph-model": "TensorFlow.js", "frozen-model": "TensorFlow.js 0.15"}

# How many of an op's outputs TensorFlow.js gives, where that is not all of them.
_OUTPUTS_GIVEN = {
    "FusedBatchNorm": 1,
    "FusedBatchNormV3": 1,
    "Merge": 1,
    "NonMaxSuppressionV5": 2,
}
_STATE = frozenset({"Variable", "VariableV2", "TemporaryVariable"})


def check(
    graph: Graph, *, target: str, initializer: Graph | None = None, skip_op_check: bool = False
) -> None:
    """Raise ExportError, listing every node that the target would fail on or get wrong.

    `skip_op_check` lets ops through that the target lacks, since the user may register them there.
    """
    problems = []
    for body in [*all_graphs(graph), *([initializer] if initializer else [])]:
        facts = infer(body)
        where = f" in the function {body.name!r}" if body not in (graph, initializer) else ""
        read = {*body.outputs, *(ref for node in body for ref in node.inputs)}
        for node in body:
            reasons = _reasons(node, facts, read, target, skip_op_check, has_tables=initializer is not None)
            if reason := next(reasons, None):
                unfit = f"; it cannot be rewritten, as {node.attrs[UNFIT]}" if UNFIT in node.attrs else ""
                problems.append(f"  {node.label}{where}: {reason}{unfit}.")
    if problems:
        count = "1 node stands" if len(problems) == 1 else f"{len(problems)} nodes stand"
        raise ExportError(
            "\n".join([f"{count} in the way of a {target}:", *problems])
            + "\nCut the graph short of them with --inputs and --outputs, or choose another target with --to."
        )


def _reasons(
    node: Node, facts: Facts, read: set[Ref], target: str, skip_op_check: bool, *, has_tables: bool
) -> Iterator[str]:
    op = REGISTRY.get(node.op)
    if op is None or op.kernel is None:
        if not skip_op_check:
            yield (op and op.refusal) or "this op is not known, so nothing says that it would run"
        return
    if WIDE in node.attrs and not skip_op_check:
        yield (
            "the model hashes this int64 input into buckets, and TensorFlow.js can pass only 32 bits of it "
            "(use --skip-op-check if its values always fit)"
        )
    if op.writes and not (has_tables and node.op == "LookupTableImportV2"):
        yield "it changes the model's state, and an artifact keeps none between calls"
    if _is_state(node, facts) and not (has_tables and node.op == "HashTableV2"):
        yield "it holds state that could not be frozen"
    if node.name not in facts.bound:
        yield str(facts.problems[node.name])
    elif target in RUNTIMES:
        complete = replace(node, attrs=facts.bound[node.name].attrs)
        reason = objection(complete, facts, legacy=target == "frozen-model") or _lost_output(
            node, facts, read
        )
        if reason and not (skip_op_check and reason == LACKS):
            yield f"{RUNTIMES[target]} {reason}"
    elif plain.RULES.of(node.op) or plain.PRELU.of(node.op):
        yield "this is not a plain TensorFlow op"


def _is_state(node: Node, facts: Facts) -> bool:
    is_handle = any(fact.dtype is DType.resource for fact in facts.outputs[node.name])
    return (
        node.op in _STATE
        or "HashTable" in node.op
        or (is_handle and not node.inputs and node.op != "Placeholder")
    )


def _lost_output(node: Node, facts: Facts, read: set[Ref]) -> str | None:
    count = len(facts.outputs[node.name])
    lost = [port for port in range(_OUTPUTS_GIVEN.get(node.op, count), count) if Ref(node.name, port) in read]
    return f"does not give its output {lost[0]}" if lost else None
