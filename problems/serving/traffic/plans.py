"""The plans that are worth sizing for traffic on one deployment, and the least that any plan can cost.

A fleet's bill and its percentiles are no sums over layers, so the branch and bound cannot choose its plan.
But they improve as a few sums fall: the time that a request takes of a busy server, the time that it takes
alone, and the bytes that the weights take. For each such *cost*, the plans with the least
``cost + weight * KL`` form a path from the cheapest plan to the most accurate (see `search.exact.sweep`). The
traffic search sizes a fleet for plans along each path, and then looks more closely around the best.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Mask, Values
from moosearch.search.exact.allowances import Allowances
from moosearch.search.exact.choices import Optima
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.search.exact.sweep import Sweep, least_costs
from moosearch.simulators.queueing.steps import TOTAL_PREFIX

from .fleet import Fleet

# The exponents of the weight of KL at which each path is first sampled, with the cost and the KL both scaled
# to their ranges. The spacings below are choices: closer plans come nearer to the best one, and each plan
# has to be sized.
_COARSE_EXPONENTS = np.arange(-4.0, 9.0)
# A closer look divides the step on each side of a plan into this many parts.
_PARTS_OF_A_STEP = 4
# Plans are not looked for more closely than this in the exponent, which is 3.7 % in the weight.
_FINEST_STEP = 1 / 64
# The edge of the limits is bisected in this range. Ten halvings narrow its 16 decades to the finest step.
_EDGE_EXPONENTS = (-8.0, 8.0)
_EDGE_HALVINGS = 10
# How far past that edge, in the exponent, the plans for a need with a chance lie.
_MARGINS = np.arange(1, 11) / 10

# The tabled steps that stand for a busy server: one that reads this many tokens of prompts, and one that
# writes a token for each of this many running requests.
_BUSY_PROMPT_TOKENS = 2048
_BUSY_REQUESTS = 32
# A second path counts the replies this many times less, which favours formats that read prompts quickly.
_REPLY_DISCOUNT = 8


class Weighting(NamedTuple):
    """Where a plan lies on a path of optimal trades between a cost and the KL."""

    #: The number of the cost, and so of the path.
    cost: int
    #: The weight of KL, as a power of ten.
    exponent: float
    #: The distance in the exponent to the neighbours that the plan was found among.
    step: float


class Plans:
    """The optimal plans on one deployment in one layout, among the choices that ``allowances`` leave."""

    def __init__(self, fleet: Fleet, allowances: Allowances, deployment: int, layout: int) -> None:
        self._fleet = fleet
        self._allowances = allowances
        self.deployment = deployment
        self.layout = layout
        region = Region(deployment, layouts=(layout, layout))
        self.knapsack = Knapsack(fleet.additive, region, allowances.rows(deployment))

    def spread(self, *, with_margins: bool = False) -> tuple[Genes, list[Weighting]]:
        """Plans all along each path, and the cheapest on each that keeps within the limits on the plan.

        ``with_margins`` adds plans that lose a little less than those, among which a need with a chance finds
        its best. The result has a row of genes for each weighting, and rows may repeat.
        """
        weightings = [
            Weighting(cost, exponent, 1.0)
            for cost in range(len(self._costs))
            for exponent in _COARSE_EXPONENTS
        ]
        for edge in self._edges():
            weightings.append(edge)
            if with_margins:
                weightings += [
                    Weighting(edge.cost, edge.exponent + margin, _MARGINS[0]) for margin in _MARGINS
                ]
        return self.solve(weightings), weightings

    @staticmethod
    def around(weighting: Weighting) -> list[Weighting]:
        """The weightings between this one and its neighbours, or none once those are close enough."""
        if weighting.step <= _FINEST_STEP:
            return []
        step = weighting.step / _PARTS_OF_A_STEP
        offsets = [offset for offset in range(1 - _PARTS_OF_A_STEP, _PARTS_OF_A_STEP) if offset != 0]
        return [Weighting(weighting.cost, weighting.exponent + offset * step, step) for offset in offsets]

    def solve(self, weightings: Sequence[Weighting]) -> Genes:
        """The optimal plan at each weighting, as a design at the deployment's first load."""
        costs = self._costs[[weighting.cost for weighting in weightings]]
        exponents = np.array([weighting.exponent for weighting in weightings])
        plans = Sweep(self.knapsack, costs, self._kl).at(exponents)
        return self.knapsack.genes(plans.options, plans.levels)

    @cached_property
    def least_totals(self) -> Values:
        """A lower bound on each total of the plans within the limits, as an array of one number.

        The steps' times and the bytes, which decide a fleet's size, have dual bounds. The other totals are
        at the least that they can be without any limit.
        """
        knapsack = self.knapsack
        totals = {name: least[[self.deployment]] for name, least in self._allowances.least.items()}
        step_times = [name for name in totals if name.startswith(TOTAL_PREFIX) and "joules" not in name]
        deciding = [*step_times, "resident", "memory", "size"]
        names = [name for name in deciding if name in knapsack.tables.by_kind]
        costs = np.array([knapsack.parts(name) for name in names])
        for name, least in zip(names, least_costs(knapsack, costs, knapsack.rows), strict=True):
            totals[name] = np.array([least + knapsack.fixed(name, 1.0)])
        return totals

    def _edges(self) -> list[Weighting]:
        """For each path that has one, the least weight of KL whose plan is within the limits."""
        sweep = Sweep(self.knapsack, self._costs, self._kl)
        exponents = sweep.bisect(self._is_within_limits, _EDGE_EXPONENTS, _EDGE_HALVINGS).enough
        has_edge = self._is_within_limits(sweep.at(exponents))
        return [Weighting(cost, exponents[cost], _FINEST_STEP) for cost in np.flatnonzero(has_edge).tolist()]

    def _is_within_limits(self, plans: Optima) -> Mask:
        """Which plans lose little enough, and drop few enough blocks."""
        knapsack = self.knapsack
        is_within = np.ones(len(plans.cost), dtype=bool)
        for row in knapsack.rows:
            if row.total in ("kl", "dropped") and row.sign > 0:
                is_within &= knapsack.sums(knapsack.parts(row.total), plans) <= knapsack.room(row)
        return is_within

    @cached_property
    def _costs(self) -> Floats:
        """[cost, layer, level, option]: what each choice adds to each cost, scaled to that cost's range."""
        parts = self.knapsack.parts
        traffic = self._fleet.traffic
        uncached_tokens = traffic.requests.prompt_tokens.mean() - traffic.mean_cached_tokens
        output_tokens = traffic.requests.output_tokens.mean()
        # These two are the milliseconds that a mean request takes of a busy server.
        prompt_step_ms = parts(f"{TOTAL_PREFIX}prompt_ms.{_BUSY_PROMPT_TOKENS}")
        prompt_ms = prompt_step_ms * uncached_tokens / _BUSY_PROMPT_TOKENS
        reply_ms = parts(f"{TOTAL_PREFIX}decode_ms.{_BUSY_REQUESTS}") * output_tokens / _BUSY_REQUESTS
        costs = [
            prompt_ms + reply_ms,
            prompt_ms + reply_ms / _REPLY_DISCOUNT,
            parts("latency"),
            parts("resident"),
        ]
        return np.array([self._scaled(cost) for cost in costs])

    @cached_property
    def _kl(self) -> Floats:
        return self._scaled(self.knapsack.parts("kl"))

    def _scaled(self, parts: Floats) -> Floats:
        """``parts`` over the range that their sum has among the allowed plans."""
        least, negated_most = self.knapsack.cheapest(np.array([parts, -parts])).cost
        most = -negated_most
        return np.asarray(parts / ((most - least) or 1.0))
