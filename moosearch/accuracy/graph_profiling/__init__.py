"""Measuring an ONNX graph's sensitivity with ONNX Runtime."""
