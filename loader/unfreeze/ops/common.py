"""Shape functions that many families share."""

from typing import Any

from unfreeze.graph import shapes
from unfreeze.graph.facts import Fact
from unfreeze.graph.shapes import Shape


def unchanged(x: Fact, *_: Any) -> Shape:
    """The first input's shape."""
    return x.shape


def passed_on(x: Fact, *_: Any) -> Fact:
    """All that is known about the first input, its value included."""
    return x


def broadcast(x: Fact, y: Fact) -> Shape:
    return shapes.broadcast(x.shape, y.shape)


def scalar(*_: Any) -> Shape:
    return ()


def vector(*_: Any) -> Shape:
    """Of unknown length."""
    return (shapes.UNKNOWN,)
