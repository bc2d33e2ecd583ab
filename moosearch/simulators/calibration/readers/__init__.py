"""Readers for the results of the engines' benchmark programs."""
