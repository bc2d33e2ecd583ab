"""Choosing among designs: the best for a need, what goes with it, and the best for each objective."""
