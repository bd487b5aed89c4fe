"""The steps from a frozen graph to one that a target runs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unfreeze.errors import InputError, listed
from unfreeze.graph.context import Resources
from unfreeze.graph.dtypes import Array, DType
from unfreeze.graph.inference import infer
from unfreeze.graph.ir import Graph
from unfreeze.passes.drop_identities import drop_identities
from unfreeze.passes.expand_trees import expand_trees
from unfreeze.passes.fold_constants import fold_constants
from unfreeze.passes.prune import prune
from unfreeze.passes.rewriting import everywhere
from unfreeze_export.fitting.caveats import caveats
from unfreeze_export.fitting.checking import RUNTIMES
from unfreeze_export.fitting.controls import gate_controls, strip_controls
from unfreeze_export.fitting.faults import objection
from unfreeze_export.fitting.features import Parser, split_examples
from unfreeze_export.fitting.frames import lower_functions
from unfreeze_export.fitting.functions import own_outputs
from unfreeze_export.fitting.lists import lists_to_tensors
from unfreeze_export.fitting.narrowing import feed_int32, mark_wide_inputs, narrow, narrowing_notes
from unfreeze_export.fitting.rewrites import (
    activations,
    arithmetic,
    arrays,
    branches,
    convolution,
    images,
    layout,
    matrices,
    normalization,
    plain,
    reductions,
    segments,
    slicing,
    spectral,
    strings,
    suppression,
    widths,
)
from unfreeze_export.fitting.rules import Job, Rules
from unfreeze_export.fitting.tables import fit_tables

# Layout comes before the families that take the channels to be last.
_FAMILIES = (layout, arrays, spectral, arithmetic, activations, reductions, matrices, convolution)
_WAYS_ROUND = Rules(*(f.RULES for f in (*_FAMILIES, normalization, images, slicing, segments, strings)))


@dataclass(frozen=True)
class Fitted:
    graph: Graph
    input_names: list[str]
    initializer: Graph | None
    """Fills the tables, which the two graphs share by their nodes' names."""
    metadata: dict[str, Any]
    notes: list[str]
    _source_dtypes: Mapping[str, DType] = field(repr=False)
    _parsers: Mapping[str, Parser] = field(repr=False)

    def source_inputs(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """The source's inputs that mean the same as these of the artifact."""
        return {
            name: self._parsers[name].serialize(feeds)
            if name in self._parsers
            else _as(name, feeds[name], dtype)
            for name, dtype in self._source_dtypes.items()
        }

    def example_inputs(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """The artifact's inputs that mean the same as these of the source."""
        values = dict(feeds)
        for name, parser in self._parsers.items():
            values |= parser.parse(feeds[name])
        dtypes = _input_dtypes(self.graph, self.input_names)
        return {name: _as(name, values[name], dtype) for name, dtype in dtypes.items()}


def fit(
    graph: Graph, *, target: str, resources: Resources, input_names: Sequence[str], int32_inputs: bool = False
) -> Fitted:
    """Rewrite what can be rewritten. What cannot is left for `check` to name.

    With `int32_inputs`, integers are fed as int32, as they are to the same graph in TensorFlow.js.
    """
    source_dtypes = _input_dtypes(graph, input_names)
    is_web = target in RUNTIMES
    graph = prune(graph)
    if is_web:
        graph = everywhere(graph, strip_controls)
    graph, names, parsers = split_examples(expand_trees(graph, resources), list(input_names))
    features = {f.key: f.describe() for parser in parsers.values() for f in parser.features}
    notes = [
        f"The input {name!r} is now its features: {listed(f.key for f in parser.features)}."
        for name, parser in parsers.items()
    ]
    if any(f.kind != "dense" for parser in parsers.values() for f in parser.features):
        notes.append('A feature of any length is padded with "" or -1, which it therefore cannot hold.')
    graph, initializer = fit_tables(graph, resources, has_hash_tables=target == "graph-model")
    graph = Job(plain.RULES if target == "graph-model" else Rules(plain.RULES, plain.PRELU)).run(graph)
    if is_web:
        graph = _for_the_web(graph, names, notes, legacy=target == "frozen-model")
        initializer = initializer and _completed(narrow(initializer))
    elif int32_inputs:
        graph = feed_int32(graph, names, notes)
    metadata = {"features": features} if features else {}
    return Fitted(graph, names, initializer, metadata, list(dict.fromkeys(notes)), source_dtypes, parsers)


def _for_the_web(graph: Graph, names: list[str], notes: list[str], *, legacy: bool) -> Graph:
    graph = lists_to_tensors(Job(Rules(branches.RULES, suppression.RULES), legacy=legacy).run(graph))
    notes += narrowing_notes(graph, names)
    graph = narrow(Job(widths.RULES).run(mark_wide_inputs(graph)))
    graph = Job(_WAYS_ROUND, functools.partial(objection, legacy=legacy), legacy=legacy).run(graph)
    graph = everywhere(graph, lambda body: drop_identities(fold_constants(body)))
    graph = lower_functions(graph) if legacy else own_outputs(graph)
    graph = everywhere(graph, lambda body: _completed(gate_controls(body)))
    notes += caveats(graph)
    return graph


def _completed(graph: Graph) -> Graph:
    """With every attribute written out, since TensorFlow.js has defaults of its own."""
    bound = infer(graph).bound
    return graph.replace(
        replace(node, attrs={**node.attrs, **bound[node.name].attrs}) if node.name in bound else node
        for node in graph
    )


def _input_dtypes(graph: Graph, names: Sequence[str]) -> dict[str, DType]:
    return {name: graph.nodes[node].attrs["dtype"] for name, node in zip(names, graph.inputs, strict=True)}


def _as(name: str, value: Array, dtype: DType) -> Array:
    if dtype is DType.string:
        return value
    result = np.asarray(value).astype(dtype.numpy, copy=False)
    if result.dtype.kind in "iu" and not np.array_equal(result, value):
        raise InputError(f"The input {name!r} has values that {dtype} cannot hold.")
    return result
