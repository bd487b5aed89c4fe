"""Export a model for TensorFlow.js, ONNX or TensorFlow, and prove that it computes the same."""

from unfreeze_export.comparing import Difference
from unfreeze_export.diffing import Comparison, Parting, diff
from unfreeze_export.exporting import export
from unfreeze_export.report import Counts, Report

__all__ = ["Comparison", "Counts", "Difference", "Parting", "Report", "diff", "export"]
