"""Keep one Const for each value."""

import zlib
from collections import Counter, defaultdict

import numpy as np

from unfreeze.graph.attrs import same_value
from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import DType
from unfreeze.graph.ir import Graph, Node, Ref
from unfreeze.graph.tensor import Tensor
from unfreeze.passes.rewriting import rewrite


def drop_duplicates(graph: Graph) -> Graph:
    values = {
        node.name: node.attrs["value"]
        for node in graph
        if node.op == "Const" and not node.controls and isinstance(node.attrs.get("value"), Tensor)
    }
    kinds = Counter((tensor.dtype, tensor.shape) for tensor in values.values())
    kept: defaultdict[int, list[str]] = defaultdict(list)

    def merge(draft: Draft, node: Node) -> Ref | None:
        tensor = values.get(node.name)
        if tensor is None or kinds[tensor.dtype, tensor.shape] == 1:
            return None
        alike = kept[hash((tensor.dtype, tensor.shape, _checksum(tensor)))]
        for name in alike:
            if same_value(values[name], tensor):
                return Ref(name)
        alike.append(node.name)
        return None

    return rewrite(graph, merge)


def _checksum(tensor: Tensor) -> int:
    flat = np.ascontiguousarray(tensor.read()).ravel()
    return hash(tuple(flat)) if tensor.dtype is DType.string else zlib.crc32(flat.view(np.uint8).data)
