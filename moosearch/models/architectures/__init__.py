"""What every reader of a language model shares: a list of weights and a few settings become blocks."""
