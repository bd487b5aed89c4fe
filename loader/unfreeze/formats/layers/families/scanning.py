"""The loop of a recurrent layer: one While that reads and writes TensorLists, for any number of steps."""

from collections.abc import Callable
from dataclasses import replace

from unfreeze.formats.layers.symbols import Symbol, constant, emit, finished
from unfreeze.graph.draft import Draft
from unfreeze.graph.ir import placeholder_node


def scan(
    step: Callable[[list[Symbol], list[Symbol]], list[Symbol]],
    sequences: list[Symbol],
    initial: list[Symbol],
    recorded: int | None,
) -> tuple[list[Symbol], Symbol | None]:
    """Run `step(rows, carried)` on each row of the sequences.

    Gives the carried values at the end, and the one at index `recorded` as it was after each step.
    """
    outer, count = sequences[0].draft, sequences[0].size(0)
    lists = [x.op("TensorListFromTensor", x.vector(x.shape[1:])) for x in sequences]
    like = None if recorded is None else initial[recorded]
    record = (
        []
        if like is None
        else [like.vector(like.shape).op("TensorListReserve", count, element_dtype=like.dtype)]
    )
    limit = count if isinstance(count, Symbol) else constant(outer, count)
    variables = [constant(outer, 0), limit, *lists, *initial, *record]

    arguments = _arguments(variables)
    cond = finished(
        arguments[0].draft, arguments, [arguments[0].op("Less", arguments[1])], outer.unique("cond")
    )

    arguments = _arguments(variables)
    index, start, stop = arguments[0], 2 + len(lists), 2 + len(lists) + len(initial)
    rows = [
        handle.op("TensorListGetItem", index, index.vector(x.shape[1:]), element_dtype=x.dtype)
        for handle, x in zip(arguments[2:start], sequences, strict=True)
    ]
    carried = step(rows, arguments[start:stop])
    written = [] if recorded is None else [arguments[-1].op("TensorListSetItem", index, carried[recorded])]
    results = [index + 1, *arguments[1:start], *carried, *written]
    body = finished(index.draft, arguments, results, outer.unique("body"))

    ends = emit(outer, "StatelessWhile", variables, cond=cond, body=body)
    if like is None:
        return ends[start:stop], None
    attrs = {"element_dtype": like.dtype, "num_elements": sequences[0].shape[0]}
    return ends[start:stop], ends[-1].op("TensorListStack", like.vector(like.shape), **attrs)


def _arguments(variables: list[Symbol]) -> list[Symbol]:
    """The inputs of a new function."""
    draft, symbols = Draft(), []
    for x in variables:
        fact = x.draft[x.ref]
        ref = draft.add(placeholder_node(draft.unique("argument"), x.dtype, fact.shape))
        draft.facts.outputs[ref.node] = [replace(fact, constant=None, partial=None)]
        symbols.append(Symbol(draft, ref))
    return symbols
