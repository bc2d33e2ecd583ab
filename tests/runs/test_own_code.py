import itertools

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.spea2 import SPEA2
from pymoo.core.problem import ElementwiseProblem

import moosearch as ms
from moosearch.search.configurable import FormulatedProblem
from moosearch.search.cost_model import CostModel
from moosearch.search.estimate import VIOLATION
from moosearch.search.problem import Formulation
from moosearch.search.proposer import Proposer
from moosearch.search.space import SearchSpace

WORTH, WEIGHT = np.array([4, 7, 1, 9, 5, 3, 8]), np.array([3, 6, 2, 5, 7, 1, 4])


class Packing(ms.Problem):
    def __init__(self):
        super().__init__([3] * 7, [ms.Metric("worth", maximize=True), ms.Metric("weight", "kg")])

    def measure(self, genes):
        return {"worth": genes @ WORTH, "weight": genes @ WEIGHT}


class PlainPacking:
    options, maximize = (3,) * 7, ("worth",)

    def evaluate(self, genes):
        return {"worth": genes @ WORTH, "weight": genes @ WEIGHT}


class PymooPacking(ElementwiseProblem):
    def __init__(self):
        super().__init__(n_var=7, n_obj=2, n_ieq_constr=1, xl=10, xu=12, vtype=int)

    def _evaluate(self, x, out):
        out["F"], out["G"] = [-(x - 10) @ WORTH, (x - 10) @ WEIGHT], [(x - 10) @ WEIGHT - 30]


def exact():
    genes = np.array(list(itertools.product(range(3), repeat=7)))
    best = pd.Series(genes @ WORTH).groupby(genes @ WEIGHT).max().loc[:30]
    return {(worth, weight) for weight, worth in best[best > best.cummax().shift(fill_value=-1)].items()}


@pytest.mark.parametrize("problem", [Packing(), PlainPacking()])
def test_an_own_problem_gives_the_exact_front(tmp_path, problem):
    run = ms.optimize(problem=problem, constraints="weight <= 30", budget="900evals", out=tmp_path)
    assert set(zip(run.front.worth, run.front.weight, strict=True)) == exact()
    design = run.pick(maximize="worth", where="weight <= 10")
    assert (design.worth, design.gap) == (max(worth for worth, weight in exact() if weight <= 10), None)
    assert "No bound is valid" in repr(design)


def test_a_plain_pymoo_problem_keeps_its_bounds_and_constraints(tmp_path):
    run = ms.optimize(problem=PymooPacking(), budget="900evals", out=tmp_path)
    assert set(zip(-run.front.f1, run.front.f2, strict=True)) == exact()
    design = run.design(run.front.name[0])
    assert (np.array(design.genes) - 10) @ WEIGHT == design.f2


def test_a_run_of_own_code_opens_without_it_and_resumes_with_it(cli, tmp_path):
    first = ms.optimize(problem=Packing(), budget="200evals", out=tmp_path / "a")
    picked = cli("pick", first.folder, "--maximize", "worth", "--json").json
    assert picked["worth"] == first.front.worth.max()
    assert "your own code" in cli("resume", first.folder, "--budget", "1s").err
    ms.resume(first.folder, problem=Packing(), budget="100evals")
    resumed = ms.resume(first, budget="100evals")
    whole = ms.optimize(problem=Packing(), budget="400evals", out=tmp_path / "b")
    pd.testing.assert_frame_equal(resumed.front.drop(columns="name"), whole.front.drop(columns="name"))


def test_work_is_kept_when_the_users_code_fails_or_is_interrupted(tmp_path):
    class Fragile(Packing):
        seen, fault = 0, None

        def measure(self, genes):
            if self.fault and Fragile.seen > 50:
                raise self.fault
            Fragile.seen += len(genes)
            return super().measure(genes)

    for fault in (ZeroDivisionError, KeyboardInterrupt):
        Fragile.seen, Fragile.fault = 0, fault
        with pytest.raises(fault):
            ms.optimize(problem=Fragile(), budget="300evals", out=tmp_path, overwrite=True)
        assert len(ms.load(tmp_path).front)
        Fragile.fault = None
        assert ms.resume(tmp_path, problem=Fragile()).info["evaluations"] == Fragile.seen == 300


