"""Any pymoo problem, operator and algorithm."""

import importlib
import inspect
import itertools
import pkgutil

import numpy as np
import pymoo.algorithms.moo
import pytest
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.spea2 import SPEA2
from pymoo.core.algorithm import Algorithm
from pymoo.core.callback import Callback
from pymoo.core.mixed import MixedVariableGA
from pymoo.core.mutation import Mutation
from pymoo.core.problem import ElementwiseProblem, Problem
from pymoo.core.repair import Repair
from pymoo.core.variable import Binary, Choice, Integer, Real
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.selection.tournament import TournamentSelection
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import moosearch as ms
from moosearch.search.budget import Budget
from moosearch.search.driver import Search, Stop
from moosearch.search.evolution.adapters import as_problem
from moosearch.search.evolution.generations import reference_directions

COST, WORTH = np.array([5, 3, 8, 1, 9, 4.0]), np.array([2, 7, 4, 6, 9, 1.0])


def searched(problem, algorithm, evaluations):
    search = Search(as_problem(problem), algorithm)
    search.stop = search.run(Budget(evaluations=evaluations))
    return search


class Subset(ElementwiseProblem):
    def __init__(self):
        super().__init__(n_var=6, n_obj=2, xl=0, xu=1, vtype=bool)

    def _evaluate(self, keep, out):
        out["F"] = [COST[keep].sum(), WORTH[~keep].sum()]


class OnALine(Problem):
    def __init__(self):
        super().__init__(n_var=2, n_obj=1, n_eq_constr=1, xl=0, xu=2)

    def _evaluate(self, x, out):
        out["F"], out["H"] = (x**2).sum(axis=1), x.sum(axis=1) - 1


class OnASphere(Problem):
    def __init__(self):
        super().__init__(n_var=3, n_obj=1, n_eq_constr=1, xl=-2, xu=2)

    def _evaluate(self, x, out):
        out["F"], out["H"] = x.sum(axis=1), (x**2).sum(axis=1) - 1


class Mixed(ElementwiseProblem):
    def __init__(self):
        kinds = {"on": Binary(), "how": Choice(options=["add", "halve", "double"])}
        super().__init__(vars=kinds | {"n": Integer(bounds=(-3, 90)), "x": Real(bounds=(0, 5))}, n_obj=1)

    def _evaluate(self, x, out):
        assert [type(x[name]) for name in ("on", "how", "n", "x")] == [bool, str, int, float]
        out["F"] = (x["x"] - 1.25) ** 2 + abs(x["n"] - 41) + (x["how"] != "halve") + (not x["on"])


@pytest.mark.parametrize("algorithm", ["nsga3", "nsga2-unseeded", "nsga2-stock"])
def test_booleans_are_given_as_booleans(pareto, algorithm):
    every = Subset().evaluate(np.array(list(itertools.product([False, True], repeat=6))))
    front = searched(Subset(), {"name": algorithm, "pop_size": 30}, 64).front
    assert set(map(tuple, front.scores)) == pareto(every)


def test_reals_with_whole_bounds_are_reals_and_meet_an_equality(tmp_path):
    best = ms.optimize(problem=OnALine(), budget="200evals", out=tmp_path).front.iloc[0]
    assert (best.f1, best.x1, best.x2) == pytest.approx((0.5, 0.5, 0.5), abs=0.03)
    assert abs(best.x1 + best.x2 - 1) <= 1e-4
    assert ms.load(tmp_path).design(best["name"]).x1 == best.x1


def test_a_curved_equality_is_followed_to_the_optimum():
    assert searched(OnASphere(), "nsga2", 1500).front.scores[0, 0] == pytest.approx(-(3**0.5), abs=0.01)


def test_mixed_variables_are_named_in_the_front(tmp_path):
    best = ms.optimize(problem=Mixed(), budget="900evals", out=tmp_path).front.iloc[0]
    assert (best["on"], best.how, best.n, best.x) == (True, "halve", 41, pytest.approx(1.25, abs=0.02))


