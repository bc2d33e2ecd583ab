"""The plans that are worth sizing for traffic on one deployment, and the least that any plan can cost.

A fleet's bill and its percentiles are no sums over layers, so the branch and bound cannot choose its plan.
But they improve as a few sums fall: the time that a request takes of a busy server, the time that it takes
alone, and the bytes that the weights take. For each such *cost*, the plans with the least
``cost + weight * KL`` form a path from the cheapest plan to the most accurate (see `search.exact.sweep`). The
search looks along these paths, and at every uniform format and preset.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Mask, Values
from moosearch.search.exact.allowances import Allowances
from moosearch.search.exact.choices import Optima
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.search.exact.sweep import Sweep, least_costs
from moosearch.simulators.queueing.steps import TOTAL_PREFIX

from .space import TrafficSpace

# A path is followed over these exponents of the weight of KL, with the cost and the KL both scaled to their
# ranges. Ten halvings narrow those 16 decades to one *step*, which is 3.7 % in the weight.
_EXPONENTS = (-8.0, 8.0)
_HALVINGS = 10
_STEPS_IN_A_DECADE = 64
# The steps that give an outline of a path. Below the first, plans hardly change.
_COARSE_STEPS = (_STEPS_IN_A_DECADE * np.arange(-4, 9)).tolist()
# Stands for the uniform formats and presets where the number of a path is expected.
_PLAIN = -1
# The same for plans that were chosen elsewhere.
_GIVEN = -2

# The tabled steps that stand for a busy server: one that reads this many tokens of prompts, and one that
# writes a token for each of this many running requests.
_BUSY_PROMPT_TOKENS = 2048
_BUSY_REQUESTS = 32
# A second path counts the replies this many times less, which favours formats that read prompts quickly.
_REPLY_DISCOUNT = 8


class Span(NamedTuple):
    """The plans on a path from one step to another, or a single plain plan."""

    #: The number of the cost, and so of the path.
    path: int
    first: int
    last: int


class Plans:
    """The plans on one deployment in one layout, among the choices that ``allowances`` leave."""

    def __init__(self, space: TrafficSpace, allowances: Allowances, deployment: int, layout: int) -> None:
        self._space, self._fleet = space, space.fleet
        self._allowances = allowances
        self.deployment = deployment
        self.layout = layout
        region = Region(deployment, layouts=(layout, layout))
        self.knapsack = Knapsack(space.additive, region, allowances.rows(deployment))
        #: The plans that are known so far, by their path and step.
        self._genes: dict[tuple[int, int], Genes] = {}
        self._given: dict[bytes, list[Span]] = {}

    def at(self, places: Sequence[tuple[int, int]]) -> Genes:
        """The plan at each pair of a path and a step, as a design at the deployment's first load."""
        fresh = [place for place in dict.fromkeys(places) if place not in self._genes]
        if fresh:
            optima = self._optima(fresh)
            self._genes.update(zip(fresh, self.knapsack.genes(optima.options, optima.levels), strict=True))
        return np.vstack([self._space.additive.no_designs(), *(self._genes[place] for place in places)])

    @cached_property
    def plain(self) -> list[Span]:
        """The uniform formats and presets that are within the limits on plans."""
        genes = self._space.plain_on(self.deployment, self.layout)
        numbers = np.flatnonzero(self._are_within_limits(genes)).tolist()
        self._genes |= {(_PLAIN, number): genes[number] for number in numbers}
        return [Span(_PLAIN, number, number) for number in numbers]

    def given(self, options: Genes, levels: Genes) -> list[Span]:
        """One plan, such as that of another pool, in a list that is empty if it misses the limits."""
        genes = self._space.additive.join(self.deployment, options, levels, layout=self.layout)
        key, number = genes.tobytes(), len(self._given)
        if key not in self._given:
            self._genes[_GIVEN, number] = genes[0]
            self._given[key] = [Span(_GIVEN, number, number)] if self._are_within_limits(genes)[0] else []
        return self._given[key]

    def _are_within_limits(self, genes: Genes) -> Mask:
        totals = self._space.additive.totals(genes)
        is_within = np.ones(len(genes), dtype=bool)
        for row in self.knapsack.rows:
            is_within &= row.sign * totals[row.total] <= row.most
        return is_within

    @cached_property
    def mixed(self) -> list[Span]:
        """Each path, from the cheapest plan that is within the limits on plans to the most accurate.

        Along one cost's path another cost may fall before it rises, as prompts get quicker from 4 bits to 8
        and slower from 8 to 16. So a path is cut wherever a cost is least.
        """
        spans = []
        for path, edge in self._edges.items():
            steps = [edge, *(step for step in _COARSE_STEPS if step > edge)]
            optima = self._optima([(path, step) for step in steps])
            cheapest = [steps[self.knapsack.sums(cost, optima).argmin()] for cost in self._costs]
            cuts = sorted({edge, *cheapest, steps[-1]})
            spans += [Span(path, first, last) for first, last in pairwise(cuts)] or [Span(path, edge, edge)]
        return spans

    def outline(self) -> Genes:
        """A few plans all along each path, with the cheapest that is within the limits. They may repeat."""
        coarse = [(path, step) for path in range(len(self._costs)) for step in _COARSE_STEPS]
        return self.at([*coarse, *self._edges.items()])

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

    def _optima(self, places: Sequence[tuple[int, int]]) -> Optima:
        paths, steps = np.array(places).T
        return Sweep(self.knapsack, self._costs[paths], self._kl).at(steps / _STEPS_IN_A_DECADE)

    @cached_property
    def _edges(self) -> dict[int, int]:
        """For each path that has one, the first step whose plan is within the limits."""
        sweep = Sweep(self.knapsack, self._costs, self._kl)
        exponents = sweep.bisect(self._loses_little_enough, _EXPONENTS, _HALVINGS).enough
        paths = np.flatnonzero(self._loses_little_enough(sweep.at(exponents))).tolist()
        return {path: round(exponents[path] * _STEPS_IN_A_DECADE) for path in paths}

    def _loses_little_enough(self, plans: Optima) -> Mask:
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
        accepted_length = 1 + np.max(self.least_totals.get(f"{TOTAL_PREFIX}kept_tokens", 0.0))
        reply_steps = traffic.requests.output_tokens.mean() / accepted_length
        # These two are the milliseconds that a mean request takes of a busy server.
        prompt_step_ms = parts(f"{TOTAL_PREFIX}prompt_ms.{_BUSY_PROMPT_TOKENS}")
        prompt_ms = prompt_step_ms * uncached_tokens / _BUSY_PROMPT_TOKENS
        reply_ms = parts(f"{TOTAL_PREFIX}decode_ms.{_BUSY_REQUESTS}") * reply_steps / _BUSY_REQUESTS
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
