"""From a config to a stored run, and from a run to the designs that users get.

- `config` reads the keys. `runner` starts or resumes a search, whose `session` saves it as it goes.
- A `run` is what was saved. `stored` has its folder, and `picking` answers needs on it.
- `describing` turns a row of genes into a `design`, which holds its `specification`.
- `answer` and `estimate` are the two verbs that go straight from a config to one design.
- `comparing` runs a grid of algorithms, hardware and seeds.
"""
