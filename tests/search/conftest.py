"""A random additive problem with all the features of the real ones, small enough for brute force."""

import itertools

import numpy as np
import pytest

from moosearch.search.exact.additive import Additive
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import Metric
from moosearch.search.problem import Problem


def random_tables(random, layers, deployments):
    options = random.integers(2, 4, layers)
    grouped = np.minimum(np.arange(layers) // 2, 1)
    sizes = np.array([1.0, 0.5, 0.25])[:, None] * np.array([1.0, 0.4])
    kind = np.arange(layers) % 2
    return Tables(
        options=options,
        levels=np.array([2, 2]),
        group=np.where(np.arange(layers) >= 4, -1, grouped),
        kind=kind,
        fixed={
            "loss": np.zeros(deployments),
            "bytes": np.ones(deployments),
            "time": random.random(deployments),
        },
        by_kind={
            "bytes": np.broadcast_to(random.uniform(1, 3, (1, 2, 1, 1)) * sizes, (deployments, 2, 3, 2)),
            "time": random.uniform(0.5, 1.5, (deployments, 2, 3, 2)) * sizes,
        },
        by_layer={"loss": random.random((layers, 1, 1)) * np.array([[0, 2], [0.3, 2.2], [1.5, 3]])},
        caps={"bytes": layers * random.uniform(0.7, 3, deployments)},
    )


class Toy(Problem):
    expensive = False

    def __init__(self, seed=0, layers=(5,), deployments=3, **goals):
        random = np.random.default_rng(seed)
        self.all_tables = [random_tables(random, count, deployments) for count in layers]
        self.price = random.uniform(1, 3, deployments * len(layers))
        drivers = {"loss": "loss", "quality": "loss", "size": "bytes", "rate": "time", "cost": "time"}
        self.additive = Additive(self.all_tables, self.finish, drivers=drivers, loss="loss")
        metrics = [
            Metric("quality", "%", maximize=True, ideal=100.0, loss="loss"),
            Metric("size", "GB"),
            Metric("rate", maximize=True),
            Metric("cost"),
            Metric("density"),
            Metric("loss"),
        ]
        super().__init__(
            self.additive.options, metrics, **{"objectives": ["quality", "size", "cost"]} | goals
        )

    def finish(self, deployment, totals):
        return {
            "quality": 100 * np.exp(-totals["loss"] / 20),
            "loss": totals["loss"],
            "size": totals["bytes"],
            "rate": 1 / totals["time"],
            "cost": self.price[deployment] * totals["time"],
            "density": totals["bytes"] / totals["time"],
        }

    def measure(self, genes):
        return self.additive.measure(genes)

    def canonical(self, genes):
        return self.additive.canonical(genes)

    def seeds(self):
        return weighted_seeds(self.additive, self.objectives, self.limits)

    def bound(self, need):
        return relaxation_bound(self.additive, need)

    def niches(self, genes):
        return genes[:, 0].astype(int)

    def everything(self):
        """Every design's values, and whether it can run."""
        genes = np.array(list(itertools.product(*map(range, self.options))), dtype=np.int16)
        values = self.measure(genes)
        return genes, values, values["violation"] <= 0


def brute_front(points):
    """The distinct non-dominated rows. The first in order is always one, and removes all that it beats."""
    points, front = np.unique(np.round(points, 9), axis=0), set()
    while len(points):
        front.add(tuple(points[0]))
        points = points[(points < points[0]).any(axis=1)]
    return front


@pytest.fixture(scope="session")
def toy():
    return Toy


@pytest.fixture(scope="session")
def pareto():
    return brute_front
