"""Building a design and measuring it against its prediction."""