@pytest.mark.parametrize(
    "algorithm", ["nsga2-stock", MixedVariableGA(pop_size=20), ms.NSGA2(mutation=ms.GeneMutation())]
)
def test_other_algorithms_search_mixed_variables(algorithm):
    assert searched(Mixed(), algorithm, 500).front.scores[0, 0] < 2


@pytest.mark.parametrize("algorithm", [ms.NSGA2(), ms.NSGA3(), ms.NSGA2(crossover=SBX(), mutation=PM())])
def test_ours_near_zdt1s_front_in_pymoos_minimize(algorithm):
    first, second = minimize(get_problem("zdt1", n_var=5), algorithm, ("n_eval", 1500), seed=1).F.T
    assert len(first) > 20
    assert np.median(second - (1 - np.sqrt(first))) < 0.02


def test_variables_without_bounds_are_refused():
    with pytest.raises(ms.InputError, match='"x1" needs finite bounds'):
        as_problem(Problem(n_var=2))


class Counter(Callback):
    def notify(self, algorithm):
        self.data[algorithm.n_gen] = algorithm.pop.get("X")


def test_our_algorithm_uses_each_of_the_users_objects(tmp_path):
    class Halving(Mutation):
        def _do(self, problem, x, **kwargs):
            return x / 2

    class Pinning(Repair):
        def _do(self, problem, x, **kwargs):
            x[:, 0] = 0.25
            return x

    def first_wins(pop, pairs, **kwargs):
        return pairs[:, :1]

    counter = Counter()
    algorithm = ms.NSGA2(
        pop_size=4,
        sampling=np.ones((4, 3)),
        selection=TournamentSelection(first_wins),
        crossover=SBX(prob=0.0),
        mutation=Halving(),
        repair=Pinning(),
        callback=counter,
        termination=("n_gen", 3),
    )
    run = ms.optimize(problem=get_problem("zdt1", n_var=3), algorithm=algorithm, out=tmp_path)
    assert list(counter.data) == [1, 2, 3]
    assert counter.data[2].tolist() == [[0.25, 1, 1], [0.25, 0.5, 0.5]]
    assert run.front[["x1", "x2"]].to_numpy().tolist() == [[0.25, 0.25]]
    assert run.info["stop_reason"] == Stop.TERMINATED


def test_a_stock_algorithm_keeps_a_termination_that_the_user_set(toy):
    assert searched(toy(), SPEA2(pop_size=10, termination=None), 300).stop == Stop.EVALUATIONS
    algorithm = NSGA2(pop_size=10)
    algorithm.termination = ("n_gen", 4)
    search = searched(toy(), algorithm, 300)
    assert (search.stop, search.state.evaluations) == (Stop.TERMINATED, 40)


def test_pymoos_unasked_termination_gives_way_to_the_budget():
    from moosearch.search.evolution.pymoo_loop import _users_termination

    assert NSGA2().termination is not None
    assert _users_termination(NSGA2()) is None


def test_slips_in_algorithms_are_refused(toy):
    for build, message in [
        (lambda: ms.NSGA2(mutation=SBX()), "pymoo's Mutation"),
        (lambda: ms.NSGA3(np.eye(2)), "2 columns, and the problem 3 objectives"),
        (lambda: MOEAD(np.eye(2)), "ref_dirs for 2 objectives"),
        (lambda: SPEA2, "not its class"),
        (lambda: {"name": "nsga2-unseeded", "seeded": True}, "cannot be seeded"),
    ]:
        with pytest.raises(ms.InputError, match=message):
            Search(toy(), build())


def test_reference_directions_equal_pymoos():
    theirs = get_reference_directions("das-dennis", 4, n_partitions=6)
    assert np.allclose(reference_directions(4, 100), theirs)


