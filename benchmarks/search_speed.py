"""Our algorithms beside stock pymoo and Optuna on the demo problem, on one core, in one run."""

import argparse
import time

import numpy as np
from common import demo_problem, print_table
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import IntegerRandomSampling
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from moosearch.search.budget import Budget
from moosearch.search.driver import Search
from moosearch.search.indicators import hypervolume, limited_scale

OURS = ("nsga3", "nsga2")
RIVALS = ("nsga2-stock", "nsga3-stock", "tpe")
EARLY_SECONDS = 3


def stock_rate(problem, seconds):
    """Evaluations a second of pymoo's own loop, with none of our code but the problem."""
    algorithm = NSGA2(
        pop_size=100,
        sampling=IntegerRandomSampling(),
        crossover=SBX(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
        mutation=PM(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
    )
    result = minimize(problem, algorithm, ("time", seconds), seed=1)
    return result.algorithm.evaluator.n_eval / result.exec_time


def traced(problem, algorithm, seconds):
    """The finished search, and its front at each early migration."""
    trace = []

    def remember(search):
        if search.seconds < EARLY_SECONDS:
            trace.append((search.seconds, search.front.scores))

    search = Search(problem, algorithm)
    search.run(Budget(seconds), remember)
    return search, trace


def main(seconds):
    started = time.perf_counter()
    problem = demo_problem()
    print(f"Building the problem, which all algorithms share, took {time.perf_counter() - started:.2f} s.\n")
    stock = stock_rate(problem, seconds / 4)
    runs = {name: traced(problem, name, seconds) for name in (*OURS, *RIVALS)}
    everything = np.vstack([search.front.scores for search, _ in runs.values()])
    scale = limited_scale(everything, problem.objectives, problem.limits)
    volumes = {name: hypervolume(search.front.scores, scale) for name, (search, _) in runs.items()}
    best_rival = max(volumes[name] for name in RIVALS)
    rows = [["pymoo's `minimize` with NSGA-II", f"{stock:,.0f}", "1", "", ""]]
    for name, (search, trace) in runs.items():
        rate = search.state.evaluations / search.seconds
        passing = (f"{at:.2f} s" for at, scores in trace if hypervolume(scores, scale) > best_rival)
        passed = next(passing, f"over {EARLY_SECONDS} s") if name in OURS else ""
        rows.append([f"`{name}`", f"{rate:,.0f}", f"{rate / stock:.3g}", f"{volumes[name]:.4f}", passed])
    header = [
        "algorithm",
        "evaluations/s",
        "times stock",
        f"hypervolume at {seconds:g} s",
        "passes all rivals at",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    with threadpool_limits(1):
        main(parser.parse_args().seconds)
