"""How good a front is, and how that grew as a search went."""
