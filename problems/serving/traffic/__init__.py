"""Serving under traffic, where requests queue and a design is a fleet of replicas.

The package has the four parts of a formulation:

- `space` adds the count of replicas to the genes of a fixed batch, whose batch becomes a cap.
- `cost_model` has both the closed form of the queue, which is cheap, and the verifier, which simulates.
  `fleet` turns sums over layers into the servers that they measure.
- `proposer` answers a need through `search`, which takes the deployments best first.

For one deployment, `plans` gives the plans that are worth a look, and `table` holds their numbers by the
closed form. `standing` compares designs, and `corrections` learns the closed form's error from `trials`.
`sizing` finds the smallest fleet, and `bounds` says what no design there can beat.
"""
