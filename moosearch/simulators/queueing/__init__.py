"""A server under traffic: the cost of its steps, its scheduler simulated, and the same in closed form.

`steps` reads the cost of a step off the serving simulator, and `servers` adds the cap on running requests and
the size of the cache. `prefix` has each engine's rules for reusing prompts, and `cache_sizes` and
`host_cache` the room for them. From there, two methods give the same figures:

- The simulation is for one design. `scheduler` plays requests step by step, `plays` chooses them,
  `simulation` sums up their times, and `load` repeats that at other rates.
- The closed form is for the many designs of a search. Start reading at `closed_form`.

Both take from `side_by_side` what prompts cost under an expert split.

A pipeline keeps one *micro-batch* of requests in each stage, and each micro-batch is modelled as a scheduler
of its own. Without a pipeline, a replica is one micro-batch. Its *occupancy* is the number of requests that
run in it at once.

Here the *load* is the rate of arrivals over the capacity. The *peakedness* of arrivals is the variance over
the mean of the occupancy that they would cause on unlimited servers: 1 for Poisson arrivals, and more for
bursts. A trace is cut into short *stretches*, and it *swings* if their rates differ by more than chance would
make them.
"""
