"""The numbers of designs at a fixed batch, where some have two pools."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.hardware.pricing import HOURS_PER_MONTH
from moosearch.search.cost_model import Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.need import Need
from moosearch.simulators.queueing.servers import idle_watts
from moosearch.simulators.serving.memory import MEMORY_PARTS
from moosearch.uncertainty import Z_90, Uncertainty
from moosearch.wording import disaggregation as wording

from ..cost_model import ServingCostModel
from ..explaining import reasons_against
from ..metrics import MEMORY_SHARE, PREFILL_REPLICAS, MetricFormulas, with_derived
from ..pool_errors import fuller_memory, of_a_sum, with_rows
from ..space import ServingSpace
from ..tables import MS_PER_REQUEST
from .space import ROUNDING, ClosedLoopSpace, Loop


class ClosedLoopCostModel(ServingCostModel):
    """A design with one pool has its usual numbers, and one with two those of its closed loop.

    A metric of one copy, such as the throughput or the hourly price, is then that of one decode replica with
    its share of the prefill pool. The memory is a decode replica's.
    """

    space: ClosedLoopSpace
    exact_metrics = (*ServingCostModel.exact_metrics, PREFILL_REPLICAS)

    def measure(self, genes: Genes) -> Values:
        values = super().measure(genes) | {PREFILL_REPLICAS: np.zeros(len(genes))}
        for rows, loop in self.space.loops(genes):
            for name, column in self._values(genes[rows], loop).items():
                values[name] = values[name].copy()
                values[name][rows] = column
        return values

    def uncertainties(self, genes: Genes, values: Values) -> Mapping[str, Uncertainty]:
        """Each pool errs as its own deployment does. The wait for a first token is worked out anew."""
        found = self.errors.of_machines(genes)
        for rows, loop in self.space.loops(genes):
            decoding = {name: uncertainty.for_designs(rows) for name, uncertainty in found.items()}
            prefilling = self.errors.of_prefill_pools(genes[rows])
            for name, uncertainty in self._errors_of(loop, decoding, prefilling).items():
                found[name] = with_rows(found[name], rows, uncertainty)
        return self.errors.of_metrics(found | self.errors.accuracy.uncertainties(self.space, genes))

    def with_spare_copies(self, genes: Genes, values: Values, need: Need) -> Values:
        """Two pools have a gene for their margin instead."""
        with_spares = super().with_spare_copies(genes, values, need)
        if with_spares is values:
            return values
        has_two_pools = values[PREFILL_REPLICAS] > 0
        return {name: np.where(has_two_pools, column, with_spares[name]) for name, column in values.items()}

    def spare_copies(self, values: Values) -> Indices:
        return np.where(values[PREFILL_REPLICAS] > 0, 0, super().spare_copies(values))

    def explain(self, genes: Genes) -> Description:
        description, loop = super().explain(genes), self.space.loop_of(genes)
        if loop is None:
            return description
        values = {name: float(column[0]) for name, column in self.measure(genes[None]).items()}
        memory_parts = {
            part: float(loop.decode_curves[part].at(self._held(loop))[0]) / 1e9 for part in MEMORY_PARTS
        }
        details = description.details | {
            "memory_parts": memory_parts,
            "decoding_requests": float(loop.balance.decoding[0]),
            "transfer_ms": float(loop.pools.transfer_ms[0]),
            "prefill_memory_gb": float(loop.prefill_curves["memory"].values[0, 0]) / 1e9,
        }
        reasons = [*self._stored.refusals, *self._reasons(genes, loop, values)]
        return replace(description, details=details, reasons=list(dict.fromkeys(reasons)))

    def token_prices(self, genes: Genes) -> dict[str, float]:
        """The prefill pool is charged to the input tokens, and the decode pool to the output tokens."""
        loop = self.space.loop_of(genes)
        if loop is None:
            return super().token_prices(genes)
        decode_usd, prefill_usd = self._usd_per_hour(loop)
        cost = float(self.measure(genes[None])["cost"][0])
        return self.billing.token_prices(cost, float((prefill_usd / (prefill_usd + decode_usd))[0]))

    def with_best_counts(self, genes: Genes) -> Genes:
        """One design with the counts that meet the demand for the least, or that serve the most."""
        designs = self.space.with_every_count(genes)
        values = self.measure(designs)
        replicas = values["replicas"] + values[PREFILL_REPLICAS]
        ranks = values["usd_per_month"] if self.requests_per_second else -values["total_throughput"]
        return np.asarray(designs[np.lexsort([replicas, ranks, values[VIOLATION]])[0]])

    def notes(self) -> list[str]:
        return [*super().notes(), wording.CLOSED_LOOP, wording.OF_ONE_COPY]

    def _values(self, genes: Genes, loop: Loop) -> Values:
        space, balance, later_tokens = self.space, loop.balance, loop.pools.later_tokens
        latency_ms = balance.ttft_ms + later_tokens * balance.tpot_ms
        totals = space.additive.totals(genes) | {
            "ttft_ms": balance.ttft_ms,
            "tpot_ms": balance.tpot_ms,
            "latency": latency_ms,
            MS_PER_REQUEST: latency_ms / loop.batch,
            "joules": self._joules(loop),
            "memory": loop.decode_curves["memory"].at(self._held(loop)),
            # The server starts if one request fits, and runs as many as its cache then holds.
            "resident": loop.decode_curves["resident"].values[:, 0],
        }
        values = space.additive.finish(loop.deployment, totals)
        usd_per_hour = sum(self._usd_per_hour(loop), np.zeros(len(genes)))
        values |= {
            "replicas": loop.replicas,
            PREFILL_REPLICAS: loop.prefill_replicas,
            "total_throughput": balance.requests_per_s,
            "usd_per_hour": usd_per_hour / loop.replicas,
            "cost": 1e6 * usd_per_hour / 3600 / balance.requests_per_s,
            MEMORY_SHARE: np.maximum(*self._memory_shares(loop)),
            VIOLATION: self._violation(loop, totals),
            **self.billing.beside_the_api(usd_per_hour),
        }
        if self.requests_per_second is not None:
            values["usd_per_month"] = usd_per_hour * HOURS_PER_MONTH
        return with_derived(values, self.billing.output_tokens)

    def _violation(self, loop: Loop, totals: Values) -> Floats:
        space = self.space
        of_decode = {name: total for name, total in totals.items() if name != MS_PER_REQUEST}
        of_prefill = {name: curve.values[:, 0] for name, curve in loop.prefill_curves.items()}
        overflows = [
            *space.additive.overflows(loop.deployment, of_decode),
            *space.prefill.additive.overflows(loop.prefill, of_prefill),
            np.maximum(self._owned_share(loop) - 1, 0.0),
            np.maximum(ROUNDING - self._share_of_demand_met(loop), 0.0),
        ]
        return np.asarray(np.sum(overflows, axis=0) + len(self._stored.refusals))

    def _owned_share(self, loop: Loop) -> Floats:
        return self.space.pairing.owned_share(
            loop.deployment, loop.prefill, loop.replicas, loop.prefill_replicas
        )

    def _share_of_demand_met(self, loop: Loop) -> Floats:
        if self.requests_per_second is None:
            return np.full(len(loop.batch), math.inf)
        return loop.balance.requests_per_s / self.requests_per_second

    def _held(self, loop: Loop) -> Floats:
        """The most requests that a decode replica holds: all of the batch, unless its cache is full first."""
        return np.minimum(loop.batch, loop.pools.most_decoding)

    def _memory_shares(self, loop: Loop) -> tuple[Floats, Floats]:
        """What one request leaves full of a decode replica, and of a prefill replica."""
        decode_room = self.space.additive.caps["resident"][loop.deployment]
        prefill_room = self.space.prefill.additive.caps["resident"][loop.prefill]
        return (
            loop.decode_curves["resident"].values[:, 0] / np.maximum(decode_room, 1.0),
            loop.prefill_curves["resident"].values[:, 0] / np.maximum(prefill_room, 1.0),
        )

    def _usd_per_hour(self, loop: Loop) -> tuple[Floats, Floats]:
        """The price of the whole decode pool, and of the whole prefill pool."""
        decode, prefill = self.space.additive.finish, self.space.prefill.additive.finish
        assert isinstance(decode, MetricFormulas) and isinstance(prefill, MetricFormulas)
        return (
            loop.replicas * decode.usd_per_hour[loop.deployment],
            loop.prefill_replicas * prefill.usd_per_hour[loop.prefill],
        )

    def _joules(self, loop: Loop) -> Floats:
        """A request's energy in both pools, with its share of the time for which their replicas are idle."""
        balance = loop.balance
        batch_s = loop.pools.prefill_ms.at(balance.prefilling) / 1e3
        busy_prefill_replicas = balance.requests_per_s * batch_s / balance.prefilling
        idle_prefill_replicas = np.maximum(loop.prefill_replicas - busy_prefill_replicas, 0.0)
        idle_replicas = loop.replicas * np.maximum(1 - balance.decoding, 0.0)
        idle_w = idle_replicas * _idle_watts(self.space, loop.deployment)
        idle_w += idle_prefill_replicas * _idle_watts(self.space.prefill, loop.prefill)
        at_work = loop.decode_curves["joules"].at(balance.decoding)
        at_work += loop.prefill_curves["joules"].at(balance.prefilling)
        return at_work + idle_w / balance.requests_per_s

    def _errors_of(
        self, loop: Loop, decoding: Mapping[str, Uncertainty], prefilling: Mapping[str, Uncertainty]
    ) -> dict[str, Uncertainty]:
        """The distributions that differ from those of the decode pool alone."""
        prompts, balance = prefilling["ttft_ms"], loop.balance
        low, middle, high = (
            loop.rebalanced(slowdown).ttft_ms / balance.ttft_ms
            for slowdown in (prompts.low, prompts.median, prompts.high)
        )
        # Where requests wait for room in the decode pool, their wait errs as that pool does.
        tokens = decoding["tpot_ms"]
        is_waiting = balance.decoding >= loop.pools.most_decoding
        low = np.where(is_waiting, np.minimum(low, tokens.low), low)
        high = np.where(is_waiting, np.maximum(high, tokens.high), high)
        late = 1 + self.space.pairing.delays_ms(loop.prefill, np.array([0.0, Z_90])) / balance.ttft_ms
        middle, high = np.maximum(middle, late[0]), np.maximum(high, late[1])
        first_token = replace(prompts, low=low, middle=middle, high=high)

        latency_ms = balance.ttft_ms + loop.pools.later_tokens * balance.tpot_ms
        latency = of_a_sum(tokens, prompts, np.where(is_waiting, 0.0, balance.ttft_ms / latency_ms))
        return {
            "ttft_ms": first_token,
            **dict.fromkeys(("latency", "cost", "utilization", "throughput", "total_throughput"), latency),
            MEMORY_SHARE: fuller_memory(decoding, prefilling, *self._memory_shares(loop)),
        }

    def _reasons(self, genes: Genes, loop: Loop, values: Mapping[str, float]) -> list[str]:
        """Why either pool cannot run the plan, and whether the fleet is too large or too small."""
        space = self.space
        candidate, design = space.choices_of(genes)
        assert candidate.decoding is not None
        one_request = design._replace(load=np.ones(1, dtype=np.intp))
        reasons = reasons_against(replace(candidate, tables=candidate.decoding), one_request)
        of_prefill = reasons_against(*space.prefill.choices_of(space.on_prefill(genes[None])))
        reasons += wording.of_the_prefill_pool([reason for reason in of_prefill if reason not in reasons])
        if self._owned_share(loop)[0] > 1:
            reasons.append(wording.MORE_THAN_IS_OWNED)
        if self._share_of_demand_met(loop)[0] < ROUNDING:
            reasons.append(wording.demand_unmet(values["total_throughput"], self.requests_per_second))
        return reasons


def _idle_watts(space: ServingSpace, deployments: Indices) -> Floats:
    """The power of an idle replica on each of ``deployments``."""
    distinct, place = np.unique(deployments, return_inverse=True)
    watts = []
    for number in distinct.tolist():
        candidate = space.candidates[space.additive.tables_of[number]]
        watts.append(idle_watts(candidate.engine, space.deployments[number], candidate.calibration))
    return np.asarray(np.array(watts)[place])
