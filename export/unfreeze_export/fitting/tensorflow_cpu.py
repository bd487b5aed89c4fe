"""Going round what TensorFlow declares but its CPU kernels refuse: channels first, and most dilations."""

from unfreeze.graph.inference import Facts
from unfreeze.graph.ir import Graph, Node
from unfreeze.passes.fold_constants import fold_constants
from unfreeze.passes.rewriting import everywhere
from unfreeze_export.fitting.rewrites import convolution, layout
from unfreeze_export.fitting.rules import Job, Rules

_UNDILATED = ("DepthwiseConv2dNative", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2")


def fit_tensorflow_cpu(graph: Graph) -> Graph:
    # As for TensorFlow.js 0.15, a dilation becomes SpaceToBatchND and back, which TFLite folds again.
    job = Job(Rules(layout.RULES, convolution.RULES), _objection, legacy=True)
    return everywhere(job.run(graph), fold_constants)


def _objection(node: Node, facts: Facts) -> str | None:
    if node.attrs.get("data_format", "").startswith("NC"):
        return "takes only channels last"
    return "has no dilations" if node.op in _UNDILATED and max(node.attrs["dilations"]) > 1 else None
