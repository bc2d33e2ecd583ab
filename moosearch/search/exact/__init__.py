"""What sums over layers allow: look-up tables, seeds, and proven bounds."""
