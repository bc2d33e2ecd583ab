# What narrowing costs a model that has no profile. `python benchmarks/narrowing_prior.py` refits these figures, from
# those in narrowing_measured.yaml and from published ones, and checks them with each model left out in turn.
# See narrowing_cost.py for the formula. A spread is the standard deviation of the logarithm of real over predicted KL.
mlp_kept: {kl_at_three_quarters: 0.1, exponent: 1.3, spread: 1.3, unlike_factor: 5.0}
experts_kept: {kl_at_three_quarters: 0.1, exponent: 1.5, spread: 1.65, unlike_factor: 10.0}
