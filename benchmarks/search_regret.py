"""How far the stored front is from the exact optimum, on the HTP problem with memory against penalty.

Needs the table of 226 layers in ../shared.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import command_line, print_table, reference_file
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import moosearch as ms

# The default factors, written out again so that the oracle shares no code with the search.
MEMORY = np.outer([1, 0.5, 0.25, 0.125], [1, 0.75, 0.5, 0.25]).ravel()
PENALTY = np.add.outer([0, 0.3, 2, 7], [0, 0.8, 2.5, 6]).ravel()


def choices(layers):
    return np.outer(layers.base_memory_mb / 1000, MEMORY), np.outer(layers.sensitivity, PENALTY)


def least_penalty(memory, penalty, most_gb):
    """The solver's proven lower bound, within 0.001 % of its own plan."""
    one_each = sparse.kron(sparse.eye(len(memory)), np.ones(len(MEMORY)))
    result = milp(
        1e3 * penalty.ravel(),
        constraints=[
            LinearConstraint(one_each, 1, 1),
            LinearConstraint(1e3 * memory.ravel(), 0, 1e3 * most_gb),
        ],
        integrality=np.ones(memory.size),
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 1e-5},
    )
    return result.mip_dual_bound / 1e3


def exact_front(memory, penalty):
    """Merge layer after layer, keeping the non-dominated sums."""
    front = np.zeros((1, 2))
    for layer in np.stack([memory, penalty], axis=2):
        sums = np.unique((front[:, None] + layer).reshape(-1, 2).round(12), axis=0)
        front = sums[np.append(True, sums[1:, 1] < np.minimum.accumulate(sums[:-1, 1]))]
    return front


def stored_front(table, folder, **keys):
    ms.optimize(
        problem="htp",
        model=table,
        objectives=["memory", "penalty"],
        constraints=["accuracy >= 0"],
        out=folder / "run",
        overwrite=True,
        **keys,
    )
    return pd.read_csv(folder / "run" / "front.csv")[["memory", "penalty"]].to_numpy()


def main(folder, seeds, short, long, algorithms, need_count=20, few=8):
    table = reference_file("models/htp_226_layers.csv")
    layers = pd.read_csv(table)
    memory, penalty = choices(layers)
    needs = np.linspace(memory.min(axis=1).sum(), memory.max(axis=1).sum(), need_count + 2)[1:-1]
    optima = [least_penalty(memory, penalty, need) for need in needs]
    rows = []
    for algorithm in algorithms:
        budget = long if "unseeded" in algorithm else short
        regrets = []
        for seed in seeds:
            front = stored_front(table, folder, algorithm=algorithm, budget=budget, seed=seed)
            found = [front[front[:, 0] <= need, 1].min(initial=np.inf) for need in needs]
            regrets += list(np.divide(found, optima) - 1)
        rows.append([algorithm, budget, f"{np.median(regrets):.3%}", f"{max(regrets):.3%}"])
    print_table(["algorithm", "budget", "median regret", "worst regret"], rows)

    layers[:few].to_csv(folder / "few.csv", index=False)
    exact = exact_front(*choices(layers[:few]))
    fronts = [stored_front(folder / "few.csv", folder, budget=short, seed=seed) for seed in seeds]
    equal = sum(
        front.shape == exact.shape and np.allclose(front, exact, rtol=0, atol=1e-9) for front in fronts
    )
    print(
        f"\n{few} layers: {equal} of {len(seeds)} seeds give the exact front "
        f"of {len(exact)} points in {short}."
    )


if __name__ == "__main__":
    parser = command_line(__doc__, quick="two needs, one seed and short searches")
    parser.add_argument(
        "algorithms", nargs="*", default=["nsga3", "nsga2", "nsga3-unseeded", "nsga2-unseeded"]
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budgets", nargs=2, default=["2s", "10s"], help="with seeds, and without")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.quick:
            main(Path(scratch), [1], "2000evals", "2000evals", ["nsga3", "nsga3-unseeded"], 2, 2)
        else:
            main(Path(scratch), range(1, 1 + given.seeds), *given.budgets, given.algorithms)
