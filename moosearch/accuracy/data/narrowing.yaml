# What narrowing costs a model that has no profile; narrowing_cost.py has the formula. `python benchmarks/narrowing_prior.py`
# fits these figures to our profiles of small models, and to the KL that 0xSero and malaiwah (GLM-5.3), KPS Labs (Inkling-Small)
# and a Kaggle entrant (Qwen3.8-Flash-Next) measured after removing experts.
mlp_kept: {kl_at_three_quarters: 0.096, exponent: 1.41, spread: 1.84, unlike_factor: 6.12}
experts_kept: {kl_at_three_quarters: 0.13, exponent: 1.12, spread: 1.73, unlike_factor: 6.12}