def test_our_operators_help_another_algorithm(toy):
    problem = toy(3, layers=(60,), objectives=["loss", "size"])
    ours = SPEA2(
        pop_size=20,
        sampling=ms.VariedSampling(),
        selection=ms.NeighbourSelection(),
        crossover=ms.GeneCrossover(),
        mutation=ms.GeneMutation(),
    )
    least = [minimize(problem, each, ("n_eval", 400), seed=1).F.min(axis=0) for each in (ours, SPEA2(20))]
    assert (least[0] < least[1]).all()


def test_seeded_sampling_gives_the_problems_seeds(toy):
    problem = toy(3, layers=(30,))
    seeds = set(map(tuple, np.vstack(list(problem.seeds()))))
    assert set(map(tuple, ms.SeededSampling()(problem, 20).get("X"))) <= seeds
    assert ms.SeededSampling()(get_problem("zdt1"), 7).get("X").shape == (7, 30)


@pytest.mark.parametrize("name", ["moead", "rvea", "ctaea", "nsga2-stock", "random", "sampling"])
def test_seeds_are_the_same_for_all_and_are_paid_for_once(toy, name):
    problem = toy(3, layers=(30,))
    seeds = searched(problem, "weighted-sum", 10**6)
    counter = Counter()
    own = SPEA2(pop_size=20, sampling=ms.SeededSampling(), callback=counter)
    search = searched(
        problem, own if name == "sampling" else {"name": name, "seeded": True}, 10 + seeds.state.evaluations
    )
    assert all((search.front.scores <= row).all(axis=1).any() for row in seeds.front.scores)
    if name == "sampling":
        assert set(map(tuple, counter.data[1])) <= set(map(tuple, seeds.front.genes))


def test_moead_finds_its_way_to_a_tight_limit(toy):
    problem = toy(5, layers=(30,), constraints="size <= 25")
    assert not len(searched(problem, "random", 400).front)
    assert len(searched(problem, {"name": "moead", "pop_size": 15}, 400).front)


def test_rvea_plans_for_the_generations_that_the_budget_allows(toy):
    horizons = []
    algorithm = RVEA(
        reference_directions(3, 10), callback=lambda own: horizons.append(own.termination.n_max_gen)
    )
    searched(toy(5, layers=(30,)), algorithm, 400)
    assert horizons[-1] == pytest.approx(len(horizons), abs=2)


def shipped_algorithms():
    for module in pkgutil.iter_modules(pymoo.algorithms.moo.__path__):
        try:
            loaded = importlib.import_module(f"pymoo.algorithms.moo.{module.name}")
        except Exception as error:
            # Some need numba or scikit-learn, and pymoo says so with a plain exception.
            yield pytest.param(None, marks=pytest.mark.skip(str(error)), id=module.name)
            continue
        for kind in vars(loaded).values():
            if inspect.isclass(kind) and issubclass(kind, Algorithm) and kind.__module__ == loaded.__name__:
                # Compiling their kernels takes several seconds.
                yield pytest.param(kind, marks=[pytest.mark.real] * module.name.startswith("age"))


@pytest.mark.parametrize("kind", list(shipped_algorithms()))
def test_every_algorithm_of_pymoo_runs_or_is_refused(toy, kind):
    offered = {
        "ref_dirs": reference_directions(3, 15),
        "ref_points": np.ones((1, 3)),
        "pop_per_ref_point": 10,
    }
    taken = inspect.signature(kind.__init__).parameters
    keys = {key: value for key, value in offered.items() if key in taken}
    algorithm = kind(**keys or {"pop_size": 15})
    problem = toy(5, layers=(12,), deployments=2)
    if kind.__name__ == "PINSGA2":
        with pytest.raises(ms.InputError, match="asks a person"):
            Search(problem, algorithm)
        return
    search = Search(problem, algorithm)
    search.run(Budget(evaluations=40))
    # It goes on from the archive, as a seeded one does.
    resumed = Search(problem, algorithm, checkpoint=search.checkpoint())
    assert resumed.run(Budget(evaluations=130)) == Stop.EVALUATIONS
    assert resumed.state.evaluations == 130
    assert len(resumed.front)
