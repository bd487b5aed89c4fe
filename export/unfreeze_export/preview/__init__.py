"""A page that runs a web model in TensorFlow.js, beside Python's result."""
