"""A check that is added late, when most of its cases can be proved needless."""

from unfreeze.graph.dtypes import DType
from unfreeze.onnx.builder import Builder
from unfreeze.onnx.program import Program, Step, Value
from unfreeze.onnx.rewrites.extents import Extent, Extents
from unfreeze.onnx.rewrites.rewriter import Rewriter, rewrite


def _size(b: Builder, x: Value, axis: int, extent: Extent) -> Value:
    if isinstance(extent, int):
        return Value.of([extent], DType.int64)
    return b.op("Shape", x, dtype=DType.int64, shape=(1,), start=axis, end=axis + 1)


def guard_concats(program: Program) -> Program:
    """ONNX Runtime skips an empty input whatever its shape, and leaves its part of the result unwritten."""
    extents = Extents(program)

    def rule(r: Rewriter, step: Step) -> None:
        if step.op != "Concat" or any(x.shape is None for x in step.inputs):
            return
        for axis, sizes in enumerate(zip(*(extents[x] for x in step.inputs), strict=True)):
            distinct = dict(zip(sizes, step.inputs, strict=True))
            if axis != step.attrs["axis"] and len(distinct) > 1:
                first, *others = (_size(r, x, axis, extent) for extent, x in distinct.items())
                for other in others:
                    r.fail_unless_equal(first, other, "its inputs differ in shape")

    return rewrite(program, rule)
