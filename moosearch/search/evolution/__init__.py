"""Evolutionary algorithms: our NSGA-II and NSGA-III on arrays, and the bridges to and from pymoo.

`strategy` defines what the driver asks of any algorithm. The default algorithm is, from the top down:

- `islands` plans each epoch, after `seeding` has evaluated the seeds. `island_epoch` runs one island.
- `generations` joins breeding (`operators`, `genome`, `equalities`) with selection (`survival`).

The other modules connect this to pymoo:

- `adapters`, `variables` and `permutations` make a user's pymoo problem into one of ours.
- `pymoo_loop`, `metered` and `stock` run pymoo's algorithms under our budget and archive.
- `nsga` and `pymoo_operators` offer our algorithms and operators as pymoo objects.
"""
