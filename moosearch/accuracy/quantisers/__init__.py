"""Rounding weights as the engines' own quantisers do."""
