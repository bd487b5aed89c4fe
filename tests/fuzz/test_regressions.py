"""Damaged models that once let another error out."""

import numpy as np
import pytest

from unfreeze import FormatError, FrozenModel
from unfreeze.graph.dtypes import DType
from unfreeze.graph.ir import Node, Ref, placeholder_node

X = placeholder_node("x", DType.float32)


def node(name, op, *inputs, **attrs):
    return Node(name, op, tuple(map(Ref.parse, inputs)), attrs)


def run(engine, *nodes):
    return FrozenModel.from_graph([X, *nodes], engine=engine).run({"x": np.ones(2, np.float32)}, "y")["y"]


def test_a_loop_without_a_frame(engine):
    with pytest.raises(FormatError, match="'next'.*not inside a loop"):
        run(engine, node("y", "Merge", "x", "next"), node("next", "NextIteration", "y"))
