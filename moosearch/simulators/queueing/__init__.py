"""A server under traffic: the cost of its steps, its scheduler simulated, and the same in closed form."""
