"""Baselines under the same budget and archive: random search and Optuna's TPE."""

import warnings
from typing import Any

import numpy as np

from moosearch.inputs.extras import require
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evolution.generations import Generations
from moosearch.search.evolution.operators import MOST_UNORDERED_OPTIONS, random_genes
from moosearch.search.evolution.strategy import Context, State, Strategy

_LARGEST_RANDOM_BATCH = 8192
_TRIALS_FROM_THE_ARCHIVE = 50


class RandomSearch(Strategy):
    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        count = min(
            128 * 2 ** min(state.epochs, 30), _LARGEST_RANDOM_BATCH, 4 * context.evaluator.problem.size
        )
        genes = random_genes(context.evaluator.problem.options, count, context.random(state))
        return state, context.evaluator(genes, allowance)


class OptunaTPE(Strategy):
    """Optuna's tree-structured Parzen estimator. Its trials are not stored: it starts from the archive."""

    resumes_exactly = False

    def __init__(self) -> None:
        self._optuna = require("optuna", "optuna")
        self._study: Any = None
        self._space: dict[str, Any] = {}

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        if self._study is None:
            self._start(context, state)
        trial = self._study.ask(self._space)
        batch = context.evaluator(np.array([[trial.params[name] for name in self._space]]), allowance)
        if len(batch):
            self._tell(trial, batch)
        return state, batch

    def _tell(self, trial: Any, design: Batch) -> None:
        trial.set_user_attr("violation", float(design.violation[0]))
        self._study.tell(trial, design.scores[0].tolist())

    def _start(self, context: Context, state: State) -> None:
        optuna, kinds = self._optuna, self._optuna.distributions
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                seed=int(context.random(state).integers(2**31)),
                constraints_func=lambda trial: [trial.user_attrs["violation"]],
            )
        directions = ["minimize"] * len(context.evaluator.objectives)
        self._study = optuna.create_study(directions=directions, sampler=sampler)
        self._space = {
            f"gene{gene}": kinds.IntDistribution(0, count - 1)
            if count > MOST_UNORDERED_OPTIONS
            else kinds.CategoricalDistribution(range(count))
            for gene, count in enumerate(context.evaluator.problem.options.tolist())
        }
        known = Generations(_TRIALS_FROM_THE_ARCHIVE, 0).survive(state.archive)
        for row, genes in enumerate(known.genes.tolist()):
            self._study.enqueue_trial(dict(zip(self._space, genes, strict=True)))
            self._tell(self._study.ask(self._space), known[row : row + 1])
