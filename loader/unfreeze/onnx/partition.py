"""Grouping nodes into regions that can each run as one step, in time linear in the graph's size."""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence

from unfreeze.graph.ir import Node
from unfreeze.graph.traversal import EXITS

MOST_NODES = 4000
"""Making a session takes more than linear time, so a longer stretch is cut."""


def partition(
    nodes: Sequence[Node], chosen: Container[str], scopes: Mapping[str, Hashable] | None
) -> list[list[Node]]:
    """Group the chosen nodes, of nodes that are in order, so that no path leaves a group and comes back.

    Each node gets a level, which never falls along an edge and rises on each edge that enters a group. A
    group's nodes also come after the same loops: a path through a loop may use an edge that closes it,
    which the levels do not see.
    """
    levels: dict[str, int] = {}
    loops: dict[str, int] = {}  # a bit for each Exit that the node comes after
    places: dict[str, Hashable] = {}
    groups: defaultdict[tuple[Hashable, int], list[Node]] = defaultdict(list)
    first_open: dict[Hashable, int] = {}
    exits = 0
    for node in nodes:
        sources = [name for name in node.sources if name in levels]
        passed = 0
        for name in sources:
            passed |= loops[name]
        if node.op in EXITS:
            passed |= 1 << exits
            exits += 1
        loops[node.name] = passed
        if node.name not in chosen:
            levels[node.name] = max((levels[name] for name in sources), default=-1)
            continue
        place = places[node.name] = (scopes.get(node.name) if scopes else None, passed)
        level = max((levels[name] + (places.get(name) != place) for name in sources), default=0)
        level = levels[node.name] = max(level, first_open.get(place, 0))
        groups[place, level].append(node)
        if len(groups[place, level]) >= MOST_NODES:
            first_open[place] = level + 1
    return list(groups.values())
