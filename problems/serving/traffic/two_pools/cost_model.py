"""The numbers under traffic of designs with one pool or two: by the closed form, and by simulations."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from moosearch.arrays import Genes, Values
from moosearch.search.cost_model import Description, Verifier
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.metrics import Metric
from moosearch.uncertainty import Uncertainty
from moosearch.wording import disaggregation as wording

from ...cost_model import ServingCostModel
from ...metrics import PREFILL_REPLICAS
from ...settings import ServingSettings
from ...stored import ServingInputs
from ..cost_model import SchedulerVerifier, TrafficCostModel
from ..table import joined_estimates
from .space import Parts, TwoPoolSpace

T = TypeVar("T")
#: What a prefill pool's own description adds to that of its design, since it holds the prefix cache.
_OF_THE_PREFIX_CACHE = (
    "cached_prefix_tokens",
    "prefix_cache_tokens",
    "prefix_cache_tokens_on_devices",
    "prefix_cache_note",
    "host_cache_gb",
)


class ByPool(NamedTuple, Generic[T]):
    """One thing for designs with a single pool, and one for each of two pools."""

    single: T
    prefill: T
    decode: T


class TwoPoolCostModel(ServingCostModel):
    """Leaves each pool to a `TrafficCostModel` of its own, and joins what they give."""

    space: TwoPoolSpace
    exact_metrics = (*TrafficCostModel.exact_metrics, PREFILL_REPLICAS)

    def __init__(
        self, space: TwoPoolSpace, metrics: Iterable[Metric], stored: ServingInputs, settings: ServingSettings
    ) -> None:
        super().__init__(space, metrics, stored, settings)
        # An estimate's refusals count once, with the decode pool.
        of_pools = [
            (space.single, stored),
            (space.prefill, replace(stored, refusals=[])),
            (space.decoding, stored),
        ]
        metrics = self.metrics.values()
        self.pools = ByPool(*(TrafficCostModel(pool, metrics, inputs, settings) for pool, inputs in of_pools))

    def as_if_measured(self, subject: str) -> Self:
        measured = copy.copy(self)
        measured.pools = ByPool(*(model.as_if_measured(subject) for model in self.pools))
        return measured

    def measure(self, genes: Genes) -> Values:
        return self.joined(genes, self.pools)

    def joined(self, genes: Genes, pools: "ByPool[TrafficCostModel] | ByPool[SchedulerVerifier]") -> Values:
        """The designs' numbers, from what the cost models or the verifiers of their ``pools`` measure."""
        parts = self.space.parts(genes)
        values = {name: np.zeros(len(genes)) for name in (*self.metrics, VIOLATION)}
        groups = []
        if len(parts.single):
            groups.append((parts.single_rows, pools.single.measure(parts.single)))
        if len(parts.decode):
            of_pools = pools.prefill.measure(parts.prefill), pools.decode.measure(parts.decode)
            groups.append((parts.paired_rows, self.space.joiner.values(*of_pools)))
        for rows, of_group in groups:
            for name in values.keys() & of_group.keys():
                values[name][rows] = of_group[name]
        return values

    def estimate(self, genes: Genes, values: Values | None = None) -> Estimate:
        if values is None:
            values = self.measure(genes)
        parts, estimates = self.space.parts(genes), []
        if len(parts.single):
            of_rows = {name: column[parts.single_rows] for name, column in values.items()}
            estimates.append(self.pools.single.estimate(parts.single, of_rows))
        if len(parts.decode):
            of_rows = {name: column[parts.paired_rows] for name, column in values.items()}
            estimates.append(self.space.joiner.estimate(*self._estimates_of_pools(parts), of_rows))
        if not estimates:
            return Estimate(values, {}, self.exact_metrics)
        both = estimates[0] if len(estimates) == 1 else joined_estimates(*estimates)
        in_order = both.for_designs(np.argsort(np.append(parts.single_rows, parts.paired_rows)))
        return replace(in_order, exact_metrics=self.exact_metrics)

    def uncertainties(self, genes: Genes, values: Values) -> Mapping[str, Uncertainty]:
        return self.estimate(genes, values).uncertainties

    def explain(self, genes: Genes) -> Description:
        parts = self.space.parts(genes[None])
        if len(parts.single):
            return self.pools.single.explain(parts.single[0])
        prefill, decode = (
            self.pools.prefill.explain(parts.prefill[0]),
            self.pools.decode.explain(parts.decode[0]),
        )
        of_pools = self._values_of_pools(parts)
        links, traffic = self.space.joiner.links(*of_pools), self.space.traffic

        details: dict[str, Any] = {
            key: value for key, value in decode.details.items() if key not in _OF_THE_PREFIX_CACHE
        }
        details |= {key: prefill.details[key] for key in _OF_THE_PREFIX_CACHE if key in prefill.details}
        details |= self.token_prices(genes) | {
            "transfer_ms": float(links.transfer_ms(traffic.requests_per_second, traffic.peak_load)[0, 0]),
            "prefill_memory_gb": float(of_pools[0]["memory"][0]),
            "prefill_utilization": float(of_pools[0]["utilization"][0]),
            "decode_utilization": float(of_pools[1]["utilization"][0]),
        }
        if "replicas_by_hour" in prefill.details:
            details["prefill_replicas_by_hour"] = prefill.details["replicas_by_hour"]

        of_prefill = [reason for reason in prefill.reasons if reason not in decode.reasons]
        reasons = [*decode.reasons, *wording.of_the_prefill_pool(of_prefill)]
        link_load = traffic.requests_per_second / links.capacity_per_s.item()
        if link_load >= 1:
            reasons.append(wording.links_fall_behind(link_load))
        if self.space.joiner.owned_share(*of_pools)[0] > 1:
            reasons.append(wording.MORE_THAN_IS_OWNED)
        warnings = list(dict.fromkeys([*decode.warnings, *prefill.warnings]))
        return replace(decode, details=details, reasons=reasons, warnings=warnings)

    def token_prices(self, genes: Genes) -> dict[str, float]:
        """The prefill pool is charged to the input tokens, and the decode pool to the output tokens."""
        parts = self.space.parts(genes[None])
        if len(parts.single):
            return self.pools.single.token_prices(parts.single[0])
        of_prefill, of_decode = (float(values["cost"][0]) for values in self._values_of_pools(parts))
        cost = of_prefill + of_decode
        return self.billing.token_prices(cost, of_prefill / cost if cost else 0.0)

    def notes(self) -> list[str]:
        return [*self.pools.single.notes(), wording.UNDER_TRAFFIC, wording.OF_ONE_COPY]

    def _values_of_pools(self, parts: Parts) -> tuple[Values, Values]:
        return (
            self.pools.prefill.closed_form_values(parts.prefill),
            self.pools.decode.closed_form_values(parts.decode),
        )

    def _estimates_of_pools(self, parts: Parts) -> tuple[Estimate, Estimate]:
        prefill, decode = self._values_of_pools(parts)
        return self.pools.prefill.estimate(parts.prefill, prefill), self.pools.decode.estimate(
            parts.decode, decode
        )


class TwoPoolVerifier(Verifier):
    """Simulates each pool's scheduler. A pool that several designs share is simulated once."""

    def __init__(self, model: TwoPoolCostModel) -> None:
        self._model = model
        self.pools = ByPool(*map(SchedulerVerifier, model.pools))

    def measure(self, genes: Genes) -> Values:
        return self._model.joined(genes, self.pools)

    def measure_in_full(self, genes: Genes) -> bool:
        parts = self._model.space.parts(genes[None])
        if len(parts.single):
            return self.pools.single.measure_in_full(parts.single[0])
        self.pools.prefill.measure_in_full(parts.prefill[0])
        return self.pools.decode.measure_in_full(parts.decode[0])
