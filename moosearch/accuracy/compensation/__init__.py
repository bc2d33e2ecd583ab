"""Rounding that compensates its error: each weight's error is made up for by those not yet rounded.

The method is GPTQ's (Frantar et al., arXiv:2210.17323), carried over to llama.cpp's formats.

- ``statistics`` stores the ``moments`` of each tensor's inputs on calibration text.
- ``feedback`` turns those moments into the order of the columns and the shares of error that they pass on.
- ``rounding`` rounds a matrix with that feedback. Its inner loops are the ``kernels``, which choose among the
  values that a format's ``grids`` allow, and ``packing`` lays the result out as ggml reads it.
- ``balance`` scales the columns beforehand, so that those with large inputs get finer steps.
- ``integers`` does what llm-compressor's GPTQ does, and ``rounder`` gives either result to a profile.
"""
