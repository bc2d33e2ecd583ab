"""What a plan costs in accuracy: the prior, and sensitivities measured on the model itself."""
