"""Good designs with two pools at a fixed batch.

A closed loop's numbers are no sums over layers, so the branch and bound proves nothing of them. The search
starts from *balanced* designs instead, in which the prefill pool is a little larger than the decode pool can
keep busy. Each deployment is paired only with its cheapest and its fastest partners, so these designs grow in
number with the deployments, and not with their square. The best of them for a need are then improved one
choice at a time, and `solve` evolves them further.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.exact.paths import more_accurate_plans
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer

from ..metrics import MetricFormulas
from ..pairing import COUNT_GENE, SETUP_GENE
from ..proposer import ServingProposer
from ..tables import MS_PER_REQUEST
from .cost_model import ClosedLoopCostModel
from .space import RATIOS, SIZE_GENE, ClosedLoopSpace

#: A balanced design's prefill pool has these multiples of the capacity that its decode pool can use.
_ROOM_FOR_PROMPTS = (1.05, 1.5, 3.0)
#: Under a demand it has these options of the margin's gene, which are about 0, 25 and 60 %.
_USUAL_MARGINS = (0, 15, 32)
#: With more balanced designs than this, a random share of them is kept. It takes about a second to measure.
_MOST_BALANCED = 40_000
_MOST_SEEDS = 1500
#: The chance is worked out for so many designs at a time, from the best on paper down.
_DESIGNS_AT_ONCE = 1000
#: So many deployments have their best balanced design improved.
_STARTS = 3
#: A design moves in steps of these many options of the ratio and of the margin, and as many times 4.4 % of
#: its batch.
_STRIDES = (8, 4, 2, 1, 0.25)
_MOST_MOVES_AT_A_STRIDE = 6


class ClosedLoopProposer(Proposer):
    """Adds designs with two pools to what a `ServingProposer` finds with one, where one pool is allowed."""

    space: ClosedLoopSpace
    knows_chances = True

    def __init__(self, model: ClosedLoopCostModel) -> None:
        super().__init__(model.space)
        self._model, self._additive, self._pairing = model, model.space.additive, model.space.pairing
        self._one_pool = ServingProposer(model)
        self._latest_plain: tuple[Need, Genes] | None = None

    def with_model(self, model: ClosedLoopCostModel) -> "ClosedLoopProposer":
        """The same for a model of the same designs with other errors."""
        proposer = ClosedLoopProposer(model)
        proposer._measured_balanced = self._measured_balanced
        return proposer

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterable[Genes]:
        random = np.random.default_rng(0)
        for seeds in self._one_pool.seeds(objectives, limits):
            if self._pairing.is_optional:
                yield seeds
            yield self._balanced(random.permutation(seeds)[: max(len(seeds) // 8, 1)])
        yield self._measured_balanced[0][:_MOST_SEEDS]

    def baselines(self, need: Need) -> list[tuple[str, Genes]]:
        found = list(self._one_pool.baselines(need)) if self._allows_one_pool(need) else []
        by_name = dict(found)
        for genes in self._best_plain(need):
            name = str(self.space.baseline_name(genes))
            by_name[name] = np.vstack([by_name.get(name, self._additive.no_designs()), genes])
        return list(by_name.items())

    def bound(self, need: Need) -> Bound | None:
        of_one_pool = self._one_pool.bound(need) if self._allows_one_pool(need) else None
        if not self._pairing.allowed_partners(need.conditions).any():
            return of_one_pool
        found = [] if of_one_pool is None else [of_one_pool.candidates]
        return Bound(math.nan, np.vstack([*found, self._best_mixes(need), self._nearest(need)]))

    def good_designs(self, need: Need) -> Genes:
        found = [self._best_mixes(need), self._nearest(need)]
        if self._allows_one_pool(need):
            good = self._one_pool.good_designs(need)
            bound = self._one_pool.bound(need) if good is None else None
            found += [] if good is None else [good]
            found += [] if bound is None else [bound.candidates]
        return np.vstack(found)

    def rivals(self, need: Need, most: int | None) -> Genes:
        found = [self._one_pool.rivals(need, most)] if self._allows_one_pool(need) else []
        starts = self._starts(need, self.space.rival_groups, most or len(self.space.deployments))
        return np.vstack(
            [self._additive.no_designs(), *found, *(self._improved(need, row) for row in starts)]
        )

    def _allows_one_pool(self, need: Need) -> bool:
        return self._pairing.allows_one_pool(need.conditions)

    # Balanced designs

    def _plain_balanced(self) -> Genes:
        """Each plain format on every deployment and at every tabled batch, with balanced prefill pools."""
        additive, plans = self._additive, [self._additive.no_designs()]
        for number, candidate in enumerate(self.space.candidates):
            deployments = np.flatnonzero(additive.tables_of == number)
            loads = np.searchsorted(additive.loads, candidate.tables.knots)
            deployment, load = (axis.ravel() for axis in np.meshgrid(deployments, loads))
            for _, options in self.space.plain_options(candidate):
                plans.append(additive.join(deployment, options, candidate.unpruned, load))
        random = np.random.default_rng(0)
        decoding = random.permutation(np.vstack(plans))[: _MOST_BALANCED // 4]
        return random.permutation(self._balanced(decoding))[:_MOST_BALANCED]

    def _balanced(self, decoding: Genes) -> Genes:
        """Some balanced designs for each of ``decoding``, whose own prefill pools are ignored."""
        found = [self._additive.no_designs()]
        margins = _USUAL_MARGINS if self._model.requests_per_second else (0,)
        for genes, ratios in self._with_best_partners(decoding):
            for room in _ROOM_FOR_PROMPTS:
                found += [self.space.with_counts(genes, room * ratios, margin) for margin in margins]
        return np.unique(np.vstack(found), axis=0)

    def _with_best_partners(self, decoding: Genes) -> Iterator[tuple[Genes, Floats]]:
        """The designs with their cheapest partners, and with their fastest. Each has its exact ratio."""
        space, pairing, carried = self.space, self._pairing, self._additive.carried
        formulas = space.prefill.additive.finish
        assert isinstance(formulas, MetricFormulas)
        # Any price serves to compare partners that have none.
        usd_per_hour = np.nan_to_num(formulas.usd_per_hour, nan=1e9)
        for candidate, rows, designs in space.by_candidate(decoding):
            if candidate.prefill is None or candidate.decoding is None or not len(rows):
                continue
            plans = (designs.options, designs.levels)
            of_decode = candidate.decoding.totals(designs.deployment, *plans, designs.load)
            replies_per_ms = designs.load / (max(space.workload.output_tokens - 1, 1) * of_decode["tpot_ms"])

            # [design, partner]
            numbers = pairing.prefill_of[space.deployment_numbers(decoding[rows]), int(pairing.is_optional) :]
            alone_ms, prompts_per_ms = space.prefill_speeds(candidate, numbers, *plans)
            prices = usd_per_hour[numbers] / np.maximum(prompts_per_ms, 1e-12)
            for best in (prices.argmin(axis=1), alone_ms.argmin(axis=1)):
                chosen = np.arange(len(rows)), best
                can_run = prompts_per_ms[chosen] > 0
                genes = decoding[rows]
                genes[:, carried.start + SETUP_GENE] = pairing.option_of[numbers[chosen]]
                yield genes[can_run], replies_per_ms[can_run] / prompts_per_ms[chosen][can_run]

    @cached_property
    def _measured_balanced(self) -> tuple[Genes, Values]:
        genes = self._plain_balanced()
        return genes, self._model.measure(genes)

    # Designs for a need

    def _best_plain(self, need: Need) -> Genes:
        if self._latest_plain is None or self._latest_plain[0] != need:
            starts = self._starts(need, np.arange(len(self.space.deployments)), _STARTS)
            improved = [self._improved(need, start) for start in starts]
            self._latest_plain = need, np.vstack([self._additive.no_designs(), *improved])
        return self._latest_plain[1]

    def _best_mixes(self, need: Need) -> Genes:
        """The best plain designs, and the best of the mixes that are tried in the best one's place."""
        plain = self._best_plain(need)
        start = plain[[self._ranks(need, plain).argmin()]] if len(plain) else self._nearest(need)
        if not len(start):
            return start
        additive, (candidate, _) = self._additive, self.space.choices_of(start)
        deployment, load, _ = additive.points(start)
        plans = [start]
        for _, options in self.space.plain_options(candidate):
            plain_plan = additive.join(deployment, options, candidate.unpruned, load)[0]
            plans.append(more_accurate_plans(additive, plain_plan, [MS_PER_REQUEST]))
        mixes = np.unique(np.vstack(plans), axis=0)
        mixes[:, additive.carried] = start[:, additive.carried]
        # At the counts of another plan many mixes tie, and then the quickest leaves the most to gain.
        order = np.lexsort([self._model.measure(mixes)["latency"], self._ranks(need, mixes)])
        return np.vstack([plain, self._improved(need, mixes[order[0]])])

    def _nearest(self, need: Need) -> Genes:
        """The balanced design that comes nearest to the need on paper, for a message if nothing meets it."""
        genes, values = self._measured_balanced
        if not len(genes):
            return genes
        misses = values[VIOLATION] + Estimate(values).shortfall(need.on_paper)
        return genes[[np.lexsort([misses, ~self.space.meets(genes, need.conditions)])[0]]]

    def _starts(self, need: Need, group_of_deployment: Indices, count: int) -> Genes:
        """The best balanced design that meets the need, in each of the ``count`` best groups."""
        genes, values = self._measured_balanced
        if not len(genes):
            return genes
        is_hopeful = Estimate(values).meets(need.on_paper) & self.space.meets(genes, need.conditions)
        waiting = np.flatnonzero(is_hopeful)
        waiting = waiting[np.argsort(need.rank(values[need.metric.name])[waiting], kind="stable")]
        groups = group_of_deployment[self.space.deployment_numbers(genes)]
        best_of_group: dict[int, int] = {}
        while len(waiting) and len(best_of_group) < count:
            rows, waiting = waiting[:_DESIGNS_AT_ONCE], waiting[_DESIGNS_AT_ONCE:]
            of_rows = {name: column[rows] for name, column in values.items()}
            for row in rows[self._estimate(need, genes[rows], of_rows).meets(need)].tolist():
                best_of_group.setdefault(int(groups[row]), row)
            waiting = waiting[~np.isin(groups[waiting], list(best_of_group))]
        return genes[list(best_of_group.values())[:count]]

    def _improved(self, need: Need, design: Genes) -> Genes:
        """One design, moved to a better neighbour in ever smaller steps for as long as there is one."""
        rank = self._ranks(need, design[None])[0]
        for stride in _STRIDES:
            for _ in range(_MOST_MOVES_AT_A_STRIDE):
                neighbours = self._neighbours(design, stride)
                ranks = self._ranks(need, neighbours, to_beat=rank)
                if not ranks.min() < rank:
                    break
                design, rank = neighbours[ranks.argmin()], ranks.min()
        return design[None]

    def _neighbours(self, design: Genes, stride: float) -> Genes:
        """The design with each nearby batch, ratio and size together, and with each other partner."""
        additive, carried = self._additive, self._additive.carried
        steps = np.arange(-2, 3)
        batch = additive.loads[additive.points(design[None]).load[0]]
        batches = np.round(batch * (RATIOS[1] / RATIOS[0]) ** (stride * steps)) + np.sign(steps)
        loads = np.searchsorted(additive.loads, batches).clip(0, len(additive.loads) - 1)
        _, ratio_options, size_options = additive.options[carried]
        _, ratio, size = design[carried]
        ratios = np.clip(ratio + math.ceil(stride) * steps, 0, ratio_options - 1)
        if self._model.requests_per_second:
            sizes = np.clip(size + math.ceil(stride) * steps, 0, size_options - 1)
        else:
            sizes = np.arange(size_options)

        load, ratio, size = (axis.ravel() for axis in np.meshgrid(*map(np.unique, (loads, ratios, sizes))))
        nearby = additive.at_loads(np.tile(design, (len(load), 1)), load)
        nearby[:, carried.start + COUNT_GENE], nearby[:, carried.start + SIZE_GENE] = ratio, size
        return np.vstack([nearby, self._with_other_partners(design)])

    def _with_other_partners(self, design: Genes) -> Genes:
        """The design with each prefill set-up, in the count that keeps the pool's capacity."""
        space, pairing, carried = self.space, self._pairing, self._additive.carried
        candidate, choices = space.choices_of(design)
        partners = pairing.partners(int(space.deployment_numbers(design[None])[0]))
        _, (prompts_per_ms,) = space.prefill_speeds(
            candidate, partners[None], choices.options, choices.levels
        )
        is_current, can_run = partners == space.prefill_numbers(design[None]), prompts_per_ms > 0
        genes = np.tile(design, (can_run.sum(), 1))
        genes[:, carried.start + SETUP_GENE] = pairing.option_of[partners[can_run]]
        ratios = RATIOS[design[carried][COUNT_GENE]] * prompts_per_ms[is_current] / prompts_per_ms[can_run]
        return space.with_counts(genes, ratios, design[carried][SIZE_GENE])

    def _ranks(self, need: Need, genes: Genes, to_beat: float = math.inf) -> Floats:
        """Each design's rank if it meets the need and is below ``to_beat``, and otherwise infinity."""
        values = self._model.measure(genes)
        ranks = need.rank(values[need.metric.name])
        is_met = Estimate(values).meets(need.on_paper) & self.space.meets(genes, need.conditions)
        is_met &= ranks < to_beat
        if is_met.any():
            hopeful = {name: column[is_met] for name, column in values.items()}
            is_met[is_met] = self._estimate(need, genes[is_met], hopeful).meets(need)
        return np.where(is_met, ranks, np.inf)

    def _estimate(self, need: Need, genes: Genes, values: Values) -> Estimate:
        return Estimate(values) if need.chance is None else self._model.estimate(genes, values)
