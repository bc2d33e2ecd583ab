"""How far the real numbers of a serving design may lie from the predicted ones.

Errors are known for a few totals: the times of decoding and of a prompt, power and memory. Every other
metric follows from one of those, or from the KL, whose errors are in `accuracy_errors`. All the times share
one source of error, as they do on a machine that is slower than its like.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from moosearch.accuracy.recovery import RecoveryCurve
from moosearch.arrays import Floats, Indices, Values
from moosearch.simulators.confidence import Confidence, confidence
from moosearch.uncertainty import Uncertainty

from .accuracy_errors import AccuracyErrors
from .candidate import Candidate
from .metrics import DERIVED, Derived
from .tables import simulated_batch_below

#: On published runs, percentiles were missed by about half as much again as means.
TAIL_FACTOR = 1.5

#: These fall as the time of decoding grows.
_RATES = ("throughput", "total_throughput")
#: The metrics whose names start so grow with the time of decoding.
_FOLLOWING_DECODING = ("tpot", "latency", "cost", "utilization")
#: With a demand, these follow the number of copies, which follows the speed.
_FOLLOWING_THE_COPIES = ("replicas", "usd_per_hour", "usd_per_month")
#: The keys of `Confidence.ratios`, in the order of `ratio_table`.
_QUANTITIES = ("tpot_ms", "ttft_ms", "power", "memory")


def ratio_table(confidences: Sequence[Confidence]) -> Floats:
    """[design, quantity, 10th or 90th percentile] of the real value over the predicted one."""
    ratios = [[entry.ratios[name] for name in _QUANTITIES] for entry in confidences]
    return np.array(ratios).reshape(-1, len(_QUANTITIES), 2)


@dataclass(frozen=True, eq=False)
class ServingErrors:
    candidates: Sequence[Candidate]
    #: The names of the metrics to give distributions for.
    metrics: Collection[str]
    recovery: RecoveryCurve
    has_demand: bool
    #: What to take as measured, to show what measuring it would be worth: "accuracy" stands for a profile.
    measured: Collection[str] = ()

    @cached_property
    def accuracy(self) -> AccuracyErrors:
        """The errors of the KL and of what follows from it, which turn on each design's plan."""
        return AccuracyErrors(self.candidates, self.recovery, is_measured="accuracy" in self.measured)

    def uncertainties(
        self, deployment: Indices, ratios: Floats, values: Values | None = None
    ) -> dict[str, Uncertainty]:
        """The distribution of each metric that has one, apart from those of `accuracy`.

        Args:
            deployment: The number of each design's deployment.
            ratios: As `ratio_table` gives them, with any further axes in front.
            values: The predictions, if they are known. They narrow the range that is possible.
        """
        decode, prefill, power, memory = np.moveaxis(ratios, (-2, -1), (0, 1))
        found = {
            "power": Uncertainty("power", power[0], power[1], most=self._most_watts[deployment]),
            "energy": Uncertainty("time", *_product_of_independent(decode, power)),
            "memory": Uncertainty("memory", memory[0], memory[1], least=values["size"] if values else 0.0),
        }
        for name in self.metrics:
            if name in _RATES:
                found[name] = Uncertainty("time", decode[0], decode[1], "over")
            elif name.startswith(("ttft", *_FOLLOWING_DECODING)):
                ends = prefill if name.startswith("ttft") else decode
                is_percentile = re.search(r"_p\d", name)
                found[name] = Uncertainty("time", *(ends**TAIL_FACTOR if is_percentile else ends))
            elif name in _FOLLOWING_THE_COPIES and self.has_demand and values:
                of_one_copy = values[name] / values["replicas"]
                found[name] = replace(Uncertainty("time", *decode), least=of_one_copy)
        for derived in DERIVED:
            base = found.get(derived.base)
            if base is not None:
                found[derived.metric.name] = _following(base, derived)
        return {name: uncertainty for name, uncertainty in found.items() if name in self.metrics}

    @cached_property
    def possible(self) -> dict[str, Uncertainty]:
        """Every distribution that a design can have, as [case, deployment].

        A design's errors also turn on its batch, its formats and its offload. A bound must hold for them all.
        """
        tables = [
            _possible_ratios(candidate, number)
            for candidate in self.candidates
            for number in range(len(candidate.deployments))
        ]
        # A deployment with fewer cases repeats them.
        case_count = max(map(len, tables))
        ratios = np.stack([table[np.arange(case_count) % len(table)] for table in tables], axis=1)
        return self.uncertainties(np.arange(len(tables)), ratios) | self.accuracy.possible

    @cached_property
    def _most_watts(self) -> Floats:
        """[deployment]: what the real power cannot pass."""
        deployments = [deployment for candidate in self.candidates for deployment in candidate.deployments]
        watts = np.array([entry.devices * entry.device.tdp_w for entry in deployments], dtype=float)
        # A host draws power of its own, so the cards' rating is then no limit.
        has_host = any(candidate.offloads for candidate in self.candidates)
        return np.where(np.isnan(watts) | has_host, math.inf, watts)


def _following(base: Uncertainty, derived: Derived) -> Uncertainty:
    """A derived metric is off by the same ratio as its base."""
    rises_when_worse = base.rises_when_worse != derived.is_inverse
    return Uncertainty(base.source, base.low, base.high, "times" if rises_when_worse else "over")


def _product_of_independent(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The two percentiles of a product of log-normal ratios, from each one's. Logarithms add in squares."""
    width = np.hypot(np.log(first[1] / first[0]), np.log(second[1] / second[0]))
    median = np.sqrt(first.prod(axis=0) * second.prod(axis=0))
    return median / np.exp(width / 2), median * np.exp(width / 2)


def _possible_ratios(candidate: Candidate, number: int) -> Floats:
    """The different rows of `ratio_table` that designs on one of a candidate's deployments can have."""
    first_load, last_load = int(candidate.tables.knots[0]), int(candidate.tables.knots[-1])
    # A grade of confidence changes at most once in a factor of four.
    loads = {first_load, last_load, *(4**power for power in range(6) if first_load < 4**power < last_load)}
    simulated = simulated_batch_below(np.array(sorted(loads))).tolist()
    layouts = {0, max(len(candidate.offloads) - 1, 0)}
    deployments = [candidate.deployment(number, layout, load) for layout in layouts for load in simulated]

    scope = (candidate.calibration, candidate.engine.name, candidate.model)
    format_of_grade = {
        confidence(*scope, deployments[0], [fmt.name]).parts["format"]: fmt.name
        for fmt in candidate.choices.formats
    }
    confidences = [
        confidence(*scope, deployment, [name])
        for deployment in deployments
        for name in format_of_grade.values()
    ]
    return np.unique(ratio_table(confidences), axis=0)
