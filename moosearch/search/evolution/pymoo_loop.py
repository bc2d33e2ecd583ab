"""Any pymoo algorithm on equal terms: one budget and archive, with seeds, constraints and a horizon."""

import copy
import math
import pickle
import time
from typing import Any

import numpy as np
from pymoo.algorithms.moo.ctaea import CTAEA
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.rvea import RVEA, APDSurvival
from pymoo.core.mixed import MixedVariableMating
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.sampling import Sampling
from pymoo.core.termination import NoTermination
from pymoo.termination.default import DefaultMultiObjectiveTermination, DefaultSingleObjectiveTermination
from pymoo.termination.max_gen import MaximumGenerationTermination

from moosearch.arrays import Floats, Genes
from moosearch.errors import InputError
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.generations import Generations
from moosearch.search.evolution.nsga import ArrayNSGA
from moosearch.search.evolution.permutations import permuted_items, require_permutations
from moosearch.search.evolution.pymoo_operators import SeededSampling, VariedSampling, topped_up
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.evolution.variables import Variables
from moosearch.search.problem import Problem
from moosearch.search.scale import Scale

_LONGEST_EPOCH_EVALUATIONS = 1000
_MOST_STEPS_PER_EPOCH = 1000
# Where an algorithm takes no constraints: the worst scaled score of a design that meets them, and the least
# of one that does not.
_WORST_FEASIBLE, _BEST_INFEASIBLE = 100.0, 10_000.0
# These compare objectives as they come, so dollars would drown joules.
_WITHOUT_NORMALISATION = (MOEAD, CTAEA, RVEA)


class _BudgetSpentError(Exception):
    """Leaves pymoo's loop in the middle of a generation."""


