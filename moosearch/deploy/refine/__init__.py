"""`refine`: search on the KL that the real model gives, for one design or for a whole front.

The search is `moosearch.search.measured`. This package measures for it: `gauge` cuts the text into windows
and shares the plans among workers, each of which has a `meter`. That runs the blocks that the `workshop`
prunes and rounds, and `tensor_store` keeps each rounded tensor on disk for all workers. `refine` checks the
input and saves the findings after each round. `one_design` and `whole_front` set up the two kinds of search,
and keep their results in the run.
"""
