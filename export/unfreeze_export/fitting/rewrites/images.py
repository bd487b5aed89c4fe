"""Resizing, moving pixels between space and depth, and suppressing boxes."""

import numpy as np

from unfreeze.graph.dtypes import DType
from unfreeze.graph.ir import Node, Ref
from unfreeze_export.fitting.kit import Size, Unfit
from unfreeze_export.fitting.rules import Fitter, Result, Rules

RULES = Rules()


@RULES("SpaceToDepth")
def space_to_depth(k: Fitter, node: Node) -> Result:
    (x,) = node.inputs
    if node.attrs["data_format"] != "NHWC":
        return None
    block = node.attrs["block_size"]
    batch, height, width, channels = k.dims(x)
    rows, columns = k.calc("FloorDiv", height, block), k.calc("FloorDiv", width, block)
    tiles = k.reshape(x, [k.product([batch, rows]), block, columns, k.product([block, channels])])
    return k.reshape(
        k.transpose(tiles, [0, 2, 1, 3]), [batch, rows, columns, k.product([block**2, channels])]
    )


@RULES("ResizeBilinear", "ResizeNearestNeighbor")
def half_pixel_resize(k: Fitter, node: Node) -> Result:
    x, size = node.inputs
    if not (k.legacy and node.attrs["half_pixel_centers"]):
        return None
    is_linear = node.op == "ResizeBilinear"
    x = k.cast(x, DType.float32) if is_linear else x
    for axis, new in enumerate(k.items(size), start=1):
        x = _resized(k, x, axis, new, is_linear)
    return x


def _resized(k: Fitter, x: Ref, axis: int, new: Size, is_linear: bool) -> Ref:
    old, count = (k.cast(k.tensor(size), DType.float32) for size in (k.dims(x)[axis], new))
    steps = k.op("AddV2", k.cast(k.range(new), DType.float32), 0.5)
    centres = k.op("Mul", steps, k.op("RealDiv", old, count))

    def rows(positions: Ref) -> Ref:
        return k.take(x, k.cast(k.op("ClipByValue", positions, 0, k.op("Sub", old, 1)), DType.int32), axis)

    if not is_linear:
        return rows(k.op("Floor", centres))
    centres = k.op("Sub", centres, 0.5)
    lower = k.op("Floor", centres)
    share = k.with_rank(k.op("Sub", centres, lower), 4 - axis, axis=-1)
    first = rows(lower)
    return k.op("AddV2", first, k.op("Mul", k.op("Sub", rows(k.op("Ceil", centres)), first), share))


@RULES("NonMaxSuppression", "NonMaxSuppressionV2")
def without_score_threshold(k: Fitter, node: Node) -> Result:
    overlap = [] if node.op.endswith("V2") else [node.attrs["iou_threshold"]]
    return k.op("NonMaxSuppressionV3", *node.inputs, *overlap, np.finfo(np.float32).min)


@RULES("NonMaxSuppressionV4", "NonMaxSuppressionV5")
def counted_and_padded(k: Fitter, node: Node) -> Result:
    has_scores = node.op.endswith("V5")
    if has_scores and not k.legacy:
        found = k.ops(node.op, *node.inputs)[:2] if node.attrs["pad_to_max_output_size"] else []
    elif has_scores and k.value(node.inputs[5]) != 0:
        raise Unfit("it suppresses softly")
    else:
        found = [k.op("NonMaxSuppressionV3", *node.inputs[:5])]
        found += [k.take(node.inputs[1], found[0])] * has_scores
    if not found:
        return None
    count = k.op("Size", found[0])
    if node.attrs["pad_to_max_output_size"]:
        found = [k.pad(x, [(0, k.op("Sub", node.inputs[2], count))]) for x in found]
    return [*found, count]
