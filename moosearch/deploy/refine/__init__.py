"""`refine`: evolution on the KL that the real model gives."""
