"""Building graphs by hand. Only the names in `__all__` are promised."""

from unfreeze.graph.builder import FakeInput, NodeDefBuilder, NodeOut
from unfreeze.graph.ir import Graph
from unfreeze.graph.registry import OpRegistry

__all__ = ["FakeInput", "Graph", "NodeDefBuilder", "NodeOut", "OpRegistry"]