class _Metered(PymooProblem):  # type: ignore[misc]
    """Our problem as a pymoo algorithm sees it, keeping each design and charging it to the allowance."""

    def __init__(self, evaluator: Evaluator, algorithm: Any, *, has_constraint: bool) -> None:
        problem = evaluator.problem
        shown: Any = getattr(problem, "own", problem)
        #: The user's own pymoo problem, if it is one. Their operators may read its attributes.
        self.shown = shown
        self.variables = variables = _variables_for(algorithm, problem)
        highest = variables.lowest + (variables.options - 1) * variables.step
        space = {"n_var": problem.n_var, "xl": variables.lowest, "xu": highest, "vtype": variables.vtype}
        #: Whether the algorithm breeds permutations by itself. Another's rows are put in order for it.
        self._breeds_permutations = (
            variables.items is not None and permuted_items(shown, algorithm) is not None
        )
        if self._breeds_permutations:
            space |= {"xl": shown.xl, "xu": shown.xu}
        super().__init__(
            n_obj=len(evaluator.objectives),
            n_ieq_constr=int(has_constraint),
            **({"vars": shown.vars} if variables.vtype is object else space),
        )
        self.evaluator, self.expensive = evaluator, problem.expensive
        self.allowance: Allowance | None = None
        self.found: list[Batch] = []
        #: Designs that the search has paid for already, and from which the algorithm starts.
        self.paid: Batch | None = None
        self._is_scaled = not has_constraint or isinstance(algorithm, _WITHOUT_NORMALISATION)
        self._scale: Scale | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("shown", "vars", "seeds", "baselines", "niches"):
            raise AttributeError(name)
        return getattr(self.shown, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Metered":
        return self  # pymoo's history copies the whole algorithm in each generation.

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if self._breeds_permutations:
            require_permutations(x, self.variables.items)
        batch = self._evaluated(self.variables.genes(x))
        if len(batch) < len(x):
            raise _BudgetSpentError
        out["F"] = self._scaled(batch) if self._is_scaled else batch.scores
        if self.n_ieq_constr:
            out["G"] = batch.violation

    def _evaluated(self, genes: Genes) -> Batch:
        paid = self.paid
        if paid is None or not np.array_equal(genes[: len(paid)], paid.genes):
            self.found.append(self.evaluator(genes, self.allowance))
            return self.found[-1]
        self.found.append(self.evaluator(genes[len(paid) :], self.allowance))
        self.paid = None
        return Batch.concatenate([paid, self.found[-1]])

    def _scaled(self, batch: Batch) -> Floats:
        """Scores on the scale of the first population. Without a constraint, any miss is worse than all."""
        self._scale = self._scale or Scale.of(batch.scores)
        scores = np.minimum(self._scale(batch.scores), _WORST_FEASIBLE)
        if self.n_ieq_constr:
            return scores
        misses = batch.violation[:, None]
        return np.where(misses > 0, _BEST_INFEASIBLE * (1 + np.log1p(misses)), scores)


def _variables_for(algorithm: Any, problem: Problem) -> Variables:
    """The problem's own variables. A mixed problem's dicts go only to algorithms that can breed them."""
    variables = Variables.of(problem)
    mating = getattr(algorithm, "mating", None)
    breeds_dicts = isinstance(algorithm, ArrayNSGA) or isinstance(mating, MixedVariableMating)
    return variables if variables.vtype is not object or breeds_dicts else Variables.counting(problem.options)


class _FromArchive(Sampling):  # type: ignore[misc]
    """The best designs so far, which are the seeds or what was found before a resume."""

    def __init__(self, archive: Batch, rest: Any) -> None:
        super().__init__()
        self._archive, self._rest = archive, rest if isinstance(rest, Sampling) else VariedSampling()

    def _do(self, problem: Any, n_samples: int, *args: Any, random_state: Any, **kwargs: Any) -> Any:
        problem.paid = Generations(n_samples, n_samples, has_niches=True).survive(self._archive)
        values = problem.variables.values(problem.paid.genes)
        return topped_up(values, self._rest, problem, n_samples, random_state)


class _Horizon(MaximumGenerationTermination):  # type: ignore[misc]
    """The generation in which the budget should end, for algorithms that plan by it. It ends nothing."""

    def _update(self, algorithm: Any) -> float:
        return 0.0


class _SteadyAPDSurvival(APDSurvival):  # type: ignore[misc]
    """RVEA's survival. pymoo's divides by 0 where the survivors tie in an objective, and never recovers."""

    def adapt(self) -> None:
        if self.nadir is not None and (self.nadir > self.ideal).all():
            super().adapt()


class PymooLoop(Strategy):
    """One population in pymoo's loop. It is not stored: a resumed search starts one from the archive."""

    resumes_exactly = False

    def __init__(self, algorithm: Any, problem: Problem) -> None:
        self._template = algorithm
        self._running: Any = None
        self._seconds = self._evaluations = 0.0
        # Setting up evaluates nothing, and shows now what would otherwise fail in every cell.
        self._start(Evaluator(problem), None, 0)

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        if self._running is None:
            seed = int(context.random(state).integers(2**31))
            self._running = self._start(context.evaluator, state.archive, seed)
        running, started = self._running, time.monotonic()
        if not running.has_next():
            self.has_terminated = True
            return None
        metered = running.problem
        metered.allowance, metered.found = allowance, [state.archive[:0]]
        wanted = min(1 + state.evaluations // 8, _LONGEST_EPOCH_EVALUATIONS)
        self._move_horizon(allowance)
        try:
            # Some algorithms take a step for each child, and an expensive problem's repeats cost nothing.
            for _ in range(_MOST_STEPS_PER_EPOCH):
                running.next()
                if not running.has_next() or sum(map(len, metered.found)) >= wanted:
                    break
        except _BudgetSpentError:
            self._running = None
        self._seconds += time.monotonic() - started
        self._evaluations += allowance.spent
        return state, Batch.concatenate(metered.found)

    def _move_horizon(self, allowance: Allowance) -> None:
        running, left = self._running, allowance.left
        if isinstance(running.termination, _Horizon) and self._evaluations:
            ahead = min(left.evaluations, left.seconds * self._evaluations / self._seconds)
            running.termination.n_max_gen = running.n_gen + math.ceil(max(ahead, 1) / running.n_offsprings)

    def _start(self, evaluator: Evaluator, archive: Batch | None, seed: int) -> Any:
        name, template = type(self._template).__name__, self._template
        if name == "PINSGA2" and template.automated_dm is None:
            raise InputError(f"{name} asks a person to rank designs. Give it an automated_dm.", "algorithm")
        directions = getattr(template, "ref_dirs", None)
        if directions is not None and np.shape(directions)[1] != len(evaluator.objectives):
            raise InputError(
                f"{name} has ref_dirs for {np.shape(directions)[1]} objectives, and the problem has "
                f"{len(evaluator.objectives)}.",
                "algorithm",
            )
        # pymoo signals both faults with a plain exception. Some algorithms, such as MOEA/D, take no
        # constraints.
        try:
            return self._set_up(evaluator, archive, seed, has_constraint=True)
        except Exception:
            try:
                return self._set_up(evaluator, archive, seed, has_constraint=False)
            except Exception as error:
                raise InputError(f"{name} cannot run on this problem: {error}", "algorithm") from error

    def _set_up(self, evaluator: Evaluator, archive: Batch | None, seed: int, *, has_constraint: bool) -> Any:
        # The callback stays the user's own object, as they have no other way to read what it gathered.
        callback = self._template.callback
        algorithm = copy.deepcopy(self._template, {id(callback): callback})
        holder = getattr(algorithm, "initialization", algorithm)
        sampling = getattr(holder, "sampling", None)
        if isinstance(sampling, SeededSampling):
            holder.sampling = sampling = sampling.rest
        if archive is not None and len(archive):
            holder.sampling = _FromArchive(archive, sampling)
        if isinstance(algorithm, RVEA) and type(survival := algorithm.survival) is APDSurvival:
            algorithm.survival = _SteadyAPDSurvival(survival.ref_dirs, survival.alpha)
        termination = _own_termination(algorithm) or (
            _Horizon(100) if isinstance(algorithm, RVEA) else NoTermination()
        )
        problem = _Metered(evaluator, algorithm, has_constraint=has_constraint)
        return algorithm.setup(problem, termination=termination, seed=seed)


def _own_termination(algorithm: Any) -> Any:
    """Its termination, unless that is the one that pymoo gives it unasked, for which the budget stands."""
    termination = algorithm.termination
    for default in (DefaultMultiObjectiveTermination, DefaultSingleObjectiveTermination):
        if type(termination) is default and pickle.dumps(termination) == pickle.dumps(
            copy.deepcopy(default())
        ):
            return None
    return termination


def samples_seeds(algorithm: Any) -> bool:
    holder = getattr(algorithm, "initialization", algorithm)
    return isinstance(getattr(holder, "sampling", None), SeededSampling)
