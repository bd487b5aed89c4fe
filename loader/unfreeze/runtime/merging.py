"""Running several calls as one batch, where that gives each the result that it would get alone."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from unfreeze.errors import UnfreezeError
from unfreeze.graph.context import Cancellation
from unfreeze.graph.dtypes import Array
from unfreeze.runtime.inputs import split_inputs
from unfreeze.runtime.routes import Request, Route, Router

Outcome: TypeAlias = dict[str, Array] | UnfreezeError

_TOLERANCE = 1e-4
"""Of the largest value: a batch's sums may be taken in another order."""
_log = logging.getLogger("unfreeze")


@dataclass(slots=True)
class _Item:
    position: int
    arrays: list[Array]
    is_example: bool
    """Whether it came without the batch axis, which its results then lack too."""


class Merger:
    """A graph may mix its rows, and nothing in the file says so. So the first batch of unequal items runs
    both ways, and only if the results agree are later ones merged.
    """

    def __init__(self, outputs: tuple[str, ...] | None, signature: str | None) -> None:
        self._outputs = outputs
        self._signature = signature
        self._rows_are_independent: dict[Request, bool] = {}

    def run(self, router: Router, calls: Sequence[Any], cancellation: Cancellation) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        groups: defaultdict[tuple[Request, Hashable], list[_Item]] = defaultdict(list)
        for position, inputs in enumerate(calls):
            try:
                given, values = split_inputs(inputs)
                request = Request(given, self._outputs, self._signature)
                item = _item(position, router.route(request), values)
                groups[request, _kind(item)].append(item)
            except UnfreezeError as error:
                outcomes[position] = error
        for (request, _), items in groups.items():
            route = router.route(request)
            for item, result in zip(items, self._run(request, route, items, cancellation), strict=True):
                if isinstance(result, list) and item.is_example:
                    result = [array[0, ...] if array.shape[:1] == (1,) else array for array in result]
                outcomes[item.position] = route.named(result) if isinstance(result, list) else result
        return [outcomes[position] for position in range(len(calls))]

    def _run(
        self, request: Request, route: Route, items: list[_Item], cancellation: Cancellation
    ) -> Sequence[list[Array] | UnfreezeError]:
        verdict = self._rows_are_independent.get(request)
        merged = None if verdict is False or len(items) == 1 else _run_merged(route, items, cancellation)
        if merged and verdict:
            return merged
        apart = [_attempt(route, item.arrays, cancellation) for item in items]
        if merged is not None and verdict is None and all(isinstance(result, list) for result in apart):
            if not merged or not all(map(_agree, merged, apart)):
                self._rows_are_independent[request] = False
                _log.warning("This model's results depend on the whole batch, so its calls run one by one.")
            elif not all(_agree(apart[0], result) for result in apart):
                self._rows_are_independent[request] = True
        return apart


def _item(position: int, route: Route, values: Sequence[Any]) -> _Item:
    feeds = route.feeds.values()
    arrays = [feed.convert(value) for feed, value in zip(feeds, values, strict=True)]
    pairs = list(zip(feeds, arrays, strict=True))
    is_example = bool(pairs) and all(feed.declared.rank == array.ndim + 1 for feed, array in pairs)
    return _Item(
        position, [feed.take(array[None] if is_example else array) for feed, array in pairs], is_example
    )


def _kind(item: _Item) -> Hashable:
    """Equal for the items that can be joined along their first axis."""
    if len({array.shape[:1] for array in item.arrays}) != 1 or not item.arrays[0].ndim:
        return item.position
    return tuple([(array.shape[1:], array.dtype) for array in item.arrays])


def _attempt(route: Route, arrays: list[Array], cancellation: Cancellation) -> list[Array] | UnfreezeError:
    try:
        return route.run(arrays, cancellation)
    except UnfreezeError as error:
        return error


def _run_merged(route: Route, items: list[_Item], cancellation: Cancellation) -> list[list[Array]] | None:
    """Each item's results. None if the batch cannot run, and no items if its results do not go by rows."""
    if any(feed.declared.shape and feed.declared.shape[0] >= 0 for feed in route.feeds.values()):
        return None
    arrays = [np.concatenate(column) for column in zip(*(item.arrays for item in items), strict=True)]
    try:
        feeds = dict(zip(route.feeds, arrays, strict=True))
        if route.runner.plan_for(feeds, route.fetches, cancellation=cancellation).writes:
            return None
        results = route.run(arrays, cancellation)
    except UnfreezeError:
        return None  # each item then runs alone, and only the bad ones fail
    if any(result.shape[:1] != arrays[0].shape[:1] for result in results):
        return []
    ends = np.cumsum([len(item.arrays[0]) for item in items]).tolist()
    return [[result[a:b].copy() for result in results] for a, b in zip([0, *ends], ends, strict=False)]


def _agree(first: Any, second: Any) -> bool:
    for a, b in zip(first, second, strict=True):
        if a.shape != b.shape:
            return False
        scale = np.abs(b[np.isfinite(b)]).max(initial=0) if b.dtype.kind in "fc" else None
        if not (
            np.array_equal(a, b)
            if scale is None
            else np.allclose(a, b, 0, _TOLERANCE * scale, equal_nan=True)
        ):
            return False
    return True
