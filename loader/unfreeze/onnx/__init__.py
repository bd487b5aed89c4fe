"""The tuned path: regions of a graph, lowered to ONNX Runtime."""
