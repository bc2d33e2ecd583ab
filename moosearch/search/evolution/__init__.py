"""Evolutionary algorithms: our NSGA-II and NSGA-III, their operators and islands, and pymoo's own."""
