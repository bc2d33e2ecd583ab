"""The arithmetic of pruning with repair. It needs only arrays, and the statistics that rounding uses too.

- ``least_squares`` ranks an MLP's channels, refits its down projection, weighs the experts that stay, and
  bridges a dropped block.
- ``selection`` says which channels and experts stay, and gives the statistics of the narrowed model.

`moosearch.accuracy.profiling.repairer` applies both to a block, for the profile and for every build.
"""
