"""ONNX graphs of a trained run, for use without this package."""
