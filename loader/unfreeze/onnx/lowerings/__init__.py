"""How each op is written in ONNX, one module for each family. `table` explains what a lowering is."""

from unfreeze.onnx.lowerings import (  # noqa: F401  (importing a family adds it to the table)
    activations,
    array,
    convolutions,
    detection,
    elementwise,
    functions,
    gathering,
    images,
    linalg,
    lists,
    loops,
    normalization,
    reductions,
    slicing,
    trees,
)
from unfreeze.onnx.lowerings.table import LOWERINGS

__all__ = ["LOWERINGS"]
