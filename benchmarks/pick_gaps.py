"""`pick` on 100 random needs, against every plain format at every batch and on 1 to 8 devices.

The first need is the README's. ``--quick`` takes three, on two devices.
"""

import sys
import tempfile
import time

import numpy as np
from common import print_table

import moosearch as ms
from moosearch.search.metrics import SEVEN

README_NEED = "cost", ["accuracy >= 97", "latency <= 3s"]


def random_need(run, random):
    """Each limit is the value of a different random design on the front, so that some needs cannot be met."""
    objective, *limited = random.permutation(SEVEN)[: random.integers(3, 5)]
    where = [
        f"{name} {'>=' if run.metrics[name].maximize else '<='} {random.choice(run.front[name].dropna()):.6g}"
        for name in limited
    ]
    return str(objective), where


def every_plain_design(problem):
    """Their numbers by brute force, with none of the shortcuts that `pick` takes."""
    additive = problem.additive
    points = [axis.ravel() for axis in np.indices((len(problem.deployments), len(additive.loads)))]
    measured = [
        problem.measure(additive.join(points[0], *additive.split(genes[0], 0), points[1]))
        for _, genes in problem.baselines()
    ]
    runs = np.concatenate([values["violation"] for values in measured]) <= 0
    return {name: np.concatenate([values[name] for values in measured])[runs] for name in SEVEN}


def best_plain(problem, plain, objective, where):
    limits = [*problem.limits, *problem.parse_limits(where)]
    meets = (problem.excesses(plain, limits) <= 0).all(axis=1)
    return problem.metrics[objective].minimized(plain[objective])[meets].min(initial=np.inf)


def main(folder, is_quick):
    needs, hardware = (3, ["rtx-4090", "l40s"]) if is_quick else (100, "targets")
    budget = "2000evals" if is_quick else "100000evals"
    run = ms.optimize(model="llama-3.1-8b", hardware=hardware, devices="auto", budget=budget, out=folder)
    problem, random = run.problem, np.random.default_rng(1)
    plain = every_plain_design(problem)
    gaps, seconds, proven_impossible, unanswered, beaten = [], [], 0, 0, 0
    while len(gaps) + unanswered < needs:
        objective, where = random_need(run, random) if gaps else README_NEED
        metric = run.metrics[objective]
        started = time.process_time()
        try:
            design = run.pick(**{"maximize" if metric.maximize else "minimize": objective}, where=where)
        except ms.NoDesignError as error:
            is_proven = str(error).startswith("No design meets")
            proven_impossible += is_proven
            unanswered += not is_proven
            beaten += best_plain(problem, plain, objective, where) < np.inf
            continue
        seconds.append(time.process_time() - started)
        gaps.append(np.inf if design.gap is None else design.gap)
        own = metric.minimized(np.array(design[objective]))
        beaten += best_plain(problem, plain, objective, where) < own - 1e-9 * abs(own)
    print_table(
        ["what", "result"],
        [
            ["plain designs that can run", f"{len(plain['size']):,}"],
            ["needs drawn and proven impossible", proven_impossible],
            ["other needs answered", f"{len(gaps)} of {needs}"],
            ["with a proven gap of at most 1 %", sum(gap <= 0.01 for gap in gaps)],
            ["gap: median, worst", f"{np.median(gaps):.2%}, {max(gaps):.2%}"],
            ["processor seconds: median, worst", f"{np.median(seconds):.2f}, {max(seconds):.2f}"],
            ["needs on which a plain design is better", beaten],
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, "--quick" in sys.argv)
