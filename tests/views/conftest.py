import numpy as np
import pytest
from matplotlib import pyplot

import moosearch as ms
from moosearch.search.cost_model import Description

# The unknown command between the dollars would stop matplotlib, and the tags would run in a browser.
HOSTILE = '_$\\nope$ [/b] </script><img src=x onerror="window.ran=1"> %{x} &amp;'


class Hostile(ms.Problem):
    """Every text that a problem can supply is `HOSTILE`."""

    expensive = False

    def __init__(self):
        super().__init__(
            [3] * 4, [ms.Metric("$\\bad$ &lt", HOSTILE), ms.Metric("gain", maximize=True)], objectives=None
        )

    def measure(self, genes):
        return dict(zip(self.metrics, (1.0 + genes @ [1, 2, 3, 4], np.sqrt(genes).sum(axis=1)), strict=True))

    def labels(self, genes):
        hardware = [HOSTILE if first else "plain" for first in genes[:, 0]]
        return {"name": [HOSTILE] * len(genes), "model": [HOSTILE] * len(genes), "hardware": hardware}

    def baselines(self):
        return [(name, np.ones((1, 4), dtype=int)) for name in (HOSTILE, "twin")]

    def describe(self, genes):
        layers = [{"layer": f"{HOSTILE}{i}", "precision": f"{HOSTILE}{gene}"} for i, gene in enumerate(genes)]
        return Description(layers, {HOSTILE: {HOSTILE: HOSTILE}})

    def notes(self):
        return [HOSTILE]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def hostile_text():
    return HOSTILE


@pytest.fixture(scope="session")
def runs(tmp_path_factory, root):
    """A small run of each kind, made when it is first asked for."""
    serving = {"model": "smollm2-135m", "batch": [1, 16], "precisions": ["Q4_0", "Q5_0", "Q8_0"]}
    own = type(
        "Own",
        (),
        {"options": [5] * 3, "evaluate": lambda self, genes: np.c_[genes.sum(1), (9 - genes).prod(1)]},
    )
    keys = {
        "serving": serving,
        "unpriced": serving | {"hardware": ["h100-sxm", "m2-ultra"], "pricing": "rent"},
        "htp": {"problem": "htp", "model": root / "experiments/keyword-spotter-layers.csv"},
        "graph": {"problem": "htp", "model": "smollm2-135m"},
        "tiers": {"problem": "tiers", "model": "smollm2-135m"},
        "placement": {
            "problem": "placement",
            "model": "smollm2-135m",
            "strategy": ["cpu-only", "round-robin"],
        },
        "own": {"problem": own()},
        "single": {"problem": own(), "objectives": "f1"},
        "hostile": {"problem": Hostile()},
    }
    made = {}

    def run_of(kind):
        if kind not in made:
            made[kind] = ms.optimize(budget="700evals", out=tmp_path_factory.mktemp(kind), **keys[kind])
        return made[kind]

    return run_of