def test_an_own_algorithm_runs_and_is_asked_for_again(tmp_path):
    run = ms.optimize(problem=Packing(), algorithm=SPEA2(pop_size=20), budget="200evals", out=tmp_path)
    assert run.config["algorithm"]["name"] == "SPEA2"
    with pytest.raises(ms.InputError, match="algorithm="):
        ms.resume(tmp_path, problem=Packing(), budget="50evals")
    assert ms.resume(run, budget="50evals").info["evaluations"] == 250


def test_a_function_of_a_design_is_a_further_objective(tmp_path, study):
    def formats(design):
        return design.layers.precision.nunique()

    keys = study | {
        "budget": "150evals",
        "objectives": ["accuracy", "size", formats],
        "constraints": "formats <= 4",
    }
    run = ms.optimize(**keys, out=tmp_path)
    stored = ms.load(tmp_path)
    assert set(run.front.formats) <= {1, 2, 3, 4}
    assert all(formats(stored.design(row.name)) == row.formats for row in run.front.itertuples())
    assert stored.pick(minimize="formats").formats == run.front.formats.min()
    assert ms.resume(tmp_path, objectives=keys["objectives"], budget="20evals").info["evaluations"] == 170


def test_a_function_can_take_a_simulators_place(tmp_path, study):
    keys = study | {"budget": "150evals", "simulator": lambda design: {"latency": 100 * design.size}}
    run = ms.optimize(**keys, constraints="latency <= 100", out=tmp_path)
    assert run.front.latency.tolist() == pytest.approx((100 * run.front["size"]).tolist())
    assert run.front["size"].max() <= 1


def test_slips_in_own_code_are_refused(tmp_path, study):
    class Unsummed(PlainPacking):
        def evaluate(self, genes):
            return {"worth": genes.sum(), "weight": genes.sum(axis=1)}

    for keys, message in [
        ({"problem": Unsummed()}, "one number for each row"),
        (study | {"objectives": ["size", lambda design: None]}, '"None" for "lambda"'),
        (study | {"objectives": ["size", {"seconds": len}]}, 'cannot be called "seconds"'),
    ]:
        with pytest.raises(ms.InputError, match=message):
            ms.optimize(**keys, out=tmp_path, overwrite=True)


class Chips(SearchSpace):
    """The first gene is one of three chips, and each other a layer's width."""

    def labels(self, genes):
        chips = np.array(["ant", "bee", "cat"])[genes[:, 0]].tolist()
        return {"name": chips, "hardware": chips}

    def niches(self, genes):
        return genes[:, 0].astype(np.intp)

    def fixable_labels(self):
        return {"hardware": {name: name for name in ("ant", "bee", "cat")}}

    def baselines(self):
        return [("widest", np.array([[2] + [3] * 8]))]


class ChipModel(CostModel):
    def measure(self, genes):
        chip, bits = genes[:, 0], 2.0 ** (1 + genes[:, 1:])
        size = bits.sum(axis=1) / 8
        return {
            "noise": (np.arange(1, 9) * 2**-bits).sum(axis=1),
            "ms": size / (1 + chip),
            "price": 1.0 + chip,
            VIOLATION: np.maximum(size - np.array([3, 6, 16])[chip], 0),
        }

    def explain(self, genes):
        return ms.Description(errors={"ms": 0.15})


class ChipProblem(FormulatedProblem):
    def formulate(self):
        space = Chips([3] + [4] * 8)
        return Formulation(space, ChipModel(space, map(ms.Metric, ("noise", "ms", "price"))), Proposer(space))


@pytest.fixture(scope="module")
def chip_run(tmp_path_factory):
    return ms.optimize(
        problem=ChipProblem, budget="600evals", jobs=1, out=tmp_path_factory.mktemp("c") / "run"
    )


def test_a_single_baseline_does_not_narrow_the_front(chip_run):
    assert set(chip_run.front.hardware) == {"ant", "bee", "cat"}


def test_a_pick_of_an_own_cost_model_keeps_its_chance_and_conditions_when_loaded(chip_run):
    picked = chip_run.pick(minimize="noise", where=["ms <= 2.5", "hardware == bee"], chance=0.9)
    assert 0.9 <= picked.chance < 1
    loaded = ms.load(chip_run.folder)
    stored = loaded.design(picked.name)
    assert (stored.chance, stored.need, stored.chance_note) == (
        picked.chance,
        picked.need,
        picked.chance_note,
    )
    assert loaded.pick(minimize="noise", where="hardware == ant").hardware == "ant"
