"""Machines with several devices: their links, their discovery, and the time of collectives."""
