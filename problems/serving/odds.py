"""How far each number of a serving design may be off, and a need's chance as limits for each deployment."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from moosearch.accuracy.recovery import RecoveryCurve
from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.design.deployment import Deployment
from moosearch.search.chance import deviations_for, is_at_risk, share_risk
from moosearch.search.exact.additive import Additive
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.problem import Bound
from moosearch.simulators.confidence import Confidence, confidence
from moosearch.uncertainty import Uncertainty

from .candidate import Candidate
from .tables import SIMULATED_BATCHES

Solver = Callable[[Additive, Need], Bound | None]

#: On published runs, tails were missed by about half as much again as means.
TAIL_FACTOR = 1.5

_RATES = ("tokens_per_second", "throughput", "total_throughput")
_TIMES = ("tpot", "latency", "cost", "usd_per_million_tokens", "utilization")
#: With a demand, these follow the number of copies, which follows the speed.
_FLEET = ("replicas", "usd_per_hour", "usd_per_month")
_QUANTITIES = ("tpot_ms", "ttft_ms", "power", "memory")


@dataclass(frozen=True, eq=False)
class Odds:
    """The times all err together, as they do on a machine that is slower than its like."""

    candidates: Sequence[Candidate]
    additive: Additive
    metrics: Mapping[str, Metric]
    recovery: RecoveryCurve
    has_demand: bool

    def uncertainties(
        self, deployment: Indices, ratios: Floats, values: Values | None = None
    ) -> dict[str, Uncertainty]:
        """``ratios`` are those of `ratio_table`, for each design. ``values`` narrow the possible ranges."""
        decode, prefill, power, memory = np.moveaxis(ratios, (-2, -1), (0, 1))
        kl, score, full_score, most_watts = (own[..., deployment] for own in self._by_deployment)
        # Energy is power times time, whose errors are independent.
        spread = np.exp(np.hypot(*(np.log(own[1] / own[0]) for own in (decode, power))) / 2)
        middle = np.sqrt(decode.prod(axis=0) * power.prod(axis=0))
        found = {
            "kl": _uncertainty("kl", kl),
            "accuracy": _uncertainty("kl", kl, "kept", 100.0),
            "score": _uncertainty("kl", score, "kept", full_score),
            "power": _uncertainty("power", power, most=most_watts),
            "energy": _uncertainty("time", np.array([middle / spread, middle * spread])),
            "memory": replace(_uncertainty("memory", memory), least=values["size"] if values else 0.0),
        }
        for name in self.metrics:
            if name in _RATES:
                found[name] = _uncertainty("time", decode, "over")
            elif name.startswith(("ttft", *_TIMES)):
                ends = prefill if name.startswith("ttft") else decode
                found[name] = _uncertainty("time", ends ** (TAIL_FACTOR if re.search(r"_p\d", name) else 1))
            elif name in _FLEET and self.has_demand and values:
                found[name] = replace(_uncertainty("time", decode), least=values[name] / values["replicas"])
        return {name: own for name, own in found.items() if name in self.metrics}

    def bound(self, need: Need, solver: Solver, best_rank: Callable[[Genes], float]) -> Bound | None:
        """What ``solver`` proves of a need with a chance. See `share_risk`."""
        if not (sources := self._sources(need)) or need.metric.name not in self.additive.drivers:
            return solver(self.additive, need)
        sign = -1 if need.maximize else 1

        def solve(deviations: Sequence[float], cautiously: bool) -> tuple[float, Genes]:
            bound = solver(*self._guarded(need, dict(zip(sources, deviations, strict=True)), cautiously))
            assert bound is not None
            rank = (
                math.inf if bound.impossible else -math.inf if math.isnan(bound.value) else sign * bound.value
            )
            return rank, bound.candidates

        rank, found = share_risk(need.chance or 0.0, len(sources), solve, best_rank)
        return Bound(sign * rank if math.isfinite(rank) else math.nan, found, impossible=rank == math.inf)

    def readings(self, need: Need) -> list[tuple[Additive, Need]]:
        """The need as plain limits: first the most lenient, and last such as ensure its chance."""
        if not (sources := self._sources(need)):
            return [(self.additive, need)]
        each = [deviations_for(need.chance or 0.0, [share])[0] for share in (1.0, 1 / len(sources))]
        return [
            self._guarded(need, dict.fromkeys(sources, deviations), cautiously)
            for deviations, cautiously in zip(each, (False, True), strict=True)
        ]

    def _at_risk(self, need: Need) -> list[tuple[Limit, Uncertainty]]:
        pairs = ((limit, self._cases.get(limit.metric.name)) for limit in need.limits if need.chance)
        return [(limit, own) for limit, own in pairs if own and is_at_risk(limit, own)]

    def _sources(self, need: Need) -> list[str]:
        return sorted({own.source for _, own in self._at_risk(need)})

    def _guarded(
        self, need: Need, deviations: Mapping[str, float], cautiously: bool
    ) -> tuple[Additive, Need]:
        """A view that adds each number at risk as it would really be, and a need that limits those too."""
        plain, view, at_risk = self.additive, copy.copy(self.additive), self._at_risk(need)
        outcomes = {}
        for limit, own in at_risk:
            ratios = np.atleast_2d(own.ratio_at(deviations[own.source]))
            outcomes[limit.metric.name] = own, ratios.max(axis=0) if cautiously else ratios.min(axis=0)

        def finish(deployment: Indices, totals: Values) -> Values:
            values = plain.finish(deployment, totals)
            for name, (own, ratio) in outcomes.items():
                if name in values:
                    most = np.broadcast_to(own.most, ratio.shape)[deployment]
                    values[f"real {name}"] = replace(own, most=most).real(values[name], ratio[deployment])
            return values

        view.finish = finish
        view.drivers = plain.drivers | {
            f"real {name}": plain.drivers[name] for name in outcomes if name in plain.drivers
        }
        limits = (
            replace(own, metric=replace(own.metric, name=f"real {own.metric.name}")) for own, _ in at_risk
        )
        return view, replace(need, limits=(*need.limits, *limits), chance=None)

    @cached_property
    def _by_deployment(self) -> tuple[Floats, ...]:
        rows = []
        for candidate in self.candidates:
            kl = candidate.sensitivity.kl_ratio
            score = self.recovery.ratio or kl
            rows += [
                (kl.low, kl.high, score.low, score.high, candidate.score, own.devices * own.device.tdp_w)
                for own in candidate.deployments
            ]
        table = np.array(rows, dtype=float).T
        # A host draws power of its own.
        has_host = any(candidate.offloads for candidate in self.candidates)
        return table[:2], table[2:4], table[4], np.where(np.isnan(table[5]) | has_host, np.inf, table[5])

    @cached_property
    def _cases(self) -> dict[str, Uncertainty]:
        """As [case, deployment]. A design's errors also turn on its batch, its formats and its offload."""
        tables = [
            self._possible_ratios(candidate, number)
            for candidate in self.candidates
            for number in range(len(candidate.deployments))
        ]
        count = max(map(len, tables))
        ratios = np.stack([own[np.arange(count) % len(own)] for own in tables], axis=1)
        return self.uncertainties(np.arange(len(tables)), ratios)

    def _possible_ratios(self, candidate: Candidate, number: int) -> Floats:
        def graded(deployment: Deployment, formats: Iterable[str]) -> Confidence:
            return confidence(
                candidate.calibration, candidate.engine.name, candidate.model, deployment, formats
            )

        knots = candidate.tables.knots
        # Grades change at most once in a factor of four.
        loads = {
            int(knots[0]),
            int(knots[-1]),
            *(4**power for power in range(6) if knots[0] < 4**power < knots[-1]),
        }
        layouts = {0, max(len(candidate.offloads) - 1, 0)}
        simulated = SIMULATED_BATCHES[np.searchsorted(SIMULATED_BATCHES, sorted(loads), "right") - 1].tolist()
        points = [candidate.deployment(number, layout, load) for layout in layouts for load in simulated]
        formats = {
            graded(points[0], [fmt.name]).parts["format"]: fmt.name for fmt in candidate.choices.formats
        }
        return np.unique(
            ratio_table([graded(point, [name]) for point in points for name in formats.values()]), axis=0
        )


def ratio_table(confidences: Sequence[Confidence]) -> Floats:
    """[design, quantity, end]."""
    return np.array([[own.ratios[name] for name in _QUANTITIES] for own in confidences]).reshape(-1, 4, 2)


def _uncertainty(
    source: str,
    ends: Floats,
    acts: Literal["times", "over", "kept"] = "times",
    most: Floats | float = math.inf,
) -> Uncertainty:
    return Uncertainty(source, ends[0], ends[1], acts, most)
