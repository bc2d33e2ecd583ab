"""Measuring a model's sensitivity with PyTorch or ONNX Runtime."""
