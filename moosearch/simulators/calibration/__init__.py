"""Fitting the serving simulator to measurements."""
