"""Baselines under the same budget and archive: random search, any pymoo algorithm, and Optuna's TPE."""

import copy
import warnings
from typing import Any

import numpy as np
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.survival import Survival
from pymoo.core.termination import NoTermination

from moosearch.arrays import Floats, Indices
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.operators import random_genes
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.evolution.survival import survivors

_LARGEST_RANDOM_BATCH = 8192
_CONTRIBUTION_SAMPLES = 4096
_GENERATIONS_PER_EPOCH = 10


class RandomSearch(Strategy):
    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        count = min(
            128 * 2 ** min(state.epochs, 30), _LARGEST_RANDOM_BATCH, 4 * context.evaluator.problem.size
        )
        genes = random_genes(context.evaluator.problem.options, count, context.random(state))
        return state, context.evaluator(genes, allowance)


class _BudgetSpentError(Exception):
    """Leaves pymoo's loop in the middle of a generation."""


class _Metered(PymooProblem):  # type: ignore[misc]
    """Our problem as a pymoo algorithm sees it, keeping each design and charging it to the allowance."""

    def __init__(self, evaluator: Evaluator, *, has_constraint: bool) -> None:
        options = evaluator.problem.options
        super().__init__(
            n_var=len(options),
            n_obj=len(evaluator.objectives),
            n_ieq_constr=int(has_constraint),
            xl=0,
            xu=options - 1,
            vtype=int,
        )
        self.evaluator = evaluator
        self.allowance: Allowance | None = None
        self.found: list[Batch] = []

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        batch = self.evaluator(np.clip(np.rint(x.astype(float)), 0, self.xu), self.allowance)
        self.found.append(batch)
        if len(batch) < len(x):
            raise _BudgetSpentError
        if self.n_ieq_constr:
            out["F"], out["G"] = batch.scores, batch.violation
        else:
            out["F"] = (
                batch.scores + np.where(batch.violation > 0, 1e12 * (1 + batch.violation), 0.0)[:, None]
            )


class PymooLoop(Strategy):
    """Any pymoo algorithm, in pymoo's loop. Its population is not stored, so on resume it starts anew."""

    resumes_exactly = False

    def __init__(self, algorithm: Any) -> None:
        self._template = algorithm
        self._running: Any = None

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        if self._running is None:
            self._running = self._start(context.evaluator, int(context.random(state).integers(2**31)))
        if not self._running.has_next():
            return None
        metered = self._running.problem
        metered.allowance, metered.found = allowance, [state.archive[:0]]
        try:
            for _ in range(min(1 + state.epochs, _GENERATIONS_PER_EPOCH)):
                self._running.next()
        except _BudgetSpentError:
            self._running = None
        return state, Batch.concatenate(metered.found)

    def _start(self, evaluator: Evaluator, seed: int) -> Any:
        def set_up(has_constraint: bool) -> Any:
            problem = _Metered(evaluator, has_constraint=has_constraint)
            return copy.deepcopy(self._template).setup(problem, termination=NoTermination(), seed=seed)

        # pymoo signals both faults with a plain exception. Some algorithms, such as MOEA/D, take no
        # constraints.
        try:
            return set_up(True)
        except Exception:
            try:
                return set_up(False)
            except Exception as error:
                name = type(self._template).__name__
                raise InputError(f"{name} cannot run on this problem: {error}", "algorithm") from error


class SampledContributionSurvival(Survival):  # type: ignore[misc]
    """SMS-EMOA's survival with hypervolume contributions from a sample.

    The exact ones take minutes for one generation in seven objectives.
    """

    def __init__(self) -> None:
        super().__init__(filter_infeasible=True)

    def _do(
        self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Any, **kwargs: Any
    ) -> Any:
        def most_contributing(_: Floats, tied: Floats, count: int) -> Indices:
            samples = 1.1 * random_state.random((tied.shape[1], _CONTRIBUTION_SAMPLES))
            covers = np.all(
                [column[:, None] <= line for column, line in zip(tied.T, samples, strict=True)], axis=0
            )
            rows, covered_by = np.arange(len(tied)), covers.sum(axis=0)
            while len(rows) > count:
                worst = covers[:, covered_by == 1][rows].sum(axis=1).argmin()
                covered_by -= covers[rows[worst]]
                rows = np.delete(rows, worst)
            return rows

        scores = pop.get("F")
        batch = Batch(np.zeros((len(pop), 0), dtype=int), scores, scores, np.zeros(len(pop)))
        return pop[survivors(batch, n_survive, most_contributing)]


class OptunaTPE(Strategy):
    """Optuna's tree-structured Parzen estimator. Its trials are not stored, so a resumed one starts anew."""

    resumes_exactly = False

    def __init__(self) -> None:
        self._optuna = require("optuna", "optuna")
        self._study: Any = None

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        evaluator = context.evaluator
        self._study = self._study or self._start(context, state)
        trial = self._study.ask()
        genes = [
            trial.suggest_categorical(f"gene{gene}", list(range(count))) if count > 1 else 0
            for gene, count in enumerate(evaluator.problem.options.tolist())
        ]
        batch = evaluator(np.array([genes]), allowance)
        if len(batch):
            trial.set_user_attr("violation", float(batch.violation[0]))
            self._study.tell(trial, batch.scores[0].tolist())
        return state, batch

    def _start(self, context: Context, state: State) -> Any:
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            sampler = self._optuna.samplers.TPESampler(
                seed=int(context.random(state).integers(2**31)),
                constraints_func=lambda trial: [trial.user_attrs["violation"]],
            )
        return self._optuna.create_study(
            directions=["minimize"] * len(context.evaluator.objectives), sampler=sampler
        )
