"""Building a compressed GGUF file, one block at a time.

- ``build`` is the way in: it gathers the statistics, takes each block through the passes, and writes the
  file.
- ``passes`` has the `Block` and the `Pass` that works on one. ``repairing``, ``balancing`` and
  ``rounding`` are the passes.
- ``source`` reads blocks from the 16-bit file, and ``writing`` writes the result.
- ``estimate`` says beforehand what a build will take.

The statistics and the rounding of one matrix are in `moosearch.accuracy.compensation`, and the repair of a
pruned block is in `moosearch.accuracy.repair`, since a profile needs them too.
"""
