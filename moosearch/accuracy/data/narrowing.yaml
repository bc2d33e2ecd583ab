# What narrowing costs a model that has no profile; narrowing_cost.py has the formula. `python benchmarks/narrowing_prior.py`
# fits these figures to our profiles of small models, and to the KL that 0xSero and malaiwah (GLM-5.3), KPS Labs (Inkling-Small)
# and a Kaggle entrant (Qwen3.8-Flash-Next) measured after removing experts.
mlp_kept: {kl_at_three_quarters: 0.101, exponent: 1.53, spread: 1.35, unlike_factor: 6.53}
experts_kept: {kl_at_three_quarters: 0.124, exponent: 1.25, spread: 1.3, unlike_factor: 5.8}
