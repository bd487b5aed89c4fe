"""A graph under construction, with inference kept up to date."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from unfreeze.errors import FormatError
from unfreeze.graph.builder import NodeDefBuilder, NodeOut
from unfreeze.graph.dtypes import DType
from unfreeze.graph.facts import Fact
from unfreeze.graph.inference import Facts
from unfreeze.graph.ir import Graph, Node, Ref, const_node, placeholder_node
from unfreeze.graph.shapes import Shape
from unfreeze.graph.spec import ArgSpec
from unfreeze.graph.tensor import Tensor


class Draft:
    """How passes and front ends make nodes: `draft.op("Mul", x, 0.5)`. `draft[ref]` is its `Fact`."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.facts = Facts()
        self._taken = set(reserved)
        self._suffixes: Counter[str] = Counter()
        self._prefix = ""
        self._controls: tuple[str, ...] = ()

    def __getitem__(self, ref: Ref) -> Fact:
        return self.facts[ref]

    def producer(self, ref: Ref) -> Node:
        return self.nodes[ref.node]

    @contextlib.contextmanager
    def scope(self, name: str, controls: Sequence[str] = ()) -> Iterator[None]:
        """Nodes made inside are named `name/...`, and all but the constants wait for `controls`."""
        outer = self._prefix, self._controls
        self._prefix, self._controls = f"{self._prefix}{name}/", (*self._controls, *controls)
        try:
            yield
        finally:
            self._prefix, self._controls = outer

    def unique(self, name: str) -> str:
        """A name in the current scope that no node has."""
        base = candidate = self._prefix + name
        while candidate in self._taken:
            self._suffixes[base] += 1
            candidate = f"{base}_{self._suffixes[base]}"
        self._taken.add(candidate)
        return candidate

    def add(self, node: Node) -> Ref:
        """Add a finished node, after its inputs."""
        if node.name in self.nodes:
            raise FormatError(f"Two nodes are named {node.name!r}.")
        self.nodes[node.name] = node
        self._taken.add(node.name)
        self.facts.add(node)
        return Ref(node.name)

    def const(self, value: Any, dtype: DType | str | None = None, *, name: str | None = None) -> Ref:
        tensor = value if isinstance(value, Tensor) else Tensor.of(value, dtype)
        return self.add(const_node(name or self.unique("Const"), tensor))

    def placeholder(self, dtype: DType | str, shape: Shape = None, *, name: str | None = None) -> Ref:
        return self.add(placeholder_node(name or self.unique("Placeholder"), DType.of(dtype), shape))

    def op(self, op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Ref:
        """Add a node and give its first output; `name` is taken as it is, outside the scope.

        There is one argument for each input of the op's spec, a list where that is a list. What is not a
        `Ref` becomes a constant, of the type that the op and its other inputs call for.
        """
        builder = NodeDefBuilder(name or self.unique(op), op)
        args = builder.op_def.inputs
        if len(inputs) != len(args):
            raise FormatError(f"{op} takes {len(args)} inputs, not {len(inputs)}.")
        groups = [list(given) if arg.is_list else [given] for arg, given in zip(args, inputs, strict=True)]
        types = dict(attrs)
        for arg, group in zip(args, groups, strict=True):
            for item in group:
                if isinstance(item, Ref) and arg.type_attr:
                    types.setdefault(arg.type_attr, self[item].dtype)
        for key, value in attrs.items():
            builder.attr(key, value)
        for arg, group in zip(args, groups, strict=True):
            outs = [self._out(item, arg, types) for item in group]
            builder.input(outs if arg.is_list else outs[0])
        for control in self._controls:
            builder.control_input(control)
        return self.add(builder.finalize())

    def ops(self, op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> list[Ref]:
        """The same, giving all the outputs."""
        node = self.op(op, *inputs, name=name, **attrs).node
        return [Ref(node, port) for port in range(len(self.facts.outputs[node]))]

    def graph(
        self,
        inputs: Iterable[Ref] = (),
        outputs: Iterable[Ref] = (),
        targets: Iterable[str] = (),
        name: str = "",
    ) -> Graph:
        names = [ref.node for ref in inputs]
        return Graph(self.nodes.values(), inputs=names, outputs=outputs, targets=targets, name=name)

    def _out(self, item: Any, arg: ArgSpec, types: dict[str, Any]) -> NodeOut:
        wanted = arg.dtype or types.get(arg.type_attr)
        ref = item if isinstance(item, Ref) else self.const(item, wanted)
        dtype = self[ref].dtype or wanted
        if arg.type_attr:
            types.setdefault(arg.type_attr, dtype)
        return NodeOut(ref.node, ref.port, f"{dtype}_ref" if arg.is_ref else dtype)
