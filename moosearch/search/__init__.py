"""Search over rows of integer genes. It knows nothing of neural networks.

A `problem` is a `space`, a `cost_model` and a `proposer`. The cost model gives an `estimate`.

- For one `need`, `solve` gives a `recommendation`. It ranks designs with the `judge`, and `alternatives`
  finds what is shown beside the answer. `exact` has the methods for sums over layers, and `risk` bounds a
  need with a chance.
- For a Pareto front, the `driver` runs an algorithm of `evolution` within a `budget`, and keeps the best
  designs in the `archive`. `quality` scores fronts.
- Where the loss of a design can be measured, `measured` runs the same algorithms on that.
"""
