"""The BoostedTrees ops: ensembles, predicting, training, and quantile streams."""

from unfreeze.ops.boosted_trees import ensemble, gains, growing, predicting, quantiles

__all__ = ["ensemble", "gains", "growing", "predicting", "quantiles"]
