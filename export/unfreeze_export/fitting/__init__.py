"""Fitting a graph to a target: rewriting what the target lacks or gets wrong, and refusing the rest."""

from unfreeze_export.fitting.checking import check
from unfreeze_export.fitting.fitting import Fitted, fit
from unfreeze_export.fitting.tensorflow_cpu import fit_tensorflow_cpu

__all__ = ["Fitted", "check", "fit", "fit_tensorflow_cpu"]
