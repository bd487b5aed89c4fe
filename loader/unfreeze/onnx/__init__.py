"""The tuned path: regions of a graph, lowered to ONNX Runtime."""

import os

# ONNX Runtime's wheels report usage over the network, unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
