"""Serving under traffic, where requests queue and a design is a fleet of replicas.

The package has the four parts of a formulation:

- `space` adds the count of replicas to the genes of a fixed batch, whose batch becomes a cap.
- `cost_model` has both the closed form of the queue, which is cheap, and the verifier, which simulates.
  `fleet` turns sums over layers into the servers that they measure.
- `proposer` answers a need through `search`, which takes the deployments best first.

For one deployment, `plans` gives the plans that are worth a look, and `table` holds their numbers by the
closed form. `standing` compares designs, and `time_corrections` learns the closed form's error from `trials`.
`sizing` finds the smallest fleet, and `bounds` says what can be hoped for.

Words that these modules share:

- The *cap* is the most requests that a replica runs at once.
- The *bill* is what the replicas cost, or their count.
- A design's *rank* is the need's objective, turned so that less is better.
- Its *strain* is the largest share that it uses of its capacity or of a limit. The *roomiest* design has the
  least strain, and a *comfortable* one has at most 0.8.
- A *path* is a series of plans that trade one cost against the KL, from the cheapest to the most accurate.
"""
