"""Search on a loss that is measured, such as a real model's KL, where the tables only predict it.

It is the core's loop: propose on the cheap model, measure on the dear one, correct, and repeat.

- `terms` splits the tables' loss of a design into one term for each choice. `error_factors` lists how those
  may be wrong, and `corrections` infers that from the `findings`, which are the measurements so far.
- `corrected` is the problem with the corrected loss, and `trades` proposes its seeds.
- `screening` is the strategy. It runs any algorithm on the corrected problem, and has the `verifier` measure
  the most promising offspring.
- `search` spends a budget on that, and ends by measuring the chosen designs on held-out text.
"""
