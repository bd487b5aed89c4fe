"""SavedModels of TensorFlow 1 and 2."""

from unfreeze.formats.saved_model.reader import read_saved_model

__all__ = ["read_saved_model"]
