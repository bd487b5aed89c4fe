"""From a frozen graph to the artifact that a writer writes."""

from typing import Any

from unfreeze.graph.ir import Graph
from unfreeze.graph.traversal import all_nodes
from unfreeze.passes.drop_duplicates import drop_duplicates
from unfreeze.passes.effects import has_effect
from unfreeze.passes.fold_batch_norm import fold_batch_norm
from unfreeze.passes.fold_dilation import fold_dilation
from unfreeze.passes.fuse_activation import fuse_activation
from unfreeze.passes.rewriting import everywhere
from unfreeze.passes.simplify import simplify
from unfreeze.passes.strip_debug import strip_debug
from unfreeze_export.fitting import Fitted, check, fit, fit_tensorflow_cpu
from unfreeze_export.naming import Artifact, name_ends
from unfreeze_export.selecting import Selection
from unfreeze_export.settings import Settings

# TensorFlow's depthwise kernel refuses `dilations`, and TensorFlow.js 0.15 misreads Conv2D's.
_DILATING_TARGETS = ("graph-model", "onnx")


def fit_to_target(graph: Graph, selection: Selection, settings: Settings) -> Fitted:
    if any(has_effect(node) or node.controls for node in all_nodes(graph)):  # else it is as simple as it gets
        graph = simplify(everywhere(graph, strip_debug))
    if settings.to in _DILATING_TARGETS:
        graph = everywhere(graph, fold_dilation)
    graph = everywhere(graph, fold_batch_norm)
    return fit(
        graph,
        target=settings.to,
        resources=selection.runner.resources,
        input_names=list(selection.inputs),
        int32_inputs=settings.to == "onnx"
        and selection.runner.bundle.format in ("graph-model", "frozen-model"),
    )


def finish(fitted: Fitted, selection: Selection, settings: Settings) -> Artifact:
    graph = fitted.graph
    if settings.to == "graph-model":
        graph = everywhere(graph, fuse_activation)
    elif settings.to in ("graph-def", "saved-model"):
        graph = fit_tensorflow_cpu(graph)
    graph = everywhere(graph, drop_duplicates)
    # Before the ends are named, which only adds Identities, so that a refusal has the source's node names.
    check(graph, target=settings.to, initializer=fitted.initializer, skip_op_check=settings.skip_op_check)
    return name_ends(
        graph,
        fitted.input_names,
        selection.outputs,
        target=settings.to,
        initializer=fitted.initializer,
        metadata=_metadata(fitted, selection, settings),
    )


def _metadata(fitted: Fitted, selection: Selection, settings: Settings) -> dict[str, Any]:
    bundle = selection.runner.bundle
    metadata = dict(bundle.metadata)
    metadata.pop("signature", None)  # TensorFlow.js would take it instead of ours
    if bundle.interface is None or selection.outputs != tuple(bundle.interface.outputs):
        metadata.pop("structuredOutputKeys", None)  # they name the outputs by position
    if bundle.labels is not None:
        metadata["labels"] = list(bundle.labels)
    return {**metadata, **fitted.metadata, **settings.metadata}
