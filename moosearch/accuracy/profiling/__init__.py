"""Measuring a language model's sensitivity with PyTorch."""
