"""Readers for configs, checkpoints, ONNX files and layer tables."""
