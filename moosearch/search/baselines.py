"""Algorithms to compare the evolutionary ones with, under the same budget and archive."""

import warnings
from typing import Any

import numpy as np

from moosearch.inputs.extras import require
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evolution.generations import Generations
from moosearch.search.evolution.genome import MOST_UNORDERED_OPTIONS
from moosearch.search.evolution.operators import random_genes
from moosearch.search.evolution.strategy import Context, State, Strategy

# The sizes below are choices.
# Random search doubles its epochs from 128 designs to 8,192. Small ones give a short budget early results,
# and large ones need fewer merges into the archive.
_FIRST_RANDOM_EPOCH = 128
_MOST_DOUBLINGS = 6
# In a tiny space, an epoch draws no more than this many times as many designs as there are.
_MOST_DRAWS_PER_DESIGN = 4
# TPE slows down with each trial that it knows, so it is told of only this many designs from the archive.
_TRIALS_FROM_THE_ARCHIVE = 50


class RandomSearch(Strategy):
    """Uniformly random designs."""

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        problem = context.evaluator.problem
        doublings = min(state.epochs, _MOST_DOUBLINGS)
        count = min(_FIRST_RANDOM_EPOCH * 2**doublings, _MOST_DRAWS_PER_DESIGN * problem.size)
        genes = random_genes(problem.options, count, context.random(state))
        return state, context.evaluator(genes, allowance)


class OptunaTPE(Strategy):
    """Optuna's tree-structured Parzen estimator, with one trial in each epoch.

    A checkpoint does not hold its trials. A seeded or resumed search starts a new study from the archive.
    """

    resumes_exactly = False

    def __init__(self) -> None:
        self._optuna = require("optuna", "optuna")
        self._study: Any = None
        #: Optuna's distribution for each gene, by the name of its parameter.
        self._distributions: dict[str, Any] = {}

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        if self._study is None:
            self._start_study(state, context)
        trial = self._study.ask(self._distributions)
        genes = np.array([[trial.params[name] for name in self._distributions]])
        design = context.evaluator(genes, allowance)
        if len(design):
            self._tell(trial, design)
        return state, design

    def _tell(self, trial: Any, design: Batch) -> None:
        """Report the result of ``trial``, which is the one design in the batch."""
        trial.set_user_attr("violation", float(design.violation[0]))
        self._study.tell(trial, design.scores[0].tolist())

    def _start_study(self, state: State, context: Context) -> None:
        optuna = self._optuna
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # Optuna warns that its support for constraints is experimental.
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                seed=int(context.random(state).integers(2**31)),
                constraints_func=lambda trial: [trial.user_attrs["violation"]],
            )
        directions = ["minimize"] * len(context.evaluator.objectives)
        self._study = optuna.create_study(directions=directions, sampler=sampler)

        for gene, option_count in enumerate(context.evaluator.problem.options.tolist()):
            if option_count > MOST_UNORDERED_OPTIONS:
                distribution = optuna.distributions.IntDistribution(0, option_count - 1)
            else:
                distribution = optuna.distributions.CategoricalDistribution(range(option_count))
            self._distributions[f"gene{gene}"] = distribution

        # NSGA-II's survival picks designs that are spread over the archive.
        known = Generations(pop_size=_TRIALS_FROM_THE_ARCHIVE, n_offsprings=0).survive(state.archive)
        for row, genes in enumerate(known.genes.tolist()):
            self._study.enqueue_trial(dict(zip(self._distributions, genes, strict=True)))
            trial = self._study.ask(self._distributions)
            self._tell(trial, known[row : row + 1])
