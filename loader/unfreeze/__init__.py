"""Load and run TensorFlow.js models without TensorFlow."""

from unfreeze import ops as ops
