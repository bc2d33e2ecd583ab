"""`refine`: evolution on the KL that the real model gives.

`space` has the plans that a design could take, and `bench` measures their KL with the PyTorch code in
`meter`. The `race` spends a budget in rounds. In each, `corrections` learns from all measurements so far how
the tables err, by the factors of `error_factors`, and `breeding` chooses the plans to measure next. `refine`
checks the input, runs the race, and saves the winner.
"""
