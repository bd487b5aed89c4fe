"""Applying rewrites. A rewrite is tried only on a node that the target objects to.

The nodes that it makes are fitted in turn, so it may use any op that has a rewrite of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from unfreeze.errors import FormatError
from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import DType
from unfreeze.graph.inference import Facts
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.traversal import consumers, has_dataflow
from unfreeze.passes.rewriting import everywhere, rewrite
from unfreeze_export.fitting.kit import Kit, Unfit

Result: TypeAlias = Ref | Sequence[Ref] | None
Rewrite: TypeAlias = Callable[["Fitter", Node], Result]
Objection: TypeAlias = Callable[[Node, Facts], str | None]
R = TypeVar("R", bound=Rewrite)

_DEEPEST = 16

ANY_OP = "*"
UNFIT = "_unfit"
"""The attribute in which a node that could not be rewritten keeps the reason, for `check`."""


class Rules:
    """A family of rewrites. Each returns None if it does not apply; the first that does is taken."""

    def __init__(self, *families: Rules) -> None:
        self.by_op: defaultdict[str, list[Rewrite]] = defaultdict(list)
        for family in families:
            for op, rewrites in family.by_op.items():
                self.by_op[op] += rewrites

    def __call__(self, *ops: str) -> Callable[[R], R]:
        def register(function: R) -> R:
            for op in ops:
                self.by_op[op].append(function)
            return function

        return register

    def of(self, op: str) -> list[Rewrite]:
        return [*self.by_op.get(ANY_OP, ()), *self.by_op.get(op, ())]


class Fitter(Kit):
    """The kit that a rewrite is given."""

    def __init__(self, draft: Draft, readers: Mapping[Ref, list[str]], job: Job) -> None:
        super().__init__(draft)
        self._readers = readers
        self._job = job
        self._depth = 0
        self.legacy = job.legacy
        """Whether the target is TensorFlow.js 0.15."""

    def ops(self, op: str, /, *inputs: Any, **attrs: Any) -> list[Ref]:
        if self._depth == _DEEPEST:
            raise Unfit("every way round it leads to an op with the same fault")
        made = super().ops(op, *inputs, **attrs)
        self._depth += 1
        fitted = self.fitted(self.draft.producer(made[0]))
        self._depth -= 1
        return fitted or made

    def again(self, node: Node, *inputs: Any, op: str = "", **changes: Any) -> list[Ref]:
        """A node like this one, with other inputs and attributes. Types follow from the inputs."""
        spec = self.draft.facts.bound[node.name].op.spec
        inferred = {name for arg in spec.inputs for name in (arg.type_attr, arg.type_list_attr)}
        kept = {k: v for k, v in node.attrs.items() if k in spec.attrs and k not in inferred}
        return self.ops(op or node.op, *(inputs or node.inputs), **(kept | changes))

    def lists(self, node: Node) -> list[Any]:
        """The node's inputs, with a list for each that its op declares as one."""
        return self.draft.facts.bound[node.name].group(node.inputs)

    def readers(self, node: Node, port: int = 0) -> list[str]:
        """The ops that read one of a node's outputs, with "" for the graph's caller."""
        return self._readers.get(Ref(node.name, port), [])

    def cast(self, x: Ref, dtype: DType) -> Ref:
        source = self.draft.producer(x)
        if source.op == "Cast" and (self[source.inputs[0]].dtype, self[x].dtype) == ("int32", "int64"):
            x = source.inputs[0]
        return super().cast(x, dtype)

    def narrow(self, x: Ref) -> Ref:
        """As int32, if an op's declaration made it int64."""
        return self.cast(x, DType.int32) if self[x].dtype == DType.int64 else x

    def fitted(self, node: Node) -> list[Ref] | None:
        """What stands for the node's outputs, or None if it stays."""
        facts = self.draft.facts
        rewrites = self._job.rules.of(node.op)
        if not rewrites or not facts.is_sound(node):
            return None
        node = replace(node, attrs={**node.attrs, **facts.bound[node.name].attrs})
        if self._job.objection and not self._job.objection(node, facts):
            return None
        for function in rewrites:
            if (result := function(self, node)) is not None:
                results = [result] if isinstance(result, Ref) else result
                declared = facts.outputs[node.name]
                return [self._as(ref, fact.dtype) for ref, fact in zip(results, declared, strict=True)]
        return None

    def _as(self, x: Ref, dtype: DType | None) -> Ref:
        return x if dtype is None or self[x].dtype == dtype else self.draft.op("Cast", x, DstT=dtype)


class Job:
    """One run of some rules over a graph and its functions. With no `objection`, every node is offered."""

    def __init__(self, rules: Rules, objection: Objection | None = None, *, legacy: bool = False) -> None:
        self.rules = rules
        self.objection = objection
        self.legacy = legacy

    def run(self, graph: Graph) -> Graph:
        return everywhere(graph, self._run_body)

    def _run_body(self, graph: Graph) -> Graph:
        if not any(self.rules.of(node.op) for node in graph):
            return graph
        readers = {ref: [node.op for node in nodes] for ref, nodes in consumers(graph).items()}
        for ref in graph.outputs:
            readers.setdefault(ref, []).append("")
        in_dataflow = has_dataflow(graph)

        def rule(draft: Draft, node: Node) -> Result:
            try:
                with anchored(draft, node, in_dataflow):
                    return Fitter(draft, readers, self).fitted(node)
            except Unfit as error:
                reason = str(error)
            except FormatError:
                reason = "the ops that would stand for it do not take its types"
            draft.nodes[node.name] = node.with_attrs(**{UNFIT: reason})
            return None

        return rewrite(graph, rule)


@contextmanager
def anchored(draft: Draft, node: Node, in_dataflow: bool) -> Iterator[None]:
    """Among Switches and frames, ties the constants made inside to the branch and the frame of `node`."""
    count = len(draft.nodes)
    yield
    if not in_dataflow or len(draft.nodes) == count:
        return
    fresh = list(draft.nodes.values())[count:]
    waits = [draft.op("Identity", ref).node for ref in node.inputs if draft[ref].dtype is not None]
    for made in fresh:
        if made.op == "Const":
            draft.nodes[made.name] = replace(made, controls=(*waits, *node.controls))
