"""Our algorithms beside stock pymoo on the demo problem, in one run, by one core's processor time."""

import argparse
import pickle
import time

import numpy as np
from common import demo_problem, print_table
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from moosearch.search.budget import Budget
from moosearch.search.driver import Search, Stop
from moosearch.search.evolution.stock import stock_algorithm
from moosearch.search.quality.indicators import hypervolume, limited_scale
from moosearch.search.workers import Workers

MOST_JOBS = 16


def stock_rate(problem, evaluations):
    """Evaluations a second of pymoo's own loop, with none of our code but the problem."""
    algorithm, started = stock_algorithm("nsga2-stock", problem, None, None), time.process_time()
    result = minimize(problem, algorithm, ("n_eval", evaluations), seed=1)
    return result.algorithm.evaluator.n_eval / (time.process_time() - started)


class Timed(Workers):
    """Runs the islands here, and times them apart from all that the parent of real workers would do."""

    is_parallel = True

    def __init__(self):
        super().__init__(MOST_JOBS)
        #: For each epoch of all the islands: the seconds in them, and in sending and receiving.
        self.inside, self.sending = [], []

    def map_sharing(self, function, shared, tasks):
        started = time.process_time()
        results = [function(shared, task) for task in tasks]
        ended = time.process_time()
        if len(tasks) == MOST_JOBS:
            pickle.loads(pickle.dumps((tasks, results)))
            self.inside.append(ended - started)
            self.sending.append(time.process_time() - ended)
        return results


def searched(problem, algorithm, seconds):
    """The search once an epoch ends past ``seconds``, its seconds, and the serial share of its last epoch."""
    workers, ends = Timed(), [time.process_time()]

    def note(search):
        ends.append(time.process_time())
        return Stop.TIME if ends[-1] - ends[0] - sum(workers.sending) >= seconds else None

    search = Search(problem, algorithm, workers=workers)
    search.run(Budget(evaluations=1e12), note)
    serial = 1 - workers.inside[-1] / (ends[-1] - ends[-2]) if workers.inside else None
    return search, ends[-1] - ends[0] - sum(workers.sending), serial


def main(seconds, algorithms):
    started = time.process_time()
    problem = demo_problem()
    print(f"Importing and building the problem took {time.process_time() - started:.2f} s.\n")
    # The machine's speed drifts, so stock is timed before and after.
    before = stock_rate(problem, 300 * seconds)
    runs = {name: searched(problem, name, seconds) for name in algorithms}
    stock = (before + stock_rate(problem, 300 * seconds)) / 2
    everything = np.vstack([search.front.scores for search, *_ in runs.values()])
    scale = limited_scale(everything, problem.objectives, problem.limits)
    rows = [["pymoo's `minimize` with NSGA-II", "", f"{stock:,.0f}", "1", "", ""]]
    for name, (search, spent, serial) in runs.items():
        rate, volume = search.state.evaluations / spent, hypervolume(search.front.scores, scale)
        share = "" if serial is None else f"{serial:.1%}"
        rows.append(
            [f"`{name}`", f"{spent:.1f}", f"{rate:,.0f}", f"{rate / stock:.3g}", f"{volume:.4f}", share]
        )
    print_table(["algorithm", "seconds", "evaluations/s", "times stock", "hypervolume", "serial share"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=["nsga3", "nsga2", "nsga2-stock", "nsga3-stock"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    with threadpool_limits(1):
        main(*((1, ["nsga3"]) if given.quick else (given.seconds, given.algorithms)))
